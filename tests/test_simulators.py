"""One list of properties for every simulator, ours and a user's."""

import io

import numpy as np
import pytest
import torch
from helpers import TINY
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import phosight
from phosight import CorticalSimulator, GaussianSimulator, PhosightError
from phosight.implant.map_error import MapError
from phosight.simulators import SIMULATORS
from phosight.simulators.own import as_simulator

PATIENT = phosight.open_map("grid:5x5,dropout=0.1")
WHITE = np.full((32, 32), 255, np.uint8)


class Wrapped(nn.Module):
    def __init__(self, patient, factor=1):
        super().__init__()
        self.cortex, self.factor = CorticalSimulator(patient, 48, thresholds=False), factor

    def forward(self, stimulation):
        return torch.tanh(2 * self.cortex(self.factor * stimulation))


class Dimmed(CorticalSimulator):
    def __init__(self, share, patient):
        super().__init__(patient, 48, thresholds=False)
        self.share, self.calls = share, []

    def step(self, stimulation, state=None, dt=None):
        self.calls.append(stimulation.requires_grad)
        percept, state = super().step(stimulation, state, dt)
        return self.share * percept, state


class Mirrored(GaussianSimulator):
    def forward(self, stimulation):
        return super().forward(stimulation).flip(-1)


BUILDERS = {name: lambda patient, name=name: SIMULATORS[name](patient, 48) for name in SIMULATORS}
BUILDERS |= {"wrapped": Wrapped, "step": lambda patient: Dimmed(0.5, patient), "forward": lambda p: Mirrored(p, 48)}


@pytest.fixture(scope="module", params=BUILDERS)
def module(request):
    return BUILDERS[request.param](PATIENT)


@pytest.fixture(scope="module")
def simulator(module):
    return as_simulator(module, PATIENT, PATIENT.view())


def stimulation(simulator, seed, *sizes):
    return simulator.scale.largest * torch.rand(*sizes, len(PATIENT), generator=torch.Generator().manual_seed(seed))


def test_it_passes_the_public_check(module):
    phosight.check_simulator(module)


@given(st.integers(0, 999))
def test_a_still_is_the_modules_own_and_a_clip_is_its_frames(module, simulator, seed):
    clip, state = stimulation(simulator, seed, 2, 3), None
    torch.testing.assert_close(simulator.step(clip[:, 0], None, simulator.still_seconds)[0], module(clip[:, 0]))
    for whole, frame in zip(simulator(clip).unbind(1), clip.unbind(1), strict=True):
        percept, state = simulator.step(frame, state)
        torch.testing.assert_close(percept, whole)


def test_nothing_comes_from_no_stimulation_or_from_dead_electrodes(simulator):
    dead_only = simulator.scale.largest * torch.tensor(PATIENT.dead).float()
    assert not simulator(torch.stack([0 * dead_only, dead_only])).any()


@given(st.integers(0, 999))
def test_a_certain_relaxed_sample_is_the_hard_one(simulator, seed):
    sent = stimulation(simulator, seed, 2)
    on = (sent > 0.5 * simulator.scale.largest).float()
    torch.testing.assert_close(simulator.relaxed_step(sent, on, None, None)[0], simulator.step(sent * on)[0])


def test_constants_take_gradients_and_survive_saving_and_map_error(request, simulator):
    fresh = as_simulator(BUILDERS[request.node.callspec.params["module"]](PATIENT), PATIENT, PATIENT.view())
    clip = stimulation(simulator, 0, 2, 3)
    fresh.requires_grad_()(clip).sum().backward()
    for name, constant in fresh.named_parameters():
        assert constant.grad is not None and constant.grad.isfinite().all() and constant.grad.any(), name
        constant.requires_grad_(False).mul_(0.9)
    changed = fresh(clip)
    assert not torch.allclose(changed, simulator(clip))
    barely_moved = fresh.with_map_error(MapError(position_error=1e-7), np.random.default_rng(0))
    torch.testing.assert_close(barely_moved(clip), changed, atol=1e-3, rtol=0)
    torch.save(simulator.state_dict(), saved := io.BytesIO())
    fresh.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    torch.testing.assert_close(fresh(clip), simulator(clip), atol=1e-4, rtol=0)


