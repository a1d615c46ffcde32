import importlib.util
import json
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import expit
from typer.testing import CliRunner

import phosight
from phosight import PhosightError
from phosight.cli.commands import app
from phosight.data.images import as_batch
from phosight.exams import signs
from phosight.exams.battery import GENERATED, Acuity, Masks, Photos, Text
from phosight.exams.battery.reading import FAMILIES
from phosight.exams.material import Folder, Labelled, pictures_seen
from phosight.exams.sitting import sit
from phosight.exams.verdicts import matching_count
from phosight.exams.viewing import sites_of
from phosight.networks.ocr import Reading, recogniser

SMALL = {"size": 64, "resolution": 64}


def by(results, *keys):
    return {tuple(row[key] for key in keys): row for row in results["results"]}


def fixed_rule(change=lambda images: images, map="grid:12x12"):
    """The untuned threshold, shown changed pictures."""
    model = phosight.load("threshold", map=map, **SMALL)
    model.encoder.picture, model.encoder.options = change, {}
    return model


def without_the_reader(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "rapidocr" else find_spec(name)
    )


def word(text, shape=(48, 160)):
    return signs.clean(text, FAMILIES["tuning"], shape, np.random.default_rng(0))


@pytest.fixture
def signs_folder(tmp_path):
    """Dark print on paper, labelled as a spreadsheet saves it."""
    folder, rows = tmp_path / "signs", ["My signs", "File;Text"]
    folder.mkdir()
    for number, text in enumerate(["Exit", "B12", "stop", "K", "Bus", "R", "open", "A4", "", ""]):
        Image.fromarray(220 - (word(text) if text else np.zeros((48, 160), np.uint8)) // 2).save(
            folder / f"{number}.png"
        )
        rows.append(f"{number}.png;{text}")
    (folder / "Labels.csv").write_text("\n".join(rows))
    return folder


def test_the_recogniser_reads_either_case_and_polarity_within_an_alphabet():
    lines = [word("Exit") / 255, 1 - word("HELLO") / 255, word("B12") / 255]
    first, second, third = recogniser().read(lines)
    assert (first.line()[0], second.line()[0]) == ("EXIT", "HELLO") and not set(third.line()[0]) & set("12")
    assert first.probability_of("EXIT") > 0.9 > 0.01 > first.probability_of("EDIT")
    assert recogniser().read(lines[2:], "AB123")[0].line()[0] == "B12"


def test_a_reading_joins_repeats_unless_a_blank_parts_them():
    rows = [[0, 0.9, 0.1], [0.4, 0.6, 0], [1, 0, 0], [0.3, 0.7, 0], [0.05, 0, 0.95]]
    reading = Reading("AB", np.array(rows))
    assert reading.line() == ("AAB", 0.7) and reading.character() == ("B", 0.95)


@pytest.mark.parametrize("name", GENERATED)
def test_a_test_is_passed_by_sight_alone_on_trials_that_tuning_never_saw(name):
    test, model = GENERATED[name](), phosight.load("otsu", map="grid:32x32", **SMALL)
    model.encoder.options = {}
    seeing, blind = (sit(each, test, "validation", 16, quick=True) for each in (model, fixed_rule(torch.zeros_like)))
    assert seeing.beats_guessing and not blind.beats_guessing
    assert seeing.score < 1.6 if name == "acuity" else seeing.score > 0.3
    tuning, first, again = (
        {trial.frames.tobytes() for trial in test.trials(sites_of(model), split, 6)}
        for split in ("tuning", "validation", "validation")
    )
    assert first == again and not first & tuning


@pytest.mark.parametrize("name", ["light", "motion"])
def test_a_mirrored_world_is_right_only_up_and_down(name):
    marks = sit(fixed_rule(lambda images: images.flip(3)), GENERATED[name](), "validation", 16, quick=True).marks
    assert set(marks["answer"][marks["right"]]) == {"up", "down"}


