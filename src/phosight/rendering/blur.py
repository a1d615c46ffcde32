"""The percept as someone would see it who cannot resolve single phosphenes, and how like the target that is."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from phosight.implant.field import Shape, VisualField
from phosight.rendering.resizing import resizing_matrix


class Blur(nn.Module):
    """A Gaussian blur of `sigma` degrees, followed by a change of size."""

    rows: Tensor
    columns: Tensor

    def __init__(self, sigma: float, field: VisualField, source: Sequence[int], size: Shape) -> None:
        super().__init__()
        self.register_buffer("rows", _matrix(sigma / field.height, source[0], size[0]), persistent=False)
        self.register_buffer("columns", _matrix(sigma / field.width, source[1], size[1]).T, persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.rows @ (pictures @ self.columns)


def _matrix(share_of_side: float, source: int, size: int) -> Tensor:
    from scipy.ndimage import gaussian_filter1d

    shrink = resizing_matrix(source, size, "area").numpy()
    return torch.from_numpy(np.ascontiguousarray(gaussian_filter1d(shrink, min(share_of_side, 1) * source, axis=1)))


def correlation(first: Tensor, second: Tensor) -> Tensor:
    """Pearson's r for each pair of pictures; 0 where one is blank."""
    first, second = (picture.flatten(1) - picture.mean((1, 2, 3))[:, None] for picture in (first, second))
    return (first * second).mean(1) / (first.square().mean(1) * second.square().mean(1) + 1e-14).sqrt()
