"""Finds the chosen things in a camera picture, and shows them white on black."""

import zlib
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from phosight.data.sets import Batch, ImageSet
from phosight.implant.field import Shape
from phosight.networks.head import Head
from phosight.networks.layers import conv_layer
from phosight.networks.pretrained import standardise
from phosight.networks.resnet import ResNet

NO_BACKBONE, DOWNLOADED = "none", "resnet18"
_WIDTH = 48
_DROPOUT = 0.15
_ENLARGEMENT = 1.75
"""ResNet-18 learned from pictures of 224 pixels, and misses small things in ours of 128."""
_STEEPNESS = 30


class Segmenter(Head):
    """A feature pyramid (Lin et al., 2017) over a frozen ResNet-18, or over a small network that learns with it."""

    recipe: ClassVar = {"batch": 8, "lr": 1.2e-2}
    targets: Callable[[Batch], Tensor]
    loaded: Tensor
    """A mark of the backbone that has been loaded, so that a resumed run needs neither the file nor the hub."""

    def __init__(self, shape: Shape, backbone: str) -> None:
        """`backbone` is one of the two names or a file."""
        super().__init__()
        self.shape, self.backbone = shape, backbone
        self.features = _SmallNetwork() if backbone == NO_BACKBONE else ResNet()
        enlargement = 1 if backbone == NO_BACKBONE else _ENLARGEMENT
        # Each scale must be exactly half of the one before, or their cells would not line up.
        self.inner_shape = [32 * max(round(enlargement * side / 32), 2) for side in shape]
        self.pyramid = _Pyramid(self.features.widths, 0 if backbone == NO_BACKBONE else _DROPOUT)
        self.register_buffer("loaded", torch.tensor(0))

    def forward(self, images: Tensor) -> Tensor:
        # Placement learns from true masks, which have no greys.
        return (_STEEPNESS * self._logits(images)).sigmoid()

    def lessons(self, data: ImageSet, targets: Callable[[Batch], Tensor]) -> ImageSet:
        self.targets, mark = targets, zlib.crc32(self.backbone.encode())
        if isinstance(self.features, ResNet) and self.loaded != mark:
            self.features.load_pretrained(None if self.backbone == DOWNLOADED else self.backbone)
            self.loaded.fill_(mark)
        return data

    def loss(self, batch: Batch) -> Tensor:
        """Cross-entropy alone would leave rare things dark, so the batch's soft IoU counts too."""
        logits, masks = self._logits(batch.images), self.targets(batch)
        chances = logits.sigmoid()
        both = (chances * masks).sum()
        overlap = (both + 1) / (chances.sum() + masks.sum() - both + 1)
        return functional.binary_cross_entropy_with_logits(logits, masks) + 1 - overlap

    def _logits(self, images: Tensor) -> Tensor:
        features = self.features(functional.interpolate(images, self.inner_shape, mode="bilinear"))
        return functional.interpolate(self.pyramid(features).float(), self.shape, mode="bilinear")


class _SmallNetwork(nn.Module):
    """Grey images to features at 1/4 to 1/32 of their size."""

    widths = 32, 48, 64, 96

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_layer(1, 16, 5, 2, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_layer(inputs, outputs, 3, 2), conv_layer(outputs, outputs))
            for inputs, outputs in pairwise([16, *self.widths])
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem(standardise(images))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class _Pyramid(nn.Module):
    """Features, finest first, to logits at twice the finest's size. Each scale refines what the coarser ones found."""

    def __init__(self, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.inlets = nn.ModuleList(
            nn.Sequential(nn.Dropout2d(dropout), conv_layer(each, _WIDTH, 1, pad=0)) for each in widths
        )
        self.mixers = nn.ModuleList(conv_layer(_WIDTH, _WIDTH) for _ in widths)
        self.from_place = nn.Conv2d(2, _WIDTH, 1)
        self.output = nn.Sequential(nn.Conv2d(_WIDTH, 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, features: list[Tensor]) -> Tensor:
        found = self.from_place(_places(features[-1]))
        for scale in reversed(range(len(features))):
            found = functional.interpolate(found, features[scale].shape[2:])
            found = self.mixers[scale](self.inlets[scale](features[scale]) + found)
        return self.output(found)


def _places(features: Tensor) -> Tensor:
    """Each cell's row and column, from -1 to 1: a road lies low in the picture, and a held object in its middle."""
    axes = (torch.linspace(-1, 1, side, device=features.device) for side in features.shape[2:])
    return torch.stack(torch.meshgrid(*axes, indexing="ij"))[None]
