"""Gaussians along the rows and columns of their tiles, and their sum over each tile, with a quick backward pass.

Geometry is laid out as (axis, group, batch, slot, pixel).
"""

import math
from typing import Any

import torch
from torch import Tensor

# Far tails are held here, since arithmetic on numbers that underflow is many times slower.
_FARTHEST = 5.0


def distances(offset: Tensor, width: Tensor) -> Tensor:
    """Offsets in pixels, in the units in which a Gaussian of sigma `width` is exp(-d²)."""
    return (offset * (math.sqrt(0.5) / width)).clamp_(-_FARTHEST, _FARTHEST)


def profiles(distance: Tensor, width: Tensor, by_area: bool) -> Tensor:
    """The Gaussian at each distance or, `by_area`, its integral from each distance to the next."""
    if not by_area:
        return (distance * distance).neg_().exp_()
    return distance.erf().diff() * (math.sqrt(math.pi / 2) * width)


def sum_over_slots(both: Tensor, peak: Tensor) -> Tensor:
    """(group, batch, side, side), from both axes' profiles."""
    return both[0].transpose(2, 3) @ (both[1] * peak)


class RoundTiles(torch.autograd.Function):
    """The steps above, for round Gaussians that stay in place. Autograd would pass over every profile ten times."""

    @staticmethod
    def forward(context: Any, offset: Tensor, width: Tensor, peak: Tensor, by_area: bool) -> Tensor:
        distance = distances(offset, width)
        both = profiles(distance, width, by_area)
        context.by_area = by_area
        context.save_for_backward(distance, width, peak, both)
        return sum_over_slots(both, peak)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        distance, width, peak, both = context.saved_tensors
        gradient = gradient.contiguous()
        # How the loss changes with each profile, at a peak of 1.
        by_profile = torch.stack([both[1] @ gradient.transpose(2, 3).contiguous(), both[0] @ gradient])
        by_peak = (by_profile[0] * both[0]).sum(-1, keepdim=True)
        if not context.needs_input_grad[1]:
            return None, None, by_peak, None
        if context.by_area:
            edges = (distance * distance).neg_().exp_().mul_(distance).diff()
            by_width = by_peak / width - math.sqrt(2) * by_profile.mul_(edges).sum(-1, keepdim=True)
        else:
            by_width = by_profile.mul_(both).mul_(distance).mul_(distance).sum(-1, keepdim=True) * (2 / width)
        return None, by_width * peak, by_peak, None
