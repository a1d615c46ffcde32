"""Spelling, tracing, and the encoder that reads."""

import importlib.util
import io
import string

import av
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

import phosight
from phosight.data.glyphs import font_file
from phosight.data.video import video_writer
from phosight.encoders import usual_rules
from phosight.encoders.spelling.lettering import lettering_for
from phosight.exams.judges.reader import read
from phosight.exams.viewing import blurred
from phosight.networks import ocr

needs_ocr = pytest.mark.skipif(not all(map(importlib.util.find_spec, ocr.MODULES)), reason="needs the exam extra")
SMALL = {"map": "grid:7x7", "resolution": 64}


def page(texts, size=(640, 360)):
    """Dark print on a shaded page. `texts` holds each text's middle and type size."""
    shading = np.linspace(190, 240, size[0]) + np.zeros((size[1], 1))
    picture = Image.fromarray(shading.astype(np.uint8))
    for text, (x, y, points) in texts.items():
        font = ImageFont.truetype(io.BytesIO(font_file("DejaVuSerif")), points)
        ImageDraw.Draw(picture).text((x, y), text, 30, font, anchor="mm")
    return picture


def spelt(text, out, **settings):
    sent = pd.read_csv(phosight.spell(text, out=out, **settings), index_col="frame")
    showings = pd.read_csv(out / "spelling.csv", keep_default_na=False)
    parts = [sent[(sent.index > row.start_s - 1e-3) & (sent.index < row.end_s - 1e-3)] for row in showings.itertuples()]
    return sent, showings, parts


def judged(model, stimulation, texts):
    percepts = model.simulator(torch.tensor(np.array(stimulation), dtype=torch.float32))[:, 0]
    return read(blurred(percepts, model.encoder.patient.sites, 0.6), texts, ocr.LETTERS)["response"].tolist()


def test_a_text_is_spelt_at_its_pace_with_gaps(tmp_path):
    sent, showings, parts = spelt("Àll, it", tmp_path, pace=2, **SMALL)
    assert showings["text"].tolist() == list("ALLIT")
    assert showings["start_s"].tolist() == [0, 2, 4, 8, 10]
    assert all(part.any(axis=1).all() and (part == part.iloc[0]).all(axis=None) for part in parts)
    assert sent.any(axis=1).sum() == sum(map(len, parts)) and not sent.loc[3.45:3.95].any(axis=None)
    with av.open(tmp_path / "spelling.mp4") as video:
        lit = [frame.to_ndarray(format="gray").max() > 100 for frame in video.decode(video=0)]
    assert lit == sent.any(axis=1).tolist()


