"""What the studio computes, apart from the browser."""

import base64
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies
from PIL import Image

import phosight
from phosight.encoders import named_encoders
from phosight.studio import views
from phosight.studio.catalogue import Catalogue
from phosight.studio.controls import Controls
from phosight.studio.store import Store


@pytest.fixture
def viewer(tmp_path, run):
    uploads = Store(tmp_path, 4)
    return views.Viewer(Catalogue([str(run.path)], None, uploads), uploads, Store(tmp_path, 4), tmp_path)


def view(viewer, frame=b"", models=(), **controls):
    models = {"left": "threshold", "right": "dither"} | dict(models)
    return list(viewer.views(Controls.parse({"models": models} | controls), frame))[-1]


def content(address):
    return base64.b64decode(address.partition(",")[2])


def percept(shown):
    left, width, height = shown["regions"][1]
    return np.frombuffer(base64.b64decode(shown["picture"]), np.uint8).reshape(-1, shown["width"])[
        :height, left : left + width
    ]


def test_every_encoder_gives_what_encode_gives(viewer, run, tmp_path):
    for encoder in [*named_encoders(), str(run.path)]:
        table = phosight.encode(
            encoder, viewer.example, out=tmp_path / "out", overwrite=True, max_active=6, map="grid:8x8"
        )
        shown = view(viewer, models={"left": encoder, "layout": "grid:8x8", "cap": 10})
        assert content(shown["sides"][0]["table"]) == table.read_bytes(), encoder
        assert ("read: EXIT" in shown["sides"][0]["about"]) == (encoder == "text")


def test_the_cap_never_lifts_a_runs_own_and_dropout_is_counted(viewer, run):
    shown = view(viewer, models={"right": str(run.path), "cap": 90, "dropout": 80}, invert=True)
    assert all("at most 40 electrodes" in side["about"] for side in shown["sides"])
    on, _, working = (int(word) for word in shown["sides"][0]["count"].split() if word.isdecimal())
    assert on == 40 and 0 < working < 20


def test_dropout_and_map_error_are_drawn_as_encode_draws_them(viewer, tmp_path):
    phosight.encode("threshold", viewer.example, out=tmp_path / "out", failure=0.4, position_error=0.3)
    shown = view(viewer, models={"dropout": 40, "position_error": 0.3})
    assert np.array_equal(percept(shown), Image.open(tmp_path / "out" / "example.png"))
    assert not np.array_equal(percept(shown), percept(view(viewer)))


def test_waiting_for_the_camera_is_not_stimulation(viewer, monkeypatch):
    clock, models = SimpleNamespace(now=0), {"layout": "grid:8x8", "simulator": "cortical"}
    monkeypatch.setattr(views, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with viewer.uploads.adding("white.jpg") as path:
        Image.new("L", (64, 48), 255).save(path)

    def film(take, fading, steps):
        for seconds in steps:
            clock.now += seconds
            last = percept(view(viewer, path.read_bytes(), models, take=take, fading=fading))
        return last

    still = percept(view(viewer, models=models, file=Store.key(path)))
    assert still.any() and np.array_equal(film("a", False, [0, 0.2, 12]), still)
    assert film("b", True, [0, 12]).sum() >= still.sum()
    assert film("b", True, [0.2] * 40).sum() < 0.2 * still.sum()
    assert np.array_equal(film("c", True, [12]), still)


def test_the_page_can_name_no_path_of_its_own(viewer, run, tmp_path):
    other = shutil.copytree(run.path, tmp_path / "other")
    for models in ({"left": str(other)}, {"layout": str(run.path / "map.csv")}, {"map_file": "../map.csv"}):
        with pytest.raises(phosight.PhosightError):
            view(viewer, models=models)


@given(strategies.lists(strategies.text("./\\a\0:é ", max_size=8), min_size=3, max_size=5))
def test_uploads_stay_in_their_folder_and_the_oldest_go(tmp_path_factory, names):
    store = Store(tmp_path_factory.mktemp("store"), 2)
    for name in names:
        with store.adding(name) as path:
            path.write_text("kept")
        assert path.resolve().parent.parent == store.root.resolve() and store[Store.key(path)] == path
    assert len(list(store.root.iterdir())) == 2