def test_acuity_follows_the_spacing_in_true_angles_and_gains_nothing_from_zoom():
    def acuity(model):
        return sit(model, Acuity(), "validation", 150, quick=True)

    coarse, fine = acuity(fixed_rule(map="grid:8x8")), acuity(fixed_rule(map="grid:16x16"))
    assert 0.2 < coarse.score - fine.score < 0.4 and fine.interval[0] < fine.score < fine.interval[1]
    grid = phosight.open_map("grid:16x16")
    wide = acuity(fixed_rule(map=grid.replace(x=10 * grid.x, y=10 * grid.y, sigma=10 * grid.sigma)))
    assert wide.score == pytest.approx(fine.score + 1, abs=0.03)
    zooming = phosight.load("otsu", map="grid:16x16", **SMALL)
    zooming.encoder.dials["zoom"] = 0.95
    assert sit(zooming, Acuity(), "validation", 8, quick=True).dials["zoom"] == 0 < zooming.encoder.dials["zoom"]
    zooming.encoder.options = {}
    magnified = acuity(zooming)
    assert magnified.score > fine.score and magnified.remarks["magnification"] > 1.5 > fine.remarks["magnification"]


@given(st.floats(1, 2), st.integers(0, 99))
def test_the_psychometric_fit_finds_a_known_threshold(threshold, seed):
    sizes = np.linspace(0.5, 2.5, 600)
    right = np.random.default_rng(seed).random(600) < 0.25 + 0.73 * expit((sizes - threshold) / 0.06)
    fitted = Acuity().score(pd.DataFrame({"logmar": sizes, "right": right}), np.ones((1, 600)))
    assert fitted[0] == pytest.approx(threshold, abs=0.1)


@given(st.floats(0, 0.4), st.floats(0.6, 1), st.booleans())
def test_otsu_shows_the_same_ink_at_any_contrast_and_polarity(dark, light, swapped):
    encoder, ink = phosight.load("otsu", map="grid:16x16", **SMALL).encoder, as_batch([word("K", (64, 64))]).round()
    paper, mark = (light, dark) if swapped else (dark, light)
    assert 20 < encoder(ink).sum() < 128 and encoder(paper + (mark - paper) * ink).equal(encoder(ink))
    assert not encoder(torch.full_like(ink, paper)).any()


def test_otsu_zooms_to_the_ink_wherever_it_is():
    encoder, pictures = phosight.load("otsu", map="grid:10x10", **SMALL).encoder, torch.ones(2, 1, 64, 64)
    pictures[0, 0, 2:14, 5:17], pictures[1, 0, 30:54, 34:58] = 0.3, 0.3
    assert encoder(pictures).sum(1).max() < 25
    encoder.dials["zoom"] = 0.95
    whole = encoder(pictures)
    assert whole.sum(1).min() > 75
    pictures[:, 0, 60:62, 20:32] = 0.3
    assert not encoder(pictures).equal(whole)
    encoder.dials["trim"] = 0.2
    assert encoder(pictures).equal(whole)


def test_a_rule_is_tuned_on_tuning_material_alone(signs_folder):
    test, model = Text(Folder(signs_folder)), phosight.load("threshold", map="grid:24x24", **SMALL)
    assert not {each.path for each in test.written["tuning"]} & {each.path for each in test.written["validation"]}
    result = sit(model, test, "validation", 8, quick=True)
    test.written["validation"] = test.written["validation"][:1]
    assert sit(model, test, "validation", 8, quick=True).dials == result.dials
    dim = phosight.load("threshold", map="grid:8x8", **SMALL)
    dim.encoder.picture = lambda images: images / 4
    tuned = sit(dim, GENERATED["light"](), "validation", 16, quick=True)
    assert tuned.score == 1 and tuned.dials["threshold"] < 0.25 and dim.encoder.dials["threshold"] == 0.5


