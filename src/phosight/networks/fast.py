"""The default networks. They fold 4x4 pixels into channels and work on that coarse grid, to save time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phosight.implant.field import Shape
from phosight.networks.diffusion import PATTERNS
from phosight.networks.sampling import LocalMean, Sites
from phosight.simulation import tissue

_FOLD = 4
_HIDDEN = 32
_LOGIT_GAIN, _STRENGTH_GAIN = 4, 2
_ATTRIBUTES = 6
_STATE_SCALE = 1 / tissue.HALF_BRIGHT, 1 / 30


class _Residual(nn.Sequential):
    def __init__(self, channels: int, second_kernel: int = 1) -> None:
        first, second = (nn.Conv2d(channels, channels, side, padding=side // 2) for side in (3, second_kernel))
        super().__init__(first, nn.ReLU(inplace=True), second)

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class _HalfSize(nn.Sequential):
    """Adds what some blocks find at half the resolution."""

    def __init__(self, channels: int, inner: int, scales: int, second_kernel: int = 1) -> None:
        coarser = [_HalfSize(inner, inner, scales - 1, 3)] if scales > 1 else []
        blocks = [_Residual(inner, second_kernel), *coarser, _Residual(inner)]
        super().__init__(nn.Conv2d(channels, inner, 2, 2), *blocks, nn.ConvTranspose2d(inner, channels, 2, 2))

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def _trunk(inputs: int, channels: int, scales: int) -> nn.Sequential:
    coarse = _HalfSize(channels, channels * 3 // 16 * 8, scales)
    return nn.Sequential(nn.Conv2d(inputs, channels, 1), _Residual(channels), coarse, _Residual(channels))


def _padded(shape: Shape, scales: int) -> Shape:
    multiple = _FOLD * 2**scales
    return shape[0] + -shape[0] % multiple, shape[1] + -shape[1] % multiple


def _fold(pictures: Tensor, size: Shape, side: int) -> Tensor:
    """Pad to `size`, and move each square of `side` pixels into channels, channels last."""
    if pictures.shape[2:] != size:
        pictures = functional.pad(pictures, (0, size[1] - pictures.shape[3], 0, size[0] - pictures.shape[2]))
    squares = pictures.reshape(-1, size[0] // side, side, size[1] // side, side).transpose(2, 3)
    return squares.flatten(3).permute(0, 3, 1, 2)


class FastEncoder(nn.Module):
    """Image features, read at each phosphene and joined with its attributes, to each electrode's logit and feedback.

    If `graded`, also to the logit of its strength. No weight belongs to an electrode, so they serve any map.
    """

    background: Tensor
    cells: Tensor
    attributes: Tensor
    state_scale: Tensor

    def __init__(
        self, sites: Sites, thresholds: np.ndarray, width: int, scales: int, prior: float, slopes: bool, graded: bool
    ) -> None:
        super().__init__()
        self.size, self.prior, self.slopes, self.graded = _padded(sites.shape, scales), prior, slopes, graded
        self.trunk, self.local_mean = _trunk(_FOLD**2 * (1 + 2 * slopes), width, scales), LocalMean(sites)
        self.from_features, self.from_site = nn.Linear(width, _HIDDEN), nn.Linear(_ATTRIBUTES, _HIDDEN, bias=False)
        self.from_brightness = nn.Parameter(torch.empty(_HIDDEN).uniform_(-0.5, 0.5))
        self.from_state, self.output = nn.Linear(2, _HIDDEN, bias=False), nn.Linear(_HIDDEN, 1 + PATTERNS + graded)
        # Training starts from the upright code of the prior alone.
        for weight in (self.output.weight, self.output.bias, self.from_state.weight):
            nn.init.zeros_(weight)
        self.register_buffer("background", torch.zeros(()))
        cells = sites.pixel_index(_FOLD, self.size[1] // _FOLD)
        self.register_buffer("cells", torch.tensor(cells), persistent=False)
        self.register_buffer("attributes", torch.tensor(_attributes(sites, thresholds)).float(), persistent=False)
        self.register_buffer("state_scale", torch.tensor(_STATE_SCALE), persistent=False)

    def forward(self, images: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor | None]:
        planes = [2.5 * (images - self.background), *(_slopes(images) if self.slopes else ())]
        features = self.trunk(torch.cat([_fold(plane, self.size, _FOLD) for plane in planes], 1))
        features = features.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, self.cells)
        brightness = 2 * self.local_mean(images) - 1
        hidden = self.from_features(features) + self.from_site(self.attributes)
        hidden = hidden + brightness[..., None] * self.from_brightness
        if state is not None:
            hidden = hidden + self.from_state(state.transpose(1, 2) * self.state_scale)
        outputs = self.output(hidden.relu()).float().transpose(1, 2)
        logits = _LOGIT_GAIN * outputs[:, 0] + self.prior * brightness
        return logits, outputs[:, 1 : 1 + PATTERNS], _STRENGTH_GAIN * outputs[:, -1] if self.graded else None


def _slopes(images: Tensor) -> list[Tensor]:
    """The step to each pixel's lower and right neighbour, on a log scale, so that faint edges and texture count."""
    padded = functional.pad(images, (0, 1, 0, 1), mode="replicate")
    return [0.7 * ((near - images).abs() + 0.01).log() + 2.1 for near in (padded[..., 1:, :-1], padded[..., :-1, 1:])]


