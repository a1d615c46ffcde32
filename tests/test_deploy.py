import json
import re
import shutil

import av
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import ROOT, TINY, python, untrained, write_video
from PIL import Image

import phosight
from phosight import PhosightError
from phosight.deploy.describing import describe
from phosight.deploy.outputs import percept_names


def quadrants(table, row=0):
    """Electrodes on, by quadrant of the 8x8 grid."""
    return pd.read_csv(table, index_col="frame").to_numpy()[row].reshape(2, 4, 2, 4).sum((1, 3))


def test_a_folder_becomes_a_stimulus_set_that_simulate_repeats(run, photos, tmp_path):
    table = phosight.encode(run, photos / "images" / "validation", out=tmp_path / "a", condition="=A")
    stimuli = pd.read_csv(tmp_path / "a" / "stimuli.csv")
    assert stimuli["file"].tolist() == ["00.png", "01.png", "02.png", "03.png"] and stimuli["condition"][0] == "'=A"
    assert stimuli["degrees_per_pixel"][0] == pytest.approx(run.config.field.width / 64)
    for again in phosight.simulate(table, map=run, out=tmp_path / "b"):
        np.testing.assert_array_equal(Image.open(again), Image.open(tmp_path / "a" / again.name))
    with pytest.raises(PhosightError, match="already exists"):
        phosight.encode(run, photos / "images" / "validation", out=tmp_path / "a")


def test_inputs_are_never_replaced_and_names_stay_inside(run, tmp_path):
    shutil.copy(ROOT / "tests" / "format-1" / "scene.png", tmp_path)
    with pytest.raises(PhosightError, match="is an input"):
        phosight.encode(run, tmp_path / "scene.png", out=tmp_path, overwrite=True)
    assert percept_names(["a.jpg", "A.png", "../../b.jpg", "/c"]) == ["a.png", "A-2.png", "b.png", "c.png"]


def test_video_keeps_its_own_clock(run, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [0, 40, 80, 200, 360, 400, 440])
    table = phosight.encode(run, clip, out=tmp_path / "out", start=0.04, end=0.42, side_by_side=True)
    assert pd.read_csv(table)["frame"].tolist() == [0.04, 0.08, 0.2, 0.36, 0.4]
    with av.open(str(tmp_path / "out" / "clip.mp4")) as written:
        frames = list(written.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.16, 0.32, 0.36]) and frames[0].width == 128
    assert [path.name for path in phosight.simulate(table, map=run, out=tmp_path / "again")] == ["stimulation.mp4"]