def test_the_command_names_the_winner_on_a_users_text(signs_folder, tmp_path):
    out = tmp_path / "exam"
    command = ["exam", "sobel", "otsu", "--data", signs_folder, "--tests", "Text", "--json", "--out", out]
    results = json.loads(CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).stdout)
    otsu = by(results, "encoder")["otsu",]
    assert otsu["low"] < 0.8 < otsu["score"] <= otsu["high"] and otsu["dark_without_text"] == 1
    assert set(otsu["blurs"]) == {"0.45", "0.6", "0.8"} and "B12" in set(pd.read_csv(out / "trials.csv")["response"])
    assert results["winners"][0]["winner"] == "otsu" and "otsu wins text" in (out / "report.html").read_text()
    assert results == json.loads((out / "results.json").read_text())
    with pytest.raises(PhosightError, match="already exists"):
        phosight.exam("otsu", out=out)


def test_a_wrong_letter_shown_clearly_is_counted():
    always_k = fixed_rule(lambda images: as_batch([word("K", (64, 64))] * len(images)), "grid:24x24")
    result = sit(always_k, GENERATED["camera-letters"](), "validation", 26, quick=True)
    assert result.score == result.constant == 1 / 26
    assert result.remarks == {"clearly_wrong": 25 / 26, "dark_without_text": 0}


def test_masks_are_scored_beside_the_best_constant_picture(tmp_path):
    for kind, scale in (("images", 60), ("annotations", 1)):
        (tmp_path / kind).mkdir()
        for number in range(8):
            labels = np.zeros((64, 64), np.uint8)
            labels[:32, 32 * (number % 2) :][:, :32], labels[32:, :32] = 4, 1
            Image.fromarray(labels * scale).save(tmp_path / kind / f"{number}.png")
    model = phosight.load("threshold", map="grid:8x8,jitter=0", **SMALL)
    chosen, every = (sit(model, Masks(Folder(tmp_path), classes), "validation", 8) for classes in ([4], None))
    assert chosen.score == every.score == 1 and chosen.dials["threshold"] > 0.24 > every.dials["threshold"]
    assert chosen.constant == pytest.approx(0.5)
    with pytest.raises(PhosightError, match="no photo has any of these classes"):
        phosight.exam("otsu", data=tmp_path, classes="7", out=tmp_path / "exam")


def test_photos_are_matched_only_by_an_encoder_that_shows_them(photos, tmp_path):
    models = [fixed_rule(map="grid:32x32"), fixed_rule(torch.ones_like, "grid:32x32")]
    results = phosight.exam(models, data=photos, tests="photos", split="tuning", out=tmp_path)
    seeing, blind = results["results"]
    assert seeing["trials"] == 12 and seeing["score"] > 0.3 and blind["score"] <= blind["chance"] == 1 / 12


def test_rules_sit_on_the_runs_map_and_limits_and_a_missing_judge_is_named(run, tmp_path, monkeypatch):
    without_the_reader(monkeypatch)
    results = phosight.exam([run.path, "otsu"], trials=8, out=tmp_path)
    assert {row["electrodes"] for row in results["results"]} == {64} and len(results["results"]) == 6
    assert set(results["left_out"]) == {"letters", "words", "camera-letters", "camera-words"}
    page = (tmp_path / "report.html").read_text()
    assert "The words test was left out" in page and page.count("at most 40 electrodes") == 2
    with pytest.raises(PhosightError, match=r"\.\[exam\]"):
        phosight.exam("otsu", tests="words", out=tmp_path / "other")


def test_over_several_maps_a_rule_is_matched_to_a_run(run, tmp_path):
    results = phosight.exam([run.path, "otsu"], map=["grid:1x2", "grid:6x6"], tests="light", trials=16, out=tmp_path)
    scores = by(results, "encoder", "electrodes")
    assert scores["otsu", 2]["score"] < 0.5 < scores["otsu", 36]["score"]
    assert 2 < results["electrodes_needed"][-1]["rule_needs"] <= 36
    curve = {25: -math.inf, 100: 0.4, 400: 0.8}
    assert [matching_count(curve, wanted) for wanted in (0.1, 0.6, 0.9)] == [
        ("at most", 100),
        ("about", 200),
        ("more than", 400),
    ]