def _attributes(sites: Sites, thresholds: np.ndarray) -> np.ndarray:
    """Each phosphene's place in its cell, and its gain, size, spacing and threshold against the map's usual ones."""
    logs = np.log(np.stack([sites.map.gain + 1e-6, sites.map.sigma, sites.cell]))
    relative = (logs - np.median(logs[:, sites.usable], axis=1, keepdims=True)) * np.array([[2], [1], [1]])
    threshold = (thresholds - np.median(thresholds)) / tissue.THRESHOLD_SD
    return np.vstack([sites.position % _FOLD - _FOLD / 2, relative, threshold]).T.clip(-3, 3)


class FastDecoder(nn.Module):
    """A percept to the logits of an image of `shape`.

    If it `knows_map`, it is also shown the percept of every electrode at once, so it can tell off from absent.
    """

    everything_on: Tensor
    input_gain: Tensor
    output_gain: Tensor

    def __init__(self, shape: Shape, width: int, scales: int, knows_map: bool) -> None:
        super().__init__()
        self.shape, self.size = shape, _padded(shape, scales)
        self.trunk, self.output = _trunk((2 * _FOLD) ** 2, width, scales), nn.Conv2d(width, _FOLD**2, 3, padding=1)
        self.from_map = nn.Conv2d((2 * _FOLD) ** 2, width, 1, bias=False) if knows_map else None
        self.register_buffer("everything_on", torch.zeros(1, 1, 2 * shape[0], 2 * shape[1]), persistent=False)
        self.register_buffer("input_gain", torch.ones(()))
        self.register_buffer("output_gain", torch.ones(()))

    @torch.no_grad()
    def calibrate(self, start_at: Tensor, two_toned: bool) -> None:
        """Scale to this patient's percepts, and start from a blank picture of the given grey."""
        self.input_gain.copy_(1 / self.everything_on.square().mean().sqrt().clamp(min=1e-6))
        self.output_gain.fill_(3 if two_toned else 1)
        assert self.output.bias is not None
        self.output.bias.copy_(start_at.logit(1e-3) / self.output_gain)

    def forward(self, percepts: Tensor) -> Tensor:
        stem, *blocks = self.trunk
        features = self._read(percepts, stem)
        if self.from_map is not None:
            features = features + self._read(self.everything_on, self.from_map)
        for block in blocks:
            features = block(features)
        logits = functional.pixel_shuffle(self.output(features).float() * self.output_gain, _FOLD)
        return logits if self.size == self.shape else logits[:, :, : self.shape[0], : self.shape[1]]

    def _read(self, percepts: Tensor, layer: Any) -> Tensor:
        # Scaling the weights is far cheaper than scaling the percepts.
        folded = _fold(percepts, (2 * self.size[0], 2 * self.size[1]), 2 * _FOLD)
        return functional.conv2d(folded, layer.weight * self.input_gain, layer.bias)
