"""Feature similarity (Zhang et al., 2011) of grey images, on Kovesi's phase congruency."""

import functools
import math

import torch
from torch import Tensor, fft, nn

_SCALES, _ORIENTATIONS = 4, 4
_SHORTEST_WAVELENGTH, _BANDWIDTH, _NOISE_SIGMAS = 6, 0.55, 2
_CONGRUENCY_CONSTANT, _GRADIENT_CONSTANT = 0.85, 160
_TINY = 1e-7


def fsim(first: Tensor, second: Tensor) -> Tensor:
    """One score in [0, 1] for each pair of images (B, 1, H, W) in [0, 1]."""
    shrink = max(1, round(min(first.shape[2:]) / 256))
    pair = [nn.functional.avg_pool2d(255 * images, shrink) for images in (first, second)]
    congruency = [torch.stack([_phase_congruency(image[0]) for image in images]) for images in pair]
    gradient = [_gradient_size(images) for images in pair]
    similarity = _similarity(congruency, _CONGRUENCY_CONSTANT) * _similarity(gradient, _GRADIENT_CONSTANT)
    weight = torch.maximum(*congruency) + _TINY
    return (similarity * weight).sum((1, 2)) / weight.sum((1, 2))


def _similarity(maps: list[Tensor], constant: float) -> Tensor:
    return (2 * maps[0] * maps[1] + constant) / (maps[0] ** 2 + maps[1] ** 2 + constant)


def _gradient_size(images: Tensor) -> Tensor:
    scharr = torch.tensor([[3.0, 0, -3], [10, 0, -10], [3, 0, -3]]) / 16
    return torch.hypot(*nn.functional.conv2d(images, torch.stack([scharr, scharr.T])[:, None], padding=1).unbind(1))


@functools.lru_cache(maxsize=4)
def _filter_bank(height: int, width: int) -> tuple[Tensor, Tensor]:
    """Log-Gabor filters (orientation, scale, H, W), and what turns a median power into each one's noise level."""
    down, across = (fft.fftfreq(side) * side / max(side - side % 2, 1) for side in (height, width))
    radius, angle = torch.hypot(down[:, None], across), torch.atan2(-across[None], down[:, None])
    wavelength = _SHORTEST_WAVELENGTH * 2.0 ** torch.arange(_SCALES).view(-1, 1, 1)
    radial = torch.exp(-((radius * wavelength).log() ** 2) / (2 * math.log(_BANDWIDTH) ** 2))
    turn = angle - torch.arange(_ORIENTATIONS).view(-1, 1, 1, 1) * math.pi / _ORIENTATIONS
    angular = torch.exp(-(torch.atan2(turn.sin(), turn.cos()) ** 2) / (2 * (math.pi / _ORIENTATIONS / 1.2) ** 2))
    filters = radial * angular / (1 + (radius / 0.45) ** 30)
    summed_power = fft.ifft2(filters).real.sum(1).square().sum((1, 2)) * height * width
    return filters, summed_power / filters[:, 0].square().sum((1, 2)) / math.log(2)


def _phase_congruency(image: Tensor) -> Tensor:
    filters, noise_gain = _filter_bank(*image.shape)
    response = fft.ifft2(fft.fft2(image) * filters)
    even, odd = response.real.contiguous(), response.imag.contiguous()
    power, mean_even, mean_odd = even * even + odd * odd, even.sum(1, keepdim=True), odd.sum(1, keepdim=True)
    agreement = even * mean_even + odd * mean_odd - (even * mean_odd - odd * mean_even).abs()
    energy = agreement.sum(1) / ((mean_even**2 + mean_odd**2).sqrt()[:, 0] + _TINY)
    rayleigh = (power[:, 0].flatten(1).median(1).values * noise_gain).sqrt()
    floor = rayleigh * (math.sqrt(math.pi / 2) + _NOISE_SIGMAS * math.sqrt(2 - math.pi / 2)) / 1.7
    return (energy - floor.view(-1, 1, 1)).relu().sum(0) / (power.sqrt().sum((0, 1)) + _TINY)