@given(st.lists(st.sampled_from(["", "tuning/", "Validation/", "train/", "signs/"]), min_size=2, max_size=60))
def test_any_folder_is_dealt_into_two_parts_that_share_nothing(folders):
    parts = Folder(Path()).dealt(
        [Labelled(f"{name}{index}.png", Path(), "A", "a") for index, name in enumerate(folders)]
    )
    assert parts["tuning"] and parts["validation"] and not set(parts["tuning"]) & set(parts["validation"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tests": "colour"}, "'colour' is no test"),
        ({"tests": "text"}, "needs a folder"),
        ({"classes": "3"}, "only to the masks test"),
        ({"tests": "light", "data": "."}, "none of these tests uses --data"),
        ({"trials": 10**6}, "trials"),
        ({"max_activ": 3}, "max_active"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(PhosightError, match=message):
        phosight.exam("otsu", out=tmp_path / "exam", **options)
    assert not (tmp_path / "exam").exists()


def opening(report):
    return re.search(r'class="result">(.*?)</div>', Path(report).read_text(), re.S)[1]


def test_a_runs_report_opens_with_what_was_trained_and_how_it_did(run):
    text = opening(run.report)
    assert "grid:8x8" in text and "at most 40 electrodes" in text
    assert ">max_active<" in run.report.read_text() and not re.search(">(pulse_width|y_down)<", run.report.read_text())
    assert "In the likeness test" in text and "the dither rule" in text and "Chance is 0.00" in text


@pytest.mark.whole_runs
def test_an_outside_judge_decides_a_comparison_if_it_is_installed(tmp_path, monkeypatch):
    monkeypatch.setattr("phosight.evaluation.scoring.observer_accuracy", lambda *_: 0.0)
    run = phosight.train(encoder="sobel", out=tmp_path / "edges", **TINY | {"steps": 24})
    assert "In the letters test" in opening(run.report) and "Chance is 4" in opening(run.report)
    results = phosight.compare(run, rules="otsu", seeds=1)
    decision = results["decision"]
    assert (decision["score"], decision["winner"]) == ("letters", "otsu") and "otsu beats sobel" in opening(
        results["report"]
    )
    assert decision["margin"] == pytest.approx(decision["scores"]["otsu"] - decision["scores"]["sobel"])
    without_the_reader(monkeypatch)
    results = phosight.compare(run, rules="otsu", seeds=1)
    assert results["decision"]["scores"] == pytest.approx(
        {name: row["mse"] for name, row in results["encoders"].items()}
    )
    assert "No outside judge" in opening(results["report"])


def test_photos_that_a_run_trained_on_are_not_scored(photos, tmp_path):
    unsplit = photos / "images" / "training"
    model = phosight.load(phosight.train(data=unsplit, out=tmp_path / "run", **TINY))
    scored = Photos(Folder(unsplit, pictures_seen([model], unsplit))).photos["validation"]
    assert [photo.name for photo in scored] == ["11.jpg"]


def test_other_processes_give_the_same_results(tmp_path, monkeypatch):
    options = {"map": "grid:12x12", "tests": "light,acuity", "trials": 8, **SMALL}
    here = phosight.exam(["threshold", "sobel"], out=tmp_path / "here", **options)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr("phosight.exams.running._WORTHWHILE_TRIALS", 0)
    monkeypatch.setattr("phosight.exams.sitting.show", None)
    apart = phosight.exam(["threshold", "sobel"], out=tmp_path / "apart", **options)
    assert apart["results"] == here["results"] and apart["winners"] == here["winners"] and len(here["winners"]) == 2


def test_a_wide_field_shows_no_more_of_a_letters_neighbours_than_a_square_one():
    for seed in range(12):
        wide, square = (
            signs._print("I", FAMILIES["tuning"], shape, np.random.default_rng(seed)) for shape in ((64, 192), (64, 64))
        )
        assert wide.shape == (64, 192) and wide.sum() == pytest.approx(square.sum(), rel=0.2)
