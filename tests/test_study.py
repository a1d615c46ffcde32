import json
import re
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, write_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy import stats
from scipy.special import expit
from typer.testing import CliRunner

import phosight
from phosight import PhosightError, PhospheneMap
from phosight.cli.commands import app
from phosight.implant.field import VisualField
from phosight.study import design, statistics
from phosight.study.key import Key
from phosight.study.screen import extent, projected

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
SMALL = {"size": 32, "exam_trials": 8, "consent": ROOT / "examples" / "consent.txt"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    settings = {"encoders": ["threshold", "dither"], "maps": "grid:10x10", "tests": "light, acuity", "trials": 16}
    phosight.make_study(out=folder, participants=12, practice=1, **settings, **SMALL)
    return folder


@pytest.fixture(scope="module")
def key(study):
    return Key.read(study)


@pytest.fixture
def labelled(tmp_path):
    for label, grey in (("=Cat", 255), ("<b>dog", 140)):
        (tmp_path / "own" / label).mkdir(parents=True)
        write_video(tmp_path / "own" / label / "clip.mp4", [0, 40, 80])
        Image.new("L", (40, 40), grey).save(tmp_path / "own" / label / "still.png")
    return tmp_path / "own"


def scripted(key, participant, rng, accuracy=(0.8, 0.8), acuity=(2.0, 2.0), time=(900, 900)):
    """The file of someone with this ability in each condition."""
    rows = []
    for trial, name in enumerate(key.participants[participant - 1], start=1):
        shown = key.stimuli[name]
        chance = accuracy[shown.condition]
        if shown.logmar is not None:
            chance = 0.25 + 0.73 * expit((shown.logmar - acuity[shown.condition]) / 0.08)
        wrong = next(choice for choice in key.choices[shown.test] if choice != shown.answer)
        response, rt_ms = shown.answer if rng.random() < chance else wrong, rng.normal(time[shown.condition], 100)
        rows.append((key.study, participant, trial, name, response, round(rt_ms)))
    return pd.DataFrame(rows, columns=["study", "participant", "trial", "stimulus", "response", "rt_ms"])


@given(st.integers(1, 9))
def test_blocks_are_counterbalanced(count):
    orders, rng = design.orders(count), np.random.default_rng(0)
    assert all(sorted(order) == list(range(count)) for order in orders)
    followed = Counter(pair for order in orders for pair in pairwise(order))
    assert len(followed) == count * (count - 1) and len(set(followed.values())) <= 1
    kinds, met = rng.permutation(list("abcd") * count).tolist(), Counter()
    for participant in range(len(orders)):
        blocks = list(design.blocks_of(participant, design.matched_sets(kinds, count), rng))
        assert sorted(item for _, items in blocks for item in items) == list(range(4 * count))
        assert all(sorted(kinds[item] for item in items) == list("abcd") for _, items in blocks)
        met.update((condition, item) for condition, items in blocks for item in items)
    assert len(met) == 4 * count**2 and len(set(met.values())) == 1


def test_a_phosphene_far_off_centre_is_drawn_at_its_true_angle():
    field, percept = VisualField.parse((10, 40, -10, 20)), torch.zeros(1, 1, 300, 300)
    percept[..., 49:51, 199:201] = 1
    (left, right, bottom, top), picture = extent(field), projected(percept, field)[0, 0].numpy()
    row, column = ((np.indices(picture.shape) + 0.5) * picture).sum((1, 2)) / picture.sum() / 300
    x, y = left + column * (right - left), top - row * (top - bottom)
    assert np.degrees(np.arctan(np.hypot(x, y))) == pytest.approx(np.hypot(30, 15), abs=0.03)
    assert y / x == pytest.approx(0.5, abs=0.002)


def test_the_participants_folder_gives_nothing_away(study, key):
    pictures = list((study / "web" / "pictures").iterdir())
    assert {path.name.split("-")[0] for path in pictures} == set(key.stimuli)
    assert len({(len(path.name), path.stat().st_mtime) for path in pictures}) == 1
    page = (study / "web" / "participant-1.html").read_text()
    assert not re.search("threshold|dither|grid:|condition|answer|logmar", page)
    for block in json.loads(re.search(r"PLAN = (.*);", page)[1])["blocks"]:
        assert {(*trial,) for trial in block["trials"]} == {("frameMs", "frames", "name")}
        answers = [key.stimuli[trial["name"]].answer for trial in block["trials"]]
        assert answers != sorted(answers)


def test_the_prediction_is_the_exams(key, tmp_path):
    exam = phosight.exam("dither", map="grid:10x10", tests="light", trials=8, size=32, out=tmp_path)["results"][0]
    (ours,) = [each for each in key.predictions if (each.test, key.label(each.condition)) == ("light", "dither")]
    assert (ours.score, ours.low, ours.dials) == (exam["score"], exam["low"], exam["dials"])


def test_a_known_effect_is_found(study, key, tmp_path):
    rng, truth = np.random.default_rng(0), {"accuracy": (0.5, 0.85), "acuity": (2.0, 1.7), "time": (1100, 800)}
    for number in range(1, 13):
        scripted(key, number, rng, **truth).to_csv(tmp_path / f"{number}.csv", index=False)
    command = ["study", "analyse", str(study), str(tmp_path), "--out", str(tmp_path / "out"), "--json"]
    results = json.loads(CliRunner().invoke(app, command).stdout)
    light, acuity = results["summary"][:2], results["summary"][2:]
    assert [row["accuracy"] for row in light] == pytest.approx(truth["accuracy"], abs=3 * 0.5 / np.sqrt(12 * 16))
    assert [row["acuity_logmar"] for row in acuity] == pytest.approx(truth["acuity"], abs=0.05)
    assert [row["time_ms"] for row in light] == pytest.approx(truth["time"], abs=25)
    assert [row["clear"] for row in results["comparisons"]] == [True] * 4
    assert all("dither beats threshold" in line for line in results["headline"][1:])
    assert "exam&#39;s prediction" in (tmp_path / "out" / "report.html").read_text()
    scores = pd.read_csv(tmp_path / "out" / "participants.csv").query("test == 'light'")
    p = stats.ttest_rel(*(own.accuracy for _, own in scores.groupby("condition"))).pvalue
    assert p <= results["comparisons"][0]["p"] <= 2.0001 * p


def test_with_no_effect_false_alarms_come_at_the_stated_rate(key):
    rng, alarms = np.random.default_rng(0), []
    blocks = pd.MultiIndex.from_product([["a", "b"], range(2), range(12)], names=["test", "condition", "participant"])
    for _ in range(200):
        ability = np.tile(rng.uniform(0.4, 0.9, 12), 4)
        scores = {"accuracy": rng.binomial(24, ability) / 24, "time_ms": rng.lognormal(7 - ability, 0.1)}
        tests = statistics.comparisons(key, pd.DataFrame(scores | {"acuity_logmar": np.nan}, blocks).reset_index())
        alarms += [tests.clear[tests.measure == measure].any() for measure in scores]
    assert 0.025 < np.mean(alarms) < 0.075


def test_two_people_who_differ_alike_prove_nothing(key):
    scores = {"condition": [0, 0, 1, 1], "participant": [1, 2, 1, 2], "accuracy": [0.5, 0.25, 0.75, 0.5]}
    others = {"test": "light", "time_ms": 1, "acuity_logmar": np.nan}
    assert statistics.comparisons(key, pd.DataFrame(scores | others)).p.tolist() == [0.5, 1]


def test_a_smaller_largest_ring_is_no_win(key):
    scores = {"condition": np.repeat([0, 1], 12), "participant": np.tile(range(12), 2), "test": "acuity", "time_ms": 1}
    scores["acuity_logmar"] = 1 + scores["condition"] + np.arange(24) % 5 / 100
    for off_scale, clear in ((1, False), (1 - scores["condition"], False), (scores["condition"], True)):
        assert statistics.comparisons(key, pd.DataFrame(scores).assign(off_scale=off_scale)).clear[0] == clear


def test_files_as_people_hand_them_over(study, key, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "in"
    folder.mkdir()
    own = {number: scripted(key, number, rng) for number in range(1, 9)}
    handed = {
        "1.csv": own[1].assign(rt_ms=own[1].rt_ms.map("{:,}".format)),
        "1 - Copy.csv": own[1],
        "1 at the break.csv": own[1][:20],
        "pasted.csv": pd.concat([own[3], own[4]]),
        "left early.csv": own[5][:-1],
        "6.csv": own[6],
        "also 6.csv": scripted(key, 6, rng),
        "other study.csv": own[7].assign(study="zzzzzzzz"),
        "renumbered.csv": own[8].assign(participant=9),
    }
    for name, table in handed.items():
        table.to_csv(folder / name, index=False)
    resaved = own[2].sort_values("rt_ms").rename(columns=str.upper).iloc[:, ::-1].to_csv(sep=";", index=False)
    (folder / "Monday.txt").write_text(f"Second visit\n\n{resaved};;\n", encoding="utf-16")
    own[2].to_excel(folder / "Monday again.xlsx", index=False)
    Image.new("L", (8, 8)).save(folder / "photo.png")
    results = phosight.analyse_study(study, folder, out=tmp_path / "out")
    assert {row["file"]: row["status"] for row in results["files"]} == {
        **dict.fromkeys(["1.csv", "Monday.txt", "pasted.csv"], "used"),
        **dict.fromkeys(["1 - Copy.csv", "1 at the break.csv", "Monday again.xlsx", "6.csv", "also 6.csv"], "repeated"),
        **{"left early.csv": "incomplete", "other study.csv": "foreign", "photo.png": "foreign"},
        "renumbered.csv": "damaged",
    }
    trials = pd.read_csv(tmp_path / "out" / "trials.csv").merge(pd.concat(own.values()), on=["participant", "trial"])
    assert len(trials) == 4 * 128 and trials.rt_ms_x.equals(trials.rt_ms_y)
    assert trials.right.equals(trials.response_y == trials.answer)
    with pytest.raises(PhosightError, match=r"no complete file.*left early\.csv is incomplete"):
        phosight.analyse_study(study, folder / "left early.csv", out=tmp_path / "none")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"consent": None}, "your own consent text"),
        ({"trails": 3}, "did you mean 'trials'"),
        ({"tests": "masks"}, "no test for people"),
        ({"tests": "light"}, "none of these tests uses data"),
        ({"trials": 3}, "needs 6 pictures"),
        ({"field": "-70,70,-70,70"}, "flat screen"),
    ],
)
def test_a_study_that_cannot_be_given_is_refused(labelled, tmp_path, change, message):
    settings = SMALL | {"encoders": "otsu", "maps": "grid:5x5", "data": labelled, "participants": 1} | change
    with pytest.raises(PhosightError, match=message):
        phosight.make_study(out=tmp_path / "out", **settings)
    assert not list(tmp_path.glob("out/*"))


