"""From electrodes' currents to the brightness of each pixel, in a quick way and in a general one.

Both first find, without gradients, the point of each axon that wins the maximum, and then work out that point alone.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from phosight.common.errors import PhosightError
from phosight.simulators.axons import Axons, CurrentGrid, gaussian

_TERMS_AT_ONCE = 2**21


class Currents(NamedTuple):
    """Of each electrode, (B or 1, N or 1): the peak and width of its current, and the length of its streak."""

    peak: Tensor
    sigma: Tensor
    decay: Tensor
    as_planned: bool = True
    """Whether the tables were made for this `decay`, which all electrodes then share, and for this `sigma`."""

    @property
    def need_gradients(self) -> bool:
        return torch.is_grad_enabled() and any(each.requires_grad for each in (self.peak, self.sigma, self.decay))


def through_grid(axons: Axons, grid: CurrentGrid, sites: Tensor, currents: Currents) -> Tensor:
    """Brightness (B, P), at a cost that hardly depends on the number of electrodes."""
    nodes = grid(sites, currents.peak, currents.sigma)
    current = grid.everywhere(nodes.detach())
    if torch.compiler.is_exporting():
        return axons.brightest(current)
    if not currents.need_gradients and (nodes.is_meta or (currents.peak >= 0).all()):
        return axons.brightest(current)
    steps = axons.winners(current)
    return grid.at(nodes, axons.first + steps) * axons.fading(steps, currents.decay)[..., 0]


def pair_by_pair(axons: Axons, sites: Tensor, currents: Currents) -> Tensor:
    """Brightness (B, P) from every electrode at every point, for streaks that differ in length or are very narrow."""
    if torch.compiler.is_exporting():
        raise PhosightError("these phosphenes are too narrow to export: raise rho or pulse_width")
    frames = zip(*torch.broadcast_tensors(currents.peak, currents.sigma, currents.decay), strict=True)
    # Recomputing each frame on the way back keeps one table of pixels by electrodes in memory, not a batch of them.
    draw = partial(checkpoint, _at_winners, use_reentrant=False) if currents.need_gradients else _at_winners
    return torch.stack([draw(axons, sites, _winners(axons, sites, *frame), *frame) for frame in frames])


def _at_winners(axons: Axons, sites: Tensor, steps: Tensor, peak: Tensor, sigma: Tensor, decay: Tensor) -> Tensor:
    spread = _spread(axons.points[axons.first + steps], sites, sigma)
    return (spread * axons.fading(steps[None], decay[None])[0]) @ peak


@torch.no_grad()
def _winners(axons: Axons, sites: Tensor, peak: Tensor, sigma: Tensor, decay: Tensor) -> Tensor:
    sites, peak, sigma, decay = (values[peak != 0] for values in (sites, peak, sigma, decay))
    # Electrodes with one length of streak can be summed before the axons are followed.
    decays, which = decay.unique(return_inverse=True)
    summing = peak[:, None] * (which[:, None] == torch.arange(len(decays), device=peak.device))
    chunks = axons.points.split(_TERMS_AT_ONCE // max(len(sites), 1))
    currents = torch.cat([_spread(points, sites, sigma) @ summing for points in chunks])
    sensed = torch.zeros_like(axons.length)
    for current, length in zip(currents.T.contiguous(), decays, strict=True):
        sensed += axons.along(current) * gaussian(axons.length / length)
    return (sensed.abs() * (axons.sensitivity > 0)).argmax(1)


def _spread(points: Tensor, sites: Tensor, sigma: Tensor) -> Tensor:
    return gaussian(torch.hypot(points[:, :1] - sites[:, 0], points[:, 1:] - sites[:, 1]) / sigma)
