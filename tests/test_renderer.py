import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import phosight
from phosight.rendering.renderer import Renderer

FIELD = (-4, 6, -3, 3)


def dense(brightness, x, y, sigma, elongation, orientation, shape, fine):
    """Every phosphene at every point, in float64, averaged over `fine` x `fine` points of each pixel."""
    xs = FIELD[0] + 10 * (np.arange(shape[1] * fine) + 0.5) / (shape[1] * fine)
    ys = FIELD[3] - 6 * (np.arange(shape[0] * fine) + 0.5) / (shape[0] * fine)
    picture = 0
    for b, cx, cy, s, e, angle in zip(brightness, x, y, sigma, elongation, np.radians(orientation), strict=True):
        dx, dy = xs[None] - cx, ys[:, None] - cy
        along, across = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
        picture = picture + b * np.exp(-((along / e) ** 2 + across**2) / (2 * s**2))
    return picture.reshape(shape[0], fine, shape[1], fine).mean((1, 3))


@given(st.integers(0, 999), st.integers(1, 30), st.sampled_from(["point", "area"]), st.booleans())
def test_matches_a_dense_sum(seed, count, sampling, elongated):
    rng = np.random.default_rng(seed)
    shape = int(rng.integers(20, 50)), int(rng.integers(33, 70))
    x, y, sigma = rng.uniform(-4.2, 6.2, count), rng.uniform(-3, 3, count), np.exp(rng.uniform(-2.1, 1, count))
    elongation, orientation = 1 + elongated * rng.uniform(0, 4, count), rng.uniform(0, 360, count)
    brightness = rng.uniform(0.2, 1, count)
    expected = dense(brightness, x, y, sigma, elongation, orientation, shape, 1 if sampling == "point" else 16)
    patient = phosight.PhospheneMap(x, y, sigma, elongation=elongation, orientation=orientation)
    tensors = [torch.tensor(values, dtype=torch.float32) for values in (brightness[None], x, y, sigma)]
    shaped = {"elongation": elongation, "orientation": orientation}
    fixed = phosight.GaussianSimulator(patient, shape, FIELD, sampling)(tensors[0])
    moving = phosight.render(*tensors, field=FIELD, resolution=shape, sampling=sampling, **shaped)
    for picture in (fixed, moving):
        assert np.abs(picture[0, 0].numpy() - expected).max() <= 1e-3 * expected.max()


def test_a_crowd_and_a_few_giants():
    rng = np.random.default_rng(0)
    x, y, sigma = rng.normal(0, 0.3, 400), rng.normal(0, 0.3, 400), np.r_[np.full(397, 0.05), 2, 3, 9]
    expected = dense(np.ones(400), x, y, sigma, np.ones(400), np.zeros(400), (120, 200), 1)
    simulator = phosight.GaussianSimulator(phosight.PhospheneMap(x, y, sigma), 200, FIELD, "point")
    assert len(simulator.renderer.overflow_tile)
    assert np.abs(simulator(torch.ones(1, 400))[0, 0].numpy() - expected).max() < 1e-3


@pytest.mark.parametrize("sampling", ["point", "area"])
def test_gradients_to_brightness_position_and_size(sampling):
    values = [[0.5, 1.0]], [0.3, 2.1], [-1.0, 0.7], [0.6, 0.9]
    inputs = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in values]
    options = {
        "field": FIELD,
        "resolution": (9, 14),
        "sampling": sampling,
        "elongation": [1, 2],
        "orientation": [0, 30],
    }
    assert torch.autograd.gradcheck(lambda *args: phosight.render(*args, **options), inputs, atol=1e-4, fast_mode=True)


def test_paper_map_is_place_multiply_convolve():
    legacy, mask = np.random.RandomState(8), torch.zeros(256, 256)
    for column in range(32):
        for row in range(32):
            down, across = round(legacy.uniform(-2, 2)), round(legacy.uniform(-2, 2))
            mask[8 * row + 4 + down, 8 * column + 4 + across] = legacy.uniform(0.5, 1.5)
    line = torch.exp(-((torch.arange(11.0) - 5) ** 2) / (2 * 1.5**2))
    kernel = (line[:, None] * line / line.sum() ** 2)[None, None]
    generator = torch.Generator().manual_seed(0)
    stimulation = torch.rand(2, 1024, generator=generator).requires_grad_()
    placed = functional.interpolate(stimulation.view(2, 1, 32, 32), scale_factor=8) * mask
    literal = 10 * functional.conv2d(placed, kernel, padding=5)
    ours = phosight.GaussianSimulator(phosight.open_map("paper"))(stimulation)
    assert (ours - literal).abs().max() < 1e-3
    weights = torch.rand(ours.shape, generator=generator)
    gradients = [torch.autograd.grad((picture * weights).sum(), stimulation)[0] for picture in (ours, literal)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=0)


@given(st.floats(0, 1), st.floats(0, 1))
def test_a_tiny_phosphene_keeps_its_light_wherever_it_falls(x, y):
    simulator = phosight.GaussianSimulator(phosight.PhospheneMap([x], [y], 0.05), 16, (-8, 8, -8, 8))
    assert float(simulator(torch.ones(1, 1)).sum()) == pytest.approx(2 * np.pi * 0.05**2, rel=1e-3)


@pytest.mark.parametrize("sampling", ["point", "area"])
def test_the_quick_backward_pass_for_changing_sizes(sampling):
    patient = phosight.PhospheneMap([0.3, 2.1], [-1, 0.7], 1)
    renderer = Renderer(patient, patient.view(FIELD), (9, 14), sampling, torch.float64)
    for sigma in ([[0.6, 0.9]], [[0.6, 0.9], [0.8, 0.4]]):
        inputs = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in ([[0.5, 1], [2, 0.1]], sigma)]
        assert torch.autograd.gradcheck(renderer, inputs, atol=1e-6, fast_mode=True)
