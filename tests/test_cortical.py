import numpy as np
import pytest
import torch

import phosight
from phosight.implant.cortex import magnification
from phosight.simulators.cortical import THRESHOLD_MEAN
from phosight.simulators.neighbours import Neighbours

FIELD = (-8, 8, -8, 8)


def one_electrode(threshold=None, **options):
    return phosight.CorticalSimulator(phosight.PhospheneMap([4], 0, threshold=threshold), 64, FIELD, **options)


brightness = one_electrode().brightness


def course(simulator, amplitudes):
    states, state = [], None
    for amplitude in amplitudes:
        states.append(state := simulator.advance(torch.tensor([amplitude], dtype=torch.float64), state, None, None))
    return torch.cat(states)


def test_brightness_fits_the_published_patient():
    peak = course(one_electrode(fps=500), [list(range(10, 101, 10))] * 83)[:, 0].amax(0)
    activations = [0, 0, 2.504, 6.608, 10.713, 14.817, 18.922, 23.027, 27.131, 31.236]
    np.testing.assert_allclose(peak * 100, activations, atol=2e-3)
    model = brightness(peak).numpy()
    published = [0.1165, 0.1165, 0.1756, 0.3187, 0.5065, 0.6926, 0.8318, 0.9156, 0.9597, 0.9812]
    np.testing.assert_allclose(model, published, atol=1e-4)
    patient = np.array([0.04, 0.08, 0.20, 0.36, 0.48, 0.80, 0.80, 0.80, 1.00, 0.92])
    assert 1 - np.square(patient - model).mean() / patient.var() >= 0.95


def test_one_frame_and_a_held_current():
    ((activation, trace),) = course(one_electrode(), [[50, 80, 100, 128, 86.6]])
    np.testing.assert_allclose(brightness(activation[:4]), [0.2146, 0.3870, 0.5245, 0.7067], atol=1e-4)
    np.testing.assert_allclose([activation[2], trace[2]], [0.110889, 1.54748], rtol=1e-5)
    assert activation[4] == pytest.approx(THRESHOLD_MEAN, rel=1e-3)
    held = brightness(course(one_electrode(), [[100]] * 175)[[4, 9, 34, 69, 174], 0, 0])
    np.testing.assert_allclose(held, [0.983, 0.992, 0.912, 0.526, 0.145], atol=1e-3)


def test_schmidt_habituation():
    tissue, state, peaks = one_electrode(pulse_width=100, frequency=200).tissue(), None, []
    for _ in range(50):
        for _ in range(32):
            state = tissue.advance(torch.tensor([[90.0]]), state, 1 / 256)
        peaks.append(float(brightness(state[0, 0, 0])))
        state = tissue.advance(torch.zeros(1, 1), state, dt=4 - 0.125)
    np.testing.assert_allclose(np.array(peaks)[[0, 9, 24, 49]], [0.464, 0.344, 0.233, 0.164], atol=1e-3)


def test_size_follows_magnification():
    eccentricity = np.array([0, 1, 4, 8.0])
    np.testing.assert_allclose(magnification(eccentricity), [22.92, 9.743, 3.503, 1.842], rtol=3e-4)
    simulator = phosight.CorticalSimulator(
        phosight.PhospheneMap(eccentricity, 0), 256, (-4, 12, -8, 8), thresholds=False
    )
    light = simulator(100 * torch.eye(4)).sum((1, 2, 3)) / 16**2
    np.testing.assert_allclose((light / 0.5245 / (2 * np.pi)).sqrt(), [0.0084, 0.0198, 0.0549, 0.1045], rtol=5e-3)


def test_clips_equal_streaming_and_ignore_the_batch():
    simulator = phosight.CorticalSimulator(phosight.open_map("foveal:50"), 64)
    clip, state = 300 * torch.rand(3, 4, 50, generator=torch.Generator().manual_seed(0)), None
    whole = simulator(clip)
    for time in range(4):
        percept, state = simulator.step(clip[1:2, time], state)
        torch.testing.assert_close(percept[0], whole[1, time])
    assert 0 <= whole.min() < whole.max() <= 1


def test_gradients_reach_the_largest_current_and_none_past_it():
    patient = phosight.PhospheneMap([4, 6], 0)
    simulator = phosight.CorticalSimulator(patient, 64, FIELD, thresholds=False, max_amplitude=100)
    currents = torch.tensor([[100.0, 110.0]], requires_grad=True)
    simulator(currents).sum().backward()
    assert currents.grad[0, 0] > 0 and currents.grad[0, 1] == 0


def test_gradients_reach_the_past_the_invisible_and_zero():
    patient = phosight.PhospheneMap([4, 5, 6], 0, threshold=60)
    clip = torch.tensor([[[0.0, 10, 40], [0, 10, 40]]], requires_grad=True)
    percepts = phosight.CorticalSimulator(patient, 64, FIELD)(clip)
    assert percepts.max() == 0
    percepts[:, -1].sum().backward()
    assert clip.grad.isfinite().all() and (clip.grad > 0).all()


def test_a_relaxed_frame_is_the_mean_of_on_and_off():
    simulator = phosight.CorticalSimulator(phosight.PhospheneMap([4, 6], 0, threshold=40), 64, FIELD)
    current = torch.tensor([[100.0, 120]])
    state = simulator.step(current)[1]
    on, off = simulator.step(current, state), simulator.step(0 * current, state)
    relaxed = simulator.relaxed_step(current, torch.full((1, 2), 0.25), state, None)
    torch.testing.assert_close(relaxed[1], 0.25 * on[1] + 0.75 * off[1])
    assert off[0].sum() > 0 and torch.isclose(relaxed[0].sum(), 0.25 * on[0].sum() + 0.75 * off[0].sum(), rtol=1e-3)


def test_pulse_width_is_an_input():
    simulator = phosight.CorticalSimulator(phosight.PhospheneMap([4], [0]), 32, FIELD)
    usual, wide = (simulator.step(torch.tensor([[80.0]]), pulse_width=width)[1][0, 0, 0] for width in (170, 340))
    assert wide == pytest.approx(2 * usual)


def test_crosstalk_and_costimulation_weights():
    patient = phosight.PhospheneMap([4, 5, 6], 0, cortex_x=[30, 30.4, 30.8], cortex_y=0)
    current = torch.tensor([[100.0, 50, 0]])
    np.testing.assert_allclose(Neighbours(patient, 1)(current)[0, :2], [50 / 1.16, 100 / 1.16], rtol=1e-5)
    leaky, plain = (phosight.CorticalSimulator(patient, 64, FIELD, crosstalk=on) for on in (True, False))
    torch.testing.assert_close(leaky(current), plain(current + torch.tensor([50 / 17, 100 / 17, 0])))