def test_a_study_is_never_replaced(study):
    with pytest.raises(PhosightError, match="never replaced"):
        phosight.make_study(ROOT / "examples" / "study.toml", out=study)


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_a_sitting_in_a_browser_with_a_reload(labelled, tmp_path):
    (tmp_path / "consent.txt").write_text("<i>Our</i> terms, {{ é }}</template>", encoding="utf-8")
    x, y = np.indices((6, 6)).reshape(2, -1)
    settings = {"encoders": "threshold", "maps": PhospheneMap(4 + x, 1 + y), "field": "3,10,0,7", "data": labelled}
    settings |= {"tests": ["pictures", "light"], "trials": 3, "practice": 1, "fixation_ms": 0, "show_ms": 100}
    start = phosight.make_study(
        out=tmp_path / "study", participants=2, **SMALL | settings | {"consent": tmp_path / "consent.txt"}
    )
    key, requests = Key.read(tmp_path / "study"), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.add_init_script(
            """window.drawn = [];
            new MutationObserver(() => {
              const parts = [...document.querySelectorAll(".stage img, .stage .cross")];
              if (parts.length == 2) drawn.push(parts.map((part) => part.getBoundingClientRect().toJSON()));
            }).observe(document, { childList: true, subtree: true })"""
        )

        def press(*names):
            for name in names:
                page.get_by_role("button", name=name, exact=True).dispatch_event("click")

        page.goto(start.as_uri())
        page.get_by_role("link", name="2").click()
        expect(page.get_by_text("<i>Our</i> terms, {{ é }}</template>")).to_be_visible()
        press("I agree")
        page.get_by_label("Width of the card").fill("428")
        page.get_by_label("cm").fill("400")
        press("Continue")
        expect(page.get_by_role("alert")).to_contain_text("would not fit")
        page.get_by_label("cm").fill("60")
        press("Continue", "Continue")
        with page.expect_download(timeout=120_000) as download:
            for trial, name in enumerate(key.participants[1]):
                press(*["Start"] * (trial in (0, 1, 4, 5)))
                if trial == 2:
                    page.get_by_text("What did it show?").wait_for()
                    page.reload()
                    press("Continue", "Continue", "Start")
                press(key.stimuli[name].answer)
        download.value.save_as(tmp_path / "study" / "results" / "mine.csv")
        picture, cross = page.evaluate("drawn")[-1]
        shutil.rmtree(start.parent / "pictures")
        page.goto((start.parent / "participant-1.html").as_uri())
        press("I agree", "Continue", "Continue", "Start")
        expect(page.get_by_text("The study has stopped")).to_be_visible(timeout=30_000)
    # 50 pixels to a centimetre, at 60 cm.
    left, bottom = (
        picture["left"] - cross["x"] - cross["width"] / 2,
        cross["y"] + cross["height"] / 2 - picture["bottom"],
    )
    assert (left, bottom) == pytest.approx((3000 * np.tan(np.radians(3)), 0), abs=1)
    assert left + picture["width"] == pytest.approx(3000 * np.tan(np.radians(10)), rel=0.01)
    assert all(url.startswith(start.parent.as_uri()) for url in requests)
    saved = pd.read_csv(tmp_path / "study" / "results" / "mine.csv")
    assert saved.stimulus.tolist() == key.participants[1] and saved.showings.tolist() == [1, 1, 2, 1, 1, 1, 1, 1]
    assert saved.shown_ms.min() >= 80 and saved.rt_ms.min() > 0 and set(saved.px_per_degree) == {52.37}
    assert not saved.response.str.startswith("=").any()
    assert [row["accuracy"] for row in phosight.analyse_study(tmp_path / "study")["summary"]] == [1, 1]
