"""Reading pictures at the phosphenes' positions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from phosight.implant.field import Shape, VisualField
from phosight.implant.phosphene_map import PhospheneMap

_TAPS = 4
_WIDEST_LEVEL = 5


@dataclass(frozen=True)
class Sites:
    """A map laid over the input image."""

    map: PhospheneMap
    field: VisualField
    shape: Shape

    def __len__(self) -> int:
        return len(self.map)

    @cached_property
    def usable(self) -> np.ndarray:
        return self.map.usable(self.field)

    @cached_property
    def per_degree(self) -> float:
        return self.shape[1] / self.field.width

    @cached_property
    def spacing(self) -> float:
        """Degrees between phosphenes, were the usable ones spread evenly over the field."""
        return float(np.sqrt(self.field.width * self.field.height / self.usable.sum()))

    @cached_property
    def position(self) -> np.ndarray:
        """(2, N) in pixels from the top left corner, rows first, held within the picture."""
        share = np.stack([self.field.top - self.map.y, self.map.x - self.field.left])
        share = share / np.array([[self.field.height], [self.field.width]])
        return share.clip(0, 1 - 1e-9) * np.array(self.shape)[:, None]

    @cached_property
    def cell(self) -> np.ndarray:
        """The side, in pixels, of the patch of picture that each phosphene stands for."""
        return np.clip(self.map.neighbour_distance(4) * self.per_degree, 1, (_TAPS - 1) * 2**_WIDEST_LEVEL)

    def pixel_index(self, stride: int = 1, columns: int | None = None) -> np.ndarray:
        """Where each phosphene lies in a flattened picture that has been shrunk by `stride`."""
        row, column = (self.position // stride).astype(np.int64)
        return row * (columns or self.shape[1] // stride) + column


class LocalMean(nn.Module):
    """The mean of a picture over each phosphene's cell, (B, 1, H, W) to (B, N).

    Wide cells read a shrunken copy, so that every phosphene costs the same few taps.
    """

    index: Tensor
    weight: Tensor

    def __init__(self, sites: Sites) -> None:
        super().__init__()
        level = np.ceil(np.log2(sites.cell / (_TAPS - 1))).clip(0, _WIDEST_LEVEL).astype(np.int64)
        self.levels = sorted(set(level.tolist()))
        sides = np.stack([-(-np.array(sites.shape) // 2**each) for each in self.levels], 1)
        which = np.searchsorted(self.levels, level)
        start, side = (np.cumsum(sides.prod(0)) - sides.prod(0))[which], sides[:, which, None]
        low = ((sites.position - sites.cell / 2) / 2**level)[..., None]
        high, tap = low + (sites.cell / 2**level)[:, None], np.floor(low) + np.arange(_TAPS)
        overlap = (np.minimum(tap + 1, high) - np.maximum(tap, low)).clip(min=0) * ((tap >= 0) & (tap < side))
        overlap /= overlap.sum(-1, keepdims=True)
        row, column = tap.clip(0, side - 1).astype(np.int64)
        index = start[:, None, None] + (row * side[1])[:, :, None] + column[:, None]
        weight = (overlap[0][:, :, None] * overlap[1][:, None]).reshape(len(sites), -1).T
        self.register_buffer("index", torch.tensor(index.reshape(len(sites), -1).T.ravel()), persistent=False)
        self.register_buffer("weight", torch.tensor(weight, dtype=torch.float32).contiguous(), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        shrunken = [_shrunken(pictures, 2**level).flatten(1) for level in self.levels]
        taps = take_columns(torch.cat(shrunken, 1), self.index)
        return (taps.unflatten(1, self.weight.shape) * self.weight).sum(1)


def _shrunken(pictures: Tensor, side: int) -> Tensor:
    """The mean of each square of `side` pixels."""
    if side == 2 and not (pictures.shape[2] % 2 or pictures.shape[3] % 2 or torch.compiler.is_exporting()):
        # The usual case, in which PyTorch's pooling is five times slower.
        rows = pictures[..., ::2, :] + pictures[..., 1::2, :]
        return (rows[..., ::2] + rows[..., 1::2]) / 4
    return nn.functional.avg_pool2d(pictures, side, ceil_mode=True) if side > 1 else pictures


def take_columns(values: Tensor, index: Tensor) -> Tensor:
    """`values[..., index]`, in the form that is fastest in both PyTorch and ONNX Runtime."""
    return values.gather(-1, index.expand(*values.shape[:-1], -1))