def test_a_larger_map_carries_more_letters_and_a_cap_fewer():
    def lettering(**patient):
        return lettering_for(phosight.load("search", resolution=96, **patient).encoder.patient)

    wide = lettering(map="grid:20x20")
    assert 1 == lettering(map="grid:20x20", max_active=14).capacity() < wide.capacity()
    for length in range(1, 27):
        word = string.ascii_uppercase[:length]
        pieces = wide.pieces(word)
        assert "".join(pieces) == word and max(map(len, pieces)) <= wide.capacity()
        assert len(pieces) == -(-length // wide.capacity())


def test_a_letter_goes_where_the_electrodes_are_and_one_that_cannot_is_named(tmp_path, notices):
    patch = phosight.open_map("grid:6x6")
    apart = phosight.PhospheneMap(np.append(patch.x / 3 + 5, -7), np.append(patch.y / 3 + 5, -7), 0.2)
    _, showings, (part,) = spelt("T", tmp_path / "apart", map=apart, resolution=128)
    assert np.hypot(showings["x"][0] - 5, showings["y"][0] - 5) < 1 and not part.iloc[:, -1].any()
    _, showings, _ = spelt("BL", tmp_path / "few", map="grid:3x3", resolution=64)
    assert showings["not_carried"].tolist() == ["B", ""] and "cannot carry B" in notices()


def test_a_trace_moves_from_neighbour_to_neighbour_in_writing_order(tmp_path):
    _, _, (part,) = spelt("L", tmp_path, trace=True, dwell=0.1, **SMALL)
    phosphenes = phosight.open_map(SMALL["map"])
    assert ((part > 0).sum(axis=1) == 1).all() and np.allclose(np.diff(part.index), 0.1)
    path = (phosphenes.x + 1j * phosphenes.y)[part.to_numpy().argmax(1)]
    assert np.abs(np.diff(path)).max() < 1.8 * 16 / 7
    assert path[0].real < 0 < path[0].imag and path[-1].imag < 0 < path[-1].real


def test_phosphenes_fade_in_the_gaps_and_the_limits_hold(tmp_path):
    patient = {"map": "utah:1", "simulator": "cortical", "resolution": 48, "max_current": 1500, "max_active": 15}
    sent, showings, parts = spelt("LLLL", tmp_path, **patient)
    assert (sent.sum(axis=1) <= 1500).all() and ((sent > 0).sum(axis=1) <= 15).all()
    assert parts[-1].max(axis=None) >= parts[0].max(axis=None) and showings["light"].min() > 0.5
    percepts = phosight.load("search", **patient).simulator(torch.tensor(sent.to_numpy()).float()[None, :20])[0]
    assert percepts[-1].max() < 0.05 * percepts.max()
    with pytest.raises(phosight.PhosightError, match="no time to appear and fade"):
        phosight.spell("L", out=tmp_path / "fast", pace=0.1, **patient)


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        ("мир", {}, "cannot spell"),
        (" ?! ", {}, "nothing to spell"),
        ("sign.png", {}, "does not exist"),
        ("a" * 1001, {}, "longer than"),
        ("A", {"dwell": 0.1}, "needs --trace"),
        ("A", {"trace": True, "pace": 2}, "no --pace"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_cannot_be_spelt_is_refused(tmp_path, text, settings, cause):
    with pytest.raises(phosight.PhosightError, match=cause):
        phosight.spell(text, out=tmp_path / "out", **SMALL, **settings)
    assert not (tmp_path / "out").exists()


def test_typed_text_and_comparisons_need_no_recogniser(tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: None if name in ocr.MODULES else find(name))
    assert spelt("L", tmp_path, **SMALL)[0].any(axis=None)
    assert "search" in usual_rules() and "text" not in usual_rules()
    with pytest.raises(phosight.PhosightError, match=r"pip install .*exam"):
        phosight.load("text")


@needs_ocr
@pytest.mark.parametrize("trace", [False, True])
def test_a_picture_is_spelt_so_that_the_judge_can_read_it(tmp_path, trace):
    page({"we": (150, 100, 50), "all": (480, 105, 50), "sell": (150, 250, 50)}).save(tmp_path / "page.png")
    _, showings, parts = spelt(str(tmp_path / "page.png"), tmp_path / "out", trace=trace, **SMALL)
    assert "".join(showings["text"]) == "WEALLSELL"
    responses = judged(phosight.load("search", **SMALL), [part.max() for part in parts], list("WEALLSELL"))
    assert (showings["text"] == responses).sum() >= 8


@needs_ocr
def test_text_shows_the_word_nearest_the_gaze_anywhere_in_the_frame():
    stream = phosight.Stream("text", map="grid:28x28", resolution=128)
    frame = page({"Café open": (640, 300, 60), "exit": (1150, 600, 14), "Stop": (130, 90, 50)}, (1280, 720))
    for word, (x, y) in {"CAFE": (560, 330), "OPEN": (730, 300), "EXIT": (1150, 600), "STOP": (60, 200)}.items():
        _, stimulation, _ = seen = stream(frame, gaze=((x - 640) * 16 / 720, (360 - y) * 16 / 720))
        assert seen.readings["read"] == seen.readings["shown"] == word
        assert judged(stream.model, [stimulation], [word]) == [word]
    for empty in (page({}), np.random.default_rng(0).random((200, 300)), np.zeros((5, 5))):
        seen = stream(empty)
        assert not seen.stimulation.any() and seen.readings["shown"] == ""


@needs_ocr
def test_on_video_a_word_that_does_not_fit_is_spelt_and_what_was_read_is_written(tmp_path):
    word, blank = (np.asarray(page(texts, (240, 120))) for texts in ({"Tall": (120, 60, 40)}, {}))
    with video_writer(tmp_path / "sign.mp4") as add:
        for number, frame in enumerate([word] * 3 + [blank] + [word] * 8):
            add(frame, 0.4 * number)
    sent = pd.read_csv(phosight.encode("text", tmp_path / "sign.mp4", out=tmp_path / "out", **SMALL), index_col="frame")
    readings = pd.read_csv(tmp_path / "out" / "readings.csv", keep_default_na=False)
    assert readings["read"].tolist() == ["TALL"] * 3 + [""] + ["TALL"] * 8
    assert (readings["shown"] != "").tolist() == sent.any(axis=1).tolist()
    assert "".join(readings["shown"][readings["shown"] != readings["shown"].shift()]) == "TALL"