class Faulty(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.dots, self.fault, self.calls = GaussianSimulator(PATIENT, 32), fault, 0

    def forward(self, stimulation):
        self.calls += 1
        return self.fault(self, stimulation)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda self, s: self.dots(s)[:, 0], "batch, 1, height, width"),
        (lambda self, s: self.dots(s.mul_(0.5)), "must not change"),
        (lambda self, s: self.dots(s).log(), "finite"),
        (lambda self, s: self.dots((s - 20).relu()), 'unit = "µA"'),
        (lambda self, s: self.dots(s) * self.calls, "called again"),
        (lambda self, s: self.dots(s / (s.max() + 1e-6)), "each row"),
        (lambda self, s: self.dots(s).detach(), "gradients"),
        (lambda self, s: self.dots(s.sqrt()), "also where that is 0"),
        (lambda self, s: self.dots(s.view(1, 25)), "raised RuntimeError"),
    ],
)
def test_the_check_names_what_is_wrong(fault, message):
    with pytest.raises(PhosightError, match=f"Faulty: .*{message}"):
        phosight.check_simulator(Faulty(fault))


@pytest.mark.parametrize(("factor", "largest"), [(1, 128), (128, 1)])
def test_a_wrapped_simulator_keeps_its_units_and_its_state(factor, largest):
    stream = phosight.Stream("threshold", simulator=Wrapped(PATIENT, factor), size=32)
    first, second = stream(WHITE), stream(WHITE)
    assert first.stimulation.max() == pytest.approx(largest) and second.percept.sum() > 1.1 * first.percept.sum() > 0


def test_a_subclass_is_used_in_training_and_keeps_its_arguments_under_map_error(tmp_path, photos):
    simulator = Dimmed(0.25, PATIENT)
    phosight.train(simulator=simulator, data=photos, variation=0, out=tmp_path / "run", **TINY | {"map": None})
    assert True in simulator.calls
    assert simulator.with_map_error(MapError(position_error=1), np.random.default_rng(0)).share == 0.25


def test_a_run_with_your_simulator_works_wherever_a_run_does(tmp_path, photos):
    settings = TINY | {"map": None, "data": photos, "precision": "bf16", "position_error": 0.1}
    run = phosight.train(simulator=Wrapped(PATIENT), out=tmp_path / "run", **settings)
    table = phosight.encode(run, photos / "images" / "validation", simulator=Wrapped(PATIENT), out=tmp_path / "a")
    with pytest.raises(PhosightError, match="simulator=Wrapped"):
        phosight.simulate(table, map=run, out=tmp_path / "b")
    again = phosight.simulate(table, map=run, simulator=Wrapped(PATIENT), out=tmp_path / "b")
    assert [path.read_bytes() for path in again] == [(tmp_path / "a" / path.name).read_bytes() for path in again]
    scores = phosight.compare(run, simulator=Wrapped(PATIENT), rules="threshold", seeds=1)["encoders"]
    assert scores["threshold"]["charge"] > 0
    moved = phosight.load(run, simulator=Wrapped(PATIENT), map="grid:3x3")
    assert len(moved.simulator.module.cortex.map) == 9 and moved.still(torch.ones(1, 1, 32, 32)).percept.any()


def test_a_run_stores_its_simulators_constants(tmp_path, photos):
    simulator = CorticalSimulator(PATIENT, 64, spread=500)
    simulator.rheobase.fill_(30)
    simulator.threshold.fill_(0.05)
    run = phosight.train(simulator=simulator, data=photos, out=tmp_path / "run", **TINY | {"map": None})
    same, moved = phosight.load(run).simulator, phosight.load(run, map="grid:3x3").simulator
    assert (same.spread, same.rheobase, moved.spread, moved.rheobase) == (500, 30, 500, 30)
    assert torch.equal(same.threshold, simulator.threshold) and moved.threshold.std() > 0
    assert phosight.load(run, rheobase=20).simulator.rheobase == 20


@pytest.mark.parametrize("layout", ["paper", "quadrant:200", "grid:9x5,dropout=0.2"])
def test_a_coarser_simulator_keeps_the_light_and_the_fitted_gains(layout):
    fine = phosight.GaussianSimulator(phosight.open_map(layout))
    fine.gain.mul_(torch.linspace(0.2, 2, len(fine.map)))
    stimulation = torch.rand(2, len(fine.map), generator=torch.Generator().manual_seed(0))
    averaged = torch.nn.functional.avg_pool2d(fine(stimulation), 2)
    coarse = fine.coarser(averaged.shape[2:])(stimulation)
    torch.testing.assert_close(coarse, averaged, atol=0.03 * float(averaged.max()), rtol=0)


def test_a_subclass_is_never_replaced_by_a_coarser_simulator():
    class Squared(phosight.GaussianSimulator):
        def step(self, stimulation, state=None, dt=None):
            return super().step(stimulation, state, dt)[0] ** 2, None

    simulator = Squared(phosight.open_map("grid:4x4"))
    assert simulator.coarser((32, 32)) is simulator
