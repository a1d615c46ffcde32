"""What `encode` writes, and what it must leave alone."""

import os
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TINY, python, scene, untrained, write_video
from PIL import Image

import phosight
from phosight import PhosightError
from phosight.common import files


@pytest.fixture(scope="module")
def model():
    return untrained(**TINY | {"encoder": "threshold", "field": "-4,8,-8,4"})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "p").mkdir()
    Image.fromarray(scene(np.random.default_rng(0))[0]).save(tmp_path / "p" / "a.bmp")
    return tmp_path / "p"


def sent(table):
    return pd.read_csv(table, index_col="frame")


@pytest.mark.parametrize("link", [shutil.copy, os.link, os.symlink])
def test_an_original_is_never_replaced(model, folder, link):
    (folder / "keep").mkdir()
    link(folder / "a.bmp", folder / "keep" / "a.png")
    (folder.parent / "alias").symlink_to(folder / "keep")
    for out in (folder / "keep", folder.parent / "alias"):
        with pytest.raises(PhosightError, match="is an input"):
            phosight.encode(model, folder, out=out, overwrite=True)
    assert (folder / "keep" / "a.png").read_bytes() == (folder / "a.bmp").read_bytes()


def test_gaze_tracks_and_maps_are_inputs_too(run, tmp_path):
    clip = write_video(tmp_path / "clip.mkv", [0, 40])
    (tmp_path / "stimulation.csv").write_text("time,x,y\n0,0,0\n0.04,1,1\n")
    shutil.copy(run.path / "map.csv", tmp_path / "stimuli.csv")
    for table in ({"gaze": tmp_path / "stimulation.csv"}, {"map": tmp_path / "stimuli.csv"}):
        with pytest.raises(PhosightError, match="is an input"):
            phosight.encode(run, clip, out=tmp_path, overwrite=True, **table)


def test_earlier_percepts_are_counted_and_not_encoded(model, folder, caplog):
    for out in (folder / "one", folder / "two", folder, folder):
        assert sent(phosight.encode(model, folder, out=out, overwrite=True)).index.tolist() == ["a.bmp"]
    assert f"skipped 3 in {folder}: percepts" in caplog.text
    assert sent(phosight.encode(model, folder / "one", out=folder / "meant")).index.tolist() == ["a.png"]


def test_what_a_killed_process_left_is_cleared_and_a_live_one_is_spared(model, folder):
    out = folder.parent / "out"
    script = "import sys, pathlib; from phosight.common import files\n"
    script += "with files.scratch_folder(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        theirs = set(out.glob(f"{files.PARTIAL}*"))
        phosight.encode(model, folder, out=out)
        assert theirs and set(out.glob(f"{files.PARTIAL}*")) == theirs
        other.kill()
    phosight.encode(model, folder, out=out, overwrite=True)
    assert sorted(path.name for path in out.iterdir()) == ["a.png", "stimulation.csv", "stimuli.csv"]


def test_stimuli_give_the_condition_and_the_centre(model, folder):
    for source in (folder / "a.bmp", write_video(folder / "clip.mkv", [0, 40])):
        out = phosight.encode(model, source, out=folder / source.stem, condition="A").parent
        (row,) = pd.read_csv(out / "stimuli.csv").itertuples()
        assert (row.source, row.condition, row.centre_x, row.centre_y) == (source.name, "A", 2, -2)
        assert (out / row.file).exists() and row.degrees_per_pixel == 12 / 64


@pytest.mark.parametrize("framing", [{"invert": True}, {"zoom": 2.5}, {"fit": True}, {"fit": True, "zoom": 0.7}])
def test_stills_videos_and_live_frames_are_framed_alike(model, folder, framing):
    picture = Image.open(folder / "a.bmp")
    picture.save(folder / "moving.png", save_all=True, append_images=[picture.rotate(180)])
    live = phosight.Stream(model)(np.asarray(picture), **framing)
    assert (live.stimulation != phosight.Stream(model)(picture).stimulation).any()
    assert (phosight.read_image(folder / "a.bmp", (32, 32), **framing)[0, 0].numpy() == live.image).all()
    for name in ("a.bmp", "moving.png"):
        table = phosight.encode(model, folder / name, out=folder / name[0], **framing)
        assert (sent(table).to_numpy()[0] == live.stimulation).all()


def test_a_range_is_applied_to_stills_and_refused_for_video(model, folder):
    assert not sent(phosight.encode(model, folder, out=folder / "dark", input_range="250,255")).any(axis=None)
    with pytest.raises(PhosightError, match="for still pictures"):
        phosight.encode(model, write_video(folder / "a.mp4", [0]), out=folder / "out", input_range=(0, 9))


def test_the_gaze_example_keeps_the_scene_in_place_on_the_screen(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["gaze_display.py", model])
    screens = runpy.run_path(ROOT / "examples" / "gaze_display.py")["screens"]
    places = [np.nonzero(np.asarray(screen) > 50)[1].mean() / screen.width for screen in screens[10::6]]
    assert places == pytest.approx([0.7] * 4, abs=0.05) and (tmp_path / "gaze_display.gif").exists()


def test_the_command_frames_a_photo_without_loading_video_libraries(run, folder):
    flags = "--fit", "--invert", "--zoom", "2", "--input-range", "0,200", "--out", folder / "out"
    done = python("-X", "importtime", "-m", "phosight", "encode", run.path, folder / "a.bmp", *flags)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "torch" in imported and not imported & {"av", "pillow_heif"}
    table = phosight.encode(
        run, folder / "a.bmp", out=folder / "b", fit=True, invert=True, zoom=2, input_range=(0, 200)
    )
    assert (folder / "out" / "stimulation.csv").read_text() == table.read_text()
