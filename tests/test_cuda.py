"""Each kind of work on a real CUDA device, with the CPU as the reference."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, TINY, write_video

import phosight
from phosight.encoders import named_encoders
from phosight.training.loop import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

GPU = "cuda"
ON_GPU = TINY | {"device": GPU, "max_active": 20}
SIGN = ROOT / "docs" / "sign.png"
CORTICAL = {"simulator": "cortical", "stimulator": "cerestim96", "max_current": 500}
PATIENTS = {
    "gaussian": {"map": "grid:12x12", "max_active": 40},
    "cortical": {"map": "grid:9x9", **CORTICAL},
    "retinal": {"map": "argus2"},
    "misplaced": {"map": "grid:12x12", "position_error": 0.2, "failure": 0.1},
}
TRAININGS = {
    "letters": {"data": "letters"},
    "print": {"data": "print", "size": 128},
    "float32": {"precision": "fp32", "restarts": 2, "patience": 2, "check_every": 2},
    "cortical": CORTICAL,
    "video": {"data": "letters", "video": True, "clip_seconds": 0.3, **CORTICAL},
    "retinal": {"map": "argus2"},
    "map error": {"position_error": 0.2, "costimulation": 1},
    "boundary": {"task": "boundary", "viewer": "learned"},
    "mask": {"task": "mask", "classes": "1", "backbone": "none"},
    "paper": {"networks": "paper", "width": None},
    **{rule: {"encoder": rule, "width": None} for rule in ("threshold", "otsu", "dither", "canny", "sobel", "hed")},
}


def sent(table):
    return pd.read_csv(table).select_dtypes("number").to_numpy()


@pytest.mark.whole_runs
@pytest.mark.parametrize("name", TRAININGS)
def test_a_run_trained_there_does_the_same_on_the_cpu(tmp_path, photos, vgg, name):
    settings = ON_GPU | {"data": photos, "vgg": vgg if name == "hed" else None} | TRAININGS[name]
    run = phosight.train(out=tmp_path / "run", **settings)
    here, there = phosight.load(run), phosight.load(run, device=GPU)
    assert there.device.type == GPU and run.report.stat().st_size > 10_000
    images = torch.cat([phosight.read_image(path, here.encoder.shape) for path in sorted(photos.rglob("*.jpg"))])
    stimulation = there.encoder(images.to(GPU))
    assert (stimulation > 0).sum(1).max() <= 20
    assert (stimulation.cpu() == here.encoder(images)).float().mean() > 0.99
    assert torch.allclose(there.simulator(stimulation).cpu(), here.simulator(stimulation.cpu()), atol=1e-4)
    score = {"mask": "iou", "boundary": "auc"}.get(name, "mse")
    assert phosight.evaluate(run)[score] == pytest.approx(run.metrics[score], rel=0.1)


def test_a_training_there_learns_and_can_be_finished_on_the_cpu(tmp_path, monkeypatch):
    step = Trainer.step

    def interrupted(self, batch):
        if self.progress.step == 95:
            raise KeyboardInterrupt
        return step(self, batch)

    untrained = phosight.train(out=tmp_path / "untrained", **ON_GPU)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupted)
        phosight.train(out=tmp_path / "run", **ON_GPU | {"steps": 100, "check_every": 10})
    run = phosight.train(out=tmp_path / "run", resume=True, device="cpu")
    assert run.metrics["mse"] < 0.8 * untrained.metrics["mse"]


@pytest.mark.parametrize("patient", PATIENTS)
@pytest.mark.parametrize("encoder", named_encoders())
def test_a_named_encoder_sends_what_it_sends_on_the_cpu(tmp_path, encoder, patient):
    for source in (SIGN, write_video(tmp_path / "clip.mp4", [0, 40, 80])):
        here, there = (
            sent(phosight.encode(encoder, source, out=tmp_path / f"{source.stem}{i}", device=d, **PATIENTS[patient]))
            for i, d in enumerate(("cpu", GPU))
        )
        assert (here == there).mean() > 0.97


@pytest.mark.parametrize("patient", PATIENTS)
def test_a_word_is_spelt_and_simulated_as_on_the_cpu(tmp_path, patient):
    here, there = (
        phosight.spell("HI", out=tmp_path / f"spelt{i}", device=device, **PATIENTS[patient])
        for i, device in enumerate(("cpu", GPU))
    )
    assert sent(there).any() and (sent(here) == sent(there)).mean() > 0.97
    assert phosight.simulate(there, out=tmp_path / "seen", device=GPU, **PATIENTS[patient])


@pytest.mark.parametrize("patient", ["gaussian", "cortical", "retinal"])
def test_a_simulator_has_the_gradients_that_it_has_on_the_cpu(patient):
    gradients = []
    for device in ("cpu", GPU):
        simulator = phosight.load("dither", device=device, **PATIENTS[patient]).simulator
        phosight.check_simulator(simulator)
        shares = torch.rand(2, len(simulator.map), generator=torch.Generator().manual_seed(0))
        stimulation = (simulator.scale.largest * shares).to(device).requires_grad_()
        simulator(stimulation).square().sum().backward()
        gradients.append(stimulation.grad.cpu())
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()


def test_streams_exports_and_schedules(run, video_run, tmp_path):
    frame = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    for number, each in enumerate((run, video_run)):
        here, there = phosight.Stream(each), phosight.Stream(each, device=GPU)
        for _ in range(3):
            assert (here(frame).stimulation == there(frame).stimulation).mean() > 0.97
        # An export checks itself against the model.
        assert phosight.export(there.model, out=tmp_path / f"{number}.onnx", with_simulator=True).exists()
    model = phosight.load("dither", device=GPU, **PATIENTS["cortical"])
    table = phosight.encode(model, SIGN, out=tmp_path / "sign")
    assert len(pd.read_csv(phosight.schedule(table, map=model, out=tmp_path / "pulses.csv")))


def test_an_exam_gives_the_scores_of_the_cpu(run, tmp_path):
    here, there = (
        phosight.exam([run.path, "otsu", "search"], trials=16, out=tmp_path / f"exam{i}", device=device)["results"]
        for i, device in enumerate(("cpu", GPU))
    )
    assert [row["score"] for row in there] == pytest.approx([row["score"] for row in here], abs=0.13, nan_ok=True)


@pytest.mark.whole_runs
def test_a_comparison_and_a_study(run, tmp_path):
    found = phosight.compare(run, seeds=2, rules="threshold", out=tmp_path / "compared", device=GPU)
    assert found["encoders"].keys() == {"learned", "threshold"}
    assert phosight.make_study(ROOT / "examples" / "study.toml", out=tmp_path / "study", device=GPU).exists()
