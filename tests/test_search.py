"""The search encoder: nearer the picture than the rules, within every limit, through any simulator."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import phosight
from phosight.data.images import as_batch
from phosight.data.strokes import draw_glyph
from phosight.encoders.footprints import Footprints
from phosight.encoders.placing import placer_for
from phosight.rendering.blur import Blur, correlation


class Streaks(torch.nn.Module):
    """Each phosphene trails to the right, and where two meet only the brighter is seen."""

    def __init__(self, phosphenes):
        super().__init__()
        degrees = torch.linspace(-8, 8, 48)
        x, y = (torch.tensor(values).float()[:, None, None] for values in (phosphenes.x, phosphenes.y))
        along, across = degrees - x, -degrees[:, None] - y
        self.light = torch.exp(-((along / torch.where(along > 0, 3.5, 0.7)) ** 2) - (across / 0.9) ** 2)

    def forward(self, stimulation):
        return (stimulation[:, :, None, None] * self.light).amax(1, keepdim=True)


class Mirrored(torch.nn.Module):
    def __init__(self, phosphenes):
        super().__init__()
        self.dots = phosight.GaussianSimulator(phosphenes, 96)

    def forward(self, stimulation):
        return torch.tanh(2 * self.dots(stimulation)).flip(-1)


def pictures(model):
    smooth = torch.rand(3, 1, 5, 5, generator=torch.Generator().manual_seed(0))
    rows, columns = model.encoder.shape
    letters = as_batch([draw_glyph(each, 0.6 * columns, 0.8 * rows, 0.15 * columns, (rows, columns)) for each in "FRG"])
    return torch.cat([letters, functional.interpolate(smooth, model.encoder.shape, mode="bilinear")])


def likeness(model):
    shown, sites = pictures(model), model.encoder.patient.sites
    percepts = model.still(shown).percept
    seen = Blur(0.6 * sites.spacing, sites.field, percepts.shape[2:], sites.shape)(percepts)
    return float(correlation(seen, shown).mean())


@pytest.mark.parametrize(
    "patient",
    [
        {"map": "grid:12x12"},
        {"map": "grid:12x12", "levels": 6},
        {"map": "grid:14x14", "max_active": 30},
        {"map": "utah:2", "simulator": "cortical", "resolution": 96},
        {"map": "grid:12x12", "simulator": Streaks},
        {"map": "grid:12x12", "simulator": Mirrored},
    ],
)
def test_the_percept_is_nearer_the_picture_than_a_rules(patient):
    if isinstance(patient.get("simulator"), type):
        patient = patient | {"simulator": patient["simulator"](phosight.open_map(patient["map"]))}
    ours, *rules = (likeness(phosight.load(name, **patient)) for name in ("search", "threshold", "dither"))
    assert ours > max(rules)


@pytest.mark.parametrize("seed", range(6))
def test_the_search_itself_meets_every_limit_and_threshold(seed):
    rng = np.random.default_rng(seed)
    limits = {"max_active": rng.integers(5, 40), "channels": rng.integers(2, 15), "raster_groups": rng.integers(1, 4)}
    limits = {key: int(value) for key, value in limits.items()} | {"max_current": float(rng.uniform(200, 1500))}
    model = phosight.load("search", map="utah:1,dropout=0.1", simulator="cortical", resolution=64, **limits)
    patient, shown = model.encoder.patient, pictures(model)
    asked = model.encoder.request(shown, patient, model.encoder.rest(len(shown)), None, 0).levels
    sent = model.still(shown).stimulation
    assert torch.equal(asked * patient.step_size, sent) and sent.any(1).all()
    assert ((sent == 0) | (sent > patient.simulator.least_visible())).all()


@pytest.mark.parametrize("layout", ["grid:20x20", "foveal:300"])
def test_electrodes_measured_together_have_the_light_of_each_alone(layout):
    footprints = Footprints(phosight.load("search", map=layout).encoder.patient, 0.4)
    for electrode in np.flatnonzero(footprints.able)[::17]:
        levels = (np.arange(len(footprints.able)) == electrode).astype(int)
        alone = footprints.simulated(levels)
        assert np.abs(footprints.added(levels) - alone).max() < 0.03 * alone.max()


def test_a_still_scene_does_not_flicker_and_a_new_one_is_followed():
    stream, rng = phosight.Stream("search", map="grid:20x20"), np.random.default_rng(0)
    letter, *_, scene = pictures(stream.model)[:, 0].numpy()
    noisy = [(scene + rng.normal(0, 0.03, scene.shape)).clip(0, 1) for _ in range(6)]
    sent = np.array([stream(frame).stimulation for frame in noisy])
    afresh = stream.model.still(torch.tensor(np.array(noisy))[:, None].float()).stimulation.numpy()
    assert np.abs(np.diff(sent, axis=0)).mean() < 0.002 < 0.02 < np.abs(np.diff(afresh, axis=0)).mean()
    placer = placer_for(stream.model.encoder.patient)
    (target,) = placer.targets(torch.tensor(letter)[None, None])
    followed = stream(letter).stimulation.astype(int)
    assert placer.likeness(followed, target) > placer.likeness(placer.place(target), target) - 0.02
    assert not stream(0 * letter).stimulation.any()


def test_it_picks_the_brightness_but_leaves_a_dark_frame_dark():
    model = phosight.load("search", map="grid:10x10")
    letter = pictures(model)[:1]
    assert torch.equal(model.encoder(0.5 * letter), model.encoder(letter))
    assert not model.encoder(0.03 * torch.rand(letter.shape, generator=torch.Generator().manual_seed(0))).any()


def test_with_memory_it_makes_up_for_fading():
    stream = phosight.Stream("search", map="utah:1", simulator="cortical", resolution=64, memory=True)
    sent = [stream(pictures(stream.model)[0, 0], 0.1).stimulation for _ in range(8)]
    assert np.array_equal(sent[0] > 0, sent[-1] > 0) and sent[-1].sum() > sent[0].sum()


def test_a_swapped_simulator_is_measured_again():
    model = phosight.load("search", map="grid:10x10")
    before = likeness(model)
    model.simulator = Mirrored(model.map)
    assert likeness(model) > before - 0.1


def test_ten_thousand_electrodes_take_little_memory():
    model = phosight.load("search", map="grid:100x100")
    assert likeness(model) > 0.95
    assert placer_for(model.encoder.patient).footprints.matrix.nnz < 1_000_000


@pytest.mark.parametrize("cap", [1, 4, 20])
def test_a_tight_cap_is_used_and_spread_over_a_bright_frame(cap):
    stream = phosight.Stream("search", map="grid:16x16", max_active=cap, resolution=64)
    stream(np.eye(8))
    lit = stream(np.ones((8, 8))).stimulation > 0
    assert lit.sum() == cap and (cap < 20 or min(np.ptp(stream.model.map.x[lit]), np.ptp(stream.model.map.y[lit])) > 8)


def test_a_new_thing_is_shown_although_an_old_one_has_used_up_the_cap():
    stream, frame = phosight.Stream("search", map="grid:20x20", max_active=10, resolution=64), np.zeros((20, 20))
    frame[:, :6] = 0.7
    assert stream(frame).stimulation.sum() == 10
    frame[5:15, 14:] = 1
    sent = stream(frame).stimulation
    assert sent[stream.model.map.x > 2].sum() >= 4 and np.array_equal(stream(frame).stimulation, sent)
