"""The default decoder's network."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from phosight.implant.field import Shape
from phosight.networks.trunk import FOLD, fold, padded_shape, trunk


class FastDecoder(nn.Module):
    """A percept to the logits of an image of `shape`.

    It is also shown the percept of every electrode at once, so it can tell off from absent.
    """

    everything_on: Tensor
    input_gain: Tensor
    output_gain: Tensor

    def __init__(self, shape: Shape, width: int, scales: int) -> None:
        super().__init__()
        self.shape, self.size = shape, padded_shape(shape, scales)
        self.trunk, self.output = trunk((2 * FOLD) ** 2, width, scales), nn.Conv2d(width, FOLD**2, 3, padding=1)
        self.from_map = nn.Conv2d((2 * FOLD) ** 2, width, 1, bias=False)
        self.register_buffer("everything_on", torch.zeros(1, 1, 2 * shape[0], 2 * shape[1]), persistent=False)
        self.register_buffer("input_gain", torch.ones(()))
        self.register_buffer("output_gain", torch.ones(()))

    @torch.no_grad()
    def show_map(self, everything_on: Tensor, rescale: bool) -> None:
        self.everything_on.copy_(everything_on)
        if rescale:
            self.input_gain.copy_(1 / everything_on.square().mean().sqrt().clamp(min=1e-6))

    @torch.no_grad()
    def start_from(self, grey: Tensor, two_toned: bool) -> None:
        """Give a blank picture of this grey until trained."""
        self.output_gain.fill_(3 if two_toned else 1)
        assert self.output.bias is not None
        self.output.bias.copy_(grey.logit(1e-3) / self.output_gain)

    def forward(self, percepts: Tensor) -> Tensor:
        stem, *blocks = self.trunk
        features = self._read(percepts, stem) + self._read(self.everything_on, self.from_map)
        for block in blocks:
            features = block(features)
        logits = functional.pixel_shuffle(self.output(features).float() * self.output_gain, FOLD)
        return logits if self.size == self.shape else logits[:, :, : self.shape[0], : self.shape[1]]

    def _read(self, percepts: Tensor, layer: Any) -> Tensor:
        # Scaling the weights is far cheaper than scaling the percepts.
        folded = fold(percepts, (2 * self.size[0], 2 * self.size[1]), 2 * FOLD)
        return functional.conv2d(folded, layer.weight * self.input_gain, layer.bias)
