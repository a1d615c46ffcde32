"""What training minimises, what it learns from, and what it must never be scored on."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, TINY, scene, untrained
from PIL import Image
from torch import nn

import phosight
from phosight import PhosightError, PhospheneMap
from phosight.evaluation.scoring import flicker
from phosight.model.assembly import build_task
from phosight.model.model import Perceived
from phosight.training import penalties
from phosight.training.objective import Objective
from phosight.training.rule_tuning import tune_rule
from phosight.training.stages import plan_stages
from phosight.training.variation import VARIANTS, variant

PAIR = PhospheneMap([-4, 4], 0, 1, cortex_x=[30, 32], cortex_y=0, field=(-8, 8, -8, 8))
LEFT_HALF = torch.cat([torch.ones(1, 1, 32, 16), torch.zeros(1, 1, 32, 16)], 3)


def test_the_value_of_each_penalty():
    model = untrained(map=PAIR.replace(x=[4, 6]), simulator="cortical", size=32)
    patient = model.encoder.patient
    assert penalties.costimulation(torch.tensor([[128.0, 64]]), patient, "dipole") == pytest.approx(0.5 / (1 + 2**2))
    assert penalties.wear(torch.tensor([[[0.0, 0], [32, 0]]]), patient) == pytest.approx(0.125)
    model = untrained(map=PAIR, size=32)
    patient, drive = model.encoder.patient, torch.tensor([[0.8, 0.4]])
    assert penalties.spatial(drive, LEFT_HALF, patient, 1) == pytest.approx(-(np.log(0.8) + np.log(0.6)) / 2, rel=1e-4)
    assert penalties.stray(drive, LEFT_HALF, patient) == pytest.approx(0.4 / 2)
    left, right = (penalties.readability(model.simulator(one[None]), LEFT_HALF, patient) for one in torch.eye(2))
    assert left < 0.15 and left + right == pytest.approx(2, abs=1e-3)


def test_the_objective_adds_its_terms_by_their_weights():
    model = untrained(map=PAIR, size=32, viewer="learned", sparsity=0.2, readability=3, spatial=2)
    patient, drive = model.encoder.patient, torch.tensor([[0.8, 0.4]])
    percept = model.simulator(drive)
    loss = Objective(model, build_task(model.setup)).of_encoder(
        Perceived(drive, drive, percept, {}), LEFT_HALF, patient
    )
    fidelity = 0.8 * (model.decoder(percept) - LEFT_HALF).square().mean() + 0.2 * 0.6
    terms = 3 * penalties.readability(percept, LEFT_HALF, patient) + 2 * penalties.spatial(drive, LEFT_HALF, patient, 1)
    torch.testing.assert_close(loss.total, fidelity.log() + terms)


def test_flicker_is_the_share_of_light_that_changes():
    frames = torch.cat([LEFT_HALF, LEFT_HALF, 1 - LEFT_HALF, 3 * (1 - LEFT_HALF)])
    np.testing.assert_allclose(flicker(frames, None), [np.nan, 0, 1, 0.5])


def test_tuning_improves_a_rule(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        Image.fromarray(scene(rng)[0] // 2).save(tmp_path / f"{number:02}.png")
    model = phosight.load("threshold", data=tmp_path, size=32, map="grid:8x8")
    untuned = phosight.evaluate(model)["readability"]
    tune_rule(model, build_task(model.setup), model.setup.source().splits().training)
    assert model.encoder.dials["threshold"] < 0.45 and phosight.evaluate(model)["readability"] > untuned + 0.5


def test_the_eye_teaches_the_encoder_and_the_decoder_is_fitted_afterwards(tmp_path, photos):
    settings = TINY | {"data": photos, "steps": 150, "check_every": 10}
    run = phosight.train(out=tmp_path / "run", **settings)
    history = pd.read_csv(run.path / "history.csv")
    assert history["stage"].unique().tolist() == ["encoder", "decoder"]
    losses = history.groupby("stage")["tuning_loss"]
    assert (losses.last() < losses.first()).all() and run.metrics["mse"] < 0.035 and run.metrics["readability"] > 0.7
    model = phosight.load(run).requires_grad_()
    objective, pictures = Objective(model, build_task(model.setup)), LEFT_HALF * 0.6
    objective.of_encoder(model.perceive(pictures, {}, temperature=1), pictures, model.encoder.patient).total.backward()
    assert all(weight.grad is None for weight in model.decoder.parameters()) and model.encoder.feedback.grad.any()


def test_steps_are_shared_among_the_stages():
    config = untrained(data="print", steps=100, head_phase=0.5, decoder_phase=0.2, **{"size": 32}).config
    assert plan_stages(config) == [("head", 0, 50), ("encoder", 50, 80), ("decoder", 80, 100)]


def test_variants_have_other_maps_and_lower_caps_and_any_can_be_an_encoders_input():
    encoder = untrained(map="grid:9x9", size=32, max_active=30).encoder
    others = [variant(encoder.patient, number, seed=0).patient for number in range(VARIANTS)]
    assert len({other.sites.map.x[0] for other in others}) == VARIANTS
    caps = [other.budget.active for other in others]
    assert max(caps) == 30 > 20 > min(caps)
    assert [encoder(torch.ones(1, 1, 32, 32), other).sum() for other in others] == caps


def test_a_loaded_encoder_passes_gradients_to_its_input_and_its_decoder_follows_the_map(run):
    model, images = phosight.load(run), torch.full((1, 1, 32, 32), 0.4, requires_grad=True)
    model.encoder(images).sum().backward()
    assert images.grad.sum() > 0
    dim = phosight.load(run, map=run.map.replace(gain=0.1))
    assert dim.decoder.network.input_gain == pytest.approx(10 * float(model.decoder.network.input_gain), rel=1e-3)


def test_your_networks_and_loss_run_as_you_wrote_them_under_bf16(tmp_path, photos):
    class Viewing(nn.Conv2d):
        def forward(self, images):
            return super().forward(images.repeat(1, 2, 1, 1)).view(len(images), -1).sigmoid()

    def loss(reconstruction, target):
        assert not torch.is_autocast_enabled("cpu")
        return nn.functional.binary_cross_entropy(reconstruction, target)

    encoder = Viewing(2, 4, 8, 8)
    before = encoder.weight.clone()
    phosight.train(
        encoder=encoder, loss=loss, viewer="eye", data=photos, precision="bf16", out=tmp_path / "run", **TINY
    )
    assert encoder.weight.is_contiguous() and not torch.equal(encoder.weight, before)


@pytest.mark.parametrize("task", ["intensity", "boundary"])
def test_a_dataset_is_data(tmp_path, task):
    pictures, labels = map(
        torch.tensor, map(np.array, zip(*(scene(np.random.default_rng(n)) for n in range(20)), strict=True))
    )
    data = torch.utils.data.TensorDataset(
        pictures[:, None].expand(-1, 3, -1, -1) / 255, labels if task == "boundary" else torch.arange(20)
    )
    run = phosight.train(data=data, task=task, out=tmp_path / "run", **TINY)
    assert pd.read_csv(run.path / "per_image.csv")["name"].tolist() == ["item 18", "item 19"]
    assert phosight.evaluate(run, data=data) == pytest.approx(run.metrics)
    with pytest.raises(PhosightError, match="pass data="):
        phosight.evaluate(run)


def test_no_training_photo_is_scored_however_the_folder_changes(tmp_path, photos):
    def scored(run, **changes):
        phosight.evaluate(run, per_image=tmp_path / "scores.csv", overwrite=True, **changes)
        return pd.read_csv(tmp_path / "scores.csv")["name"].tolist()

    folder = shutil.copytree(photos / "images" / "training", tmp_path / "flat")
    shutil.copy(folder / "11.jpg", folder / "03 copy.jpg")
    run = phosight.train(data=folder, out=tmp_path / "run", **TINY)
    (folder / "03 copy.jpg").unlink()
    shutil.copy(photos / "images" / "validation" / "00.jpg", folder / "05 new.jpg")
    (folder / "00.jpg").rename(folder / "zz.jpg")
    assert scored(run) == ["05 new.jpg", "11.jpg"]
    assert scored(run, data=shutil.copytree(folder, tmp_path / "moved")) == ["05 new.jpg", "11.jpg"]
    later = phosight.train(data=photos / "images" / "validation", init=run, out=tmp_path / "later", **TINY)
    assert scored(later, data=folder) == ["11.jpg"]


def test_an_older_run_refuses_a_training_folder_that_has_changed(tmp_path, photos):
    older = shutil.copytree(ROOT / "tests" / "format-1" / "run", tmp_path / "run")
    manifest, folder = older / "run.json", (photos / "images" / "training").resolve()
    manifest.write_text(manifest.read_text().replace('"data": "letters"', f'"data": "{folder}"'))
    with pytest.raises(PhosightError, match="kept no list"):
        phosight.evaluate(older)


def test_black_stays_dark_under_a_lower_cap(tmp_path):
    run = phosight.train(size=32, map="grid:12x12", width=16, steps=120, decoder_phase=0, out=tmp_path / "run")
    assert not phosight.load(run, max_active=6).encoder(torch.zeros(1, 1, 32, 32)).any()