def test_rotation_and_gaze_move_the_picture(run, tmp_path):
    turned = phosight.encode(run, write_video(tmp_path / "phone.mp4", [0, 40], rotation=-90), out=tmp_path / "a")
    assert quadrants(turned).argmax() == 1
    (tmp_path / "gaze.csv").write_text("Time (ms);X;Y\n0;0;0\n20;;\n40;-8,0;8,0\n")
    clip = write_video(tmp_path / "clip.mp4", [0, 40])
    looked = phosight.encode(run, clip, gaze=tmp_path / "gaze.csv", out=tmp_path / "b")
    assert (quadrants(looked, 0).argmax(), quadrants(looked, 1).argmax()) == (0, 3)


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("b.mp4", {"movflags": "faststart"}), ("c.mkv", {})])
def test_a_truncated_video_leaves_no_output(run, tmp_path, name, options):
    clip = write_video(tmp_path / name, range(0, 4000, 40), options=options)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    with pytest.raises(PhosightError, match="truncated"):
        phosight.encode(run, clip, out=tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_a_stream_fades_until_it_is_reset():
    stream = phosight.Stream(untrained(**TINY | {"map": "foveal:80", "simulator": "cortical", "fps": 10}))
    white = np.full((60, 80, 3), 255, np.uint8)
    light = [stream(white).percept.sum() for _ in range(100)]
    stream.reset()
    assert light[-1] < 0.8 * light[0] and stream(white).percept.sum() == light[0]


def test_a_video_encoder_answers_fading(video_run):
    stream, white = phosight.Stream(video_run), np.full((60, 80, 3), 255, np.uint8)
    frames = [stream(white) for _ in range(60)]
    stream.reset()
    assert frames[-1].percept.sum() > 0 and (frames[-1].stimulation != frames[0].stimulation).any()
    assert (stream(white).stimulation == frames[0].stimulation).all()


def test_onnx_matches_and_keeps_the_cap(run, tmp_path):
    path = phosight.export(run, out=tmp_path / "encoder.onnx")
    session, model = onnxruntime.InferenceSession(path), phosight.load(run)
    assert (session.get_inputs()[0].name, session.get_outputs()[0].name) == ("image", "stimulation")
    assert json.loads(session.get_modelmeta().custom_metadata_map["electrodes"]) == model.map.names
    assert str(ROOT).encode() not in path.read_bytes()
    for batch in (1, 9):
        images = torch.rand(batch, 1, 32, 32, generator=torch.Generator().manual_seed(batch)) ** 0.3
        (sent,) = session.run(None, {"image": images.numpy()})
        assert (sent == model.encoder(images).numpy()).mean() >= 0.999 and 30 < sent.sum(1).max() <= 40
    assert not session.run(None, {"image": np.full((1, 1, 32, 32), np.nan, np.float32)})[0].any()


def test_onnx_with_state_and_simulator(video_run, tmp_path):
    session = onnxruntime.InferenceSession(phosight.export(video_run, out=tmp_path / "e.onnx", with_simulator=True))
    stream, image = phosight.Stream(video_run), np.random.default_rng(0).random((1, 1, 32, 32), np.float32)
    state = seen = np.zeros((1, 2, 80), np.float32)
    for _ in range(3):
        sent, percept, state, seen = session.run(None, {"image": image, "state": state, "simulator_state": seen})
        np.testing.assert_allclose(percept[0, 0], stream(image).percept, atol=1e-4)
        assert 0 < (sent > 0).sum() <= 9 and sent.sum() <= 700


def test_an_exported_simulator_never_scatters_to_one_place_twice(tmp_path):
    """ONNX Runtime's threads race on such a scatter, which crowded maps used to need."""
    model = phosight.load("threshold", map="foveal:300", size=32)
    assert len(model.simulator.renderer.overflow_tile)
    graph = onnx.load(phosight.export(model, out=tmp_path / "e.onnx", with_simulator=True)).graph
    assert not [node.op_type for node in graph.node if node.op_type.startswith("Scatter")]


def test_no_output_replaces_a_map_or_a_run(run, tmp_path):
    (patient := tmp_path / "map.csv").write_text("x,y\n1,1\n2,2\n")
    calls = [
        lambda: phosight.evaluate(run, map=patient, per_image=patient, overwrite=True),
        lambda: phosight.export(run, out=run.path / "weights.safetensors", overwrite=True),
        lambda: describe(patient, out=patient, overwrite=True),
    ]
    for call in calls:
        with pytest.raises(PhosightError, match="is an input"):
            call()


def test_encoders_by_name(photos, tmp_path, monkeypatch, notices):
    monkeypatch.chdir(tmp_path)
    half = np.zeros((64, 64), np.uint8)
    half[:, 32:] = 200
    seen = phosight.Stream("threshold", map="grid:8x8,jitter=0")(half)
    assert seen.stimulation.reshape(8, 8).sum(0).tolist() == [0] * 4 + [8] * 4
    assert not phosight.Stream("threshold", dials={"threshold": 0.9})(half).stimulation.any()
    assert len(phosight.load("dither", simulator="cortical").map) == 1024
    assert phosight.evaluate("dither", data=photos, size=32, map="grid:8x8")["readability"] > 0.6
    shutil.copytree(ROOT / "tests" / "format-1" / "run", "sobel")
    assert phosight.load("sobel").config.encoder == "learned" and "using the folder" in notices()


def test_the_live_frames_example_follows_the_bar(tmp_path):
    done = python(ROOT / "examples" / "live_frames.py", "threshold", cwd=tmp_path)
    places = [float(place) for place in re.findall(r"x = (\S+)°", done.stdout)]
    assert len(places) == 6 and places == sorted(places) and places[0] < -5 and places[-1] > 5, done.stderr
