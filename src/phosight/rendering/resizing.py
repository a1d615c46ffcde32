"""Changes of size as two matrix products, which have gradients on every device and in every precision."""

import functools
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Method = Literal["area", "bilinear"]


@functools.lru_cache(maxsize=64)
def resizing_matrix(source: int, size: int, method: Method) -> Tensor:
    """(size, source), on the CPU."""
    with torch.autocast("cpu", enabled=False):
        identity = torch.eye(source, device="cpu")[None, None]
        return functional.interpolate(identity, (size, source), mode=method, antialias=method == "bilinear")[0, 0]


def resize(pictures: Tensor, shape: Sequence[int], method: Method = "area") -> Tensor:
    """(B, C, H, W) at another height and width."""
    if tuple(pictures.shape[2:]) == tuple(shape):
        return pictures
    rows, columns = (
        resizing_matrix(*sides, method).to(pictures) for sides in zip(pictures.shape[2:], shape, strict=True)
    )
    return rows @ (pictures @ columns.T)
