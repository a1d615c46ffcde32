"""The two halves of the axon map: the current at each point of the axons, and the maximum along each axon.

Their tables do not depend on the electrodes, so they are cached, and a simulator moves to another map at little cost.
"""

import math
import warnings
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common import bounds
from phosight.implant.field import Shape, VisualField
from phosight.simulators.bundles import Anatomy, paths

_REACH = math.sqrt(-2 * math.log(1e-3))
"""An axon is followed for this many λ, where its sensitivity has fallen to a thousandth."""
_NODES_PER_SIGMA = 5
"""Cubic interpolation of a Gaussian then errs by at most 2.3e-4 of its peak."""
_MOST_NODES = 1024**2
_FARTHEST = 6
"""Gaussians end here, since arithmetic on numbers that underflow is many times slower."""


class Plan(NamedTuple):
    """What the tables are made for. `lam` sets how far axons are followed, and `decay` how their sensitivity falls."""

    anatomy: Anatomy
    field: VisualField
    shape: Shape
    lam: float
    decay: float
    narrowest: float
    """The least sigma of any electrode's current, in µm."""


class Axons(nn.Module):
    """The axon of pixel p is the points from `first[p]` on, one for each entry above 0 in `sensitivity[p]`."""

    points: Tensor
    first: Tensor
    length: Tensor
    """(P, W): the path from each pixel to each point of its axon, in µm."""
    sensitivity: Tensor
    pair_rows: Tensor
    pair_points: Tensor
    pair_sensitivity: Tensor

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        _hold(self, _axon_tables(plan))

    def brightest(self, current: Tensor) -> Tensor:
        """Currents (B, K) that are not negative to brightness (B, P), without gradients."""
        if torch.compiler.is_exporting() or not current.is_cpu:
            brightest = current.index_select(1, self.first) * self.sensitivity[:, 0]
            for step in range(1, self.sensitivity.shape[1]):
                sensed = current.index_select(1, self.first + step) * self.sensitivity[:, step]
                brightest = torch.maximum(brightest, sensed)
            return brightest
        # The sparse product takes as long for one frame as for a dozen.
        if 0 < len(current) < 4:
            return torch.stack([self._sensed(frame).amax(1) for frame in current.contiguous()])
        pairs = _sparse(self.pair_rows, self.pair_points, self.pair_sensitivity, len(self.points))
        return torch.sparse.mm(pairs, current.T.contiguous(), "amax").T

    def winners(self, current: Tensor) -> Tensor:
        """(B, P): how many points along its axon each pixel is driven most strongly."""
        return torch.stack([self._sensed(frame).max(1).indices for frame in current.abs().contiguous()])

    def fading(self, steps: Tensor, decay: Tensor) -> Tensor:
        """The sensitivity (B, P, 1 or N) at those points, with a gradient to `decay` (B or 1, 1 or N)."""
        length, followed = (table.gather(1, steps.T).T[..., None] for table in (self.length, self.sensitivity))
        return gaussian(length / decay[:, None]) * (followed > 0)

    def along(self, current: Tensor) -> Tensor:
        """One frame's current (K,) along each axon, (P, W)."""
        return current.unfold(0, self.sensitivity.shape[1], 1).index_select(0, self.first)

    def _sensed(self, current: Tensor) -> Tensor:
        return self.along(current).mul_(self.sensitivity)


class CurrentGrid(nn.Module):
    """Gaussians are separable, so their sum on a regular grid is one matrix product. Axons read it by interpolation."""

    x: Tensor
    y: Tensor
    taps: Tensor
    weights: Tensor
    rows: Tensor

    def __init__(self, tables: dict[str, np.ndarray]) -> None:
        super().__init__()
        _hold(self, tables)

    @classmethod
    def of(cls, plan: Plan) -> CurrentGrid | None:
        """None if currents are so narrow that the grid would be too large."""
        tables = _grid_tables(plan)
        return cls(tables) if tables else None

    def forward(self, sites: Tensor, peak: Tensor, sigma: Tensor) -> Tensor:
        """The current (B, nodes) of electrodes at `sites` (N, 2), with `peak` (B, N) and `sigma` (B or 1, N or 1)."""
        rows = gaussian((self.y[:, None] - sites[:, 1]) / sigma[:, None])
        columns = gaussian((self.x - sites[:, :1]) / sigma[..., None])
        return ((rows * peak[:, None]) @ columns).flatten(1)

    def everywhere(self, nodes: Tensor) -> Tensor:
        """The current (B, K) at every point of the axons, without gradients."""
        if torch.compiler.is_exporting() or not nodes.is_cpu:
            taps = zip(self.taps.unbind(1), self.weights.unbind(1), strict=True)
            return sum((nodes.index_select(1, tap) * weight for tap, weight in taps), nodes.new_zeros(()))
        interpolation = _sparse(self.rows, self.taps.flatten(), self.weights.flatten(), nodes.shape[1])
        return torch.mv(interpolation, nodes[0])[None] if len(nodes) == 1 else (interpolation @ nodes.T.contiguous()).T

    def at(self, nodes: Tensor, points: Tensor) -> Tensor:
        """The current at some points (B, P)."""
        taps, weights = (nn.functional.embedding(points, table) for table in (self.taps, self.weights))
        return (nodes.gather(1, taps.flatten(1).long()).view_as(weights) * weights).sum(2)


def gaussian(sigmas: Tensor) -> Tensor:
    squared = sigmas * sigmas
    return (-0.5 * squared.clamp(max=_FARTHEST**2)).exp() * (squared < _FARTHEST**2)


def _hold(module: nn.Module, tables: dict[str, np.ndarray]) -> None:
    for name, table in tables.items():
        module.register_buffer(name, torch.from_numpy(table), persistent=False)


def _sparse(rows: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    # PyTorch warns that this format is in beta.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.sparse_csr_tensor(rows, columns, values, (len(rows) - 1, width), check_invariants=False)


@lru_cache(maxsize=2)
def _axon_tables(plan: Plan) -> dict[str, np.ndarray]:
    bounds.check(math.prod(plan.shape), bounds.AXON_PIXELS, "pixels of a retinal percept")
    points, along, first, end, gap = paths(plan.anatomy, plan.field, plan.shape)
    count = (np.minimum(np.searchsorted(along, along[first] + _REACH * plan.lam - gap), end) - first).clip(min=0)
    steps = np.arange(max(count.max(), 1))
    bounds.check(len(first) * len(steps), bounds.AXON_POINTS, "points on all axons; lower the resolution or lam")
    followed, index = steps < count[:, None], np.minimum(first[:, None] + steps, len(points) - 1)
    length = ((along[index] + (gap - along[first])[:, None]) * followed).astype(np.float32)
    sensitivity = np.exp(-0.5 * (length / np.float32(plan.decay)) ** 2).clip(min=1e-9) * followed
    # Only the points that some axon passes are kept. Spare ones let the last axon be as long as the longest.
    used = np.zeros(len(points), bool)
    used[first] = used[index[followed]] = True
    kept, first = np.pad(points[used], (0, len(steps)), "edge"), (used.cumsum() - 1)[first]
    return {
        "points": np.column_stack([kept.real, kept.imag]).astype(np.float32),
        "first": first,
        "length": length,
        "sensitivity": sensitivity,
        "pair_rows": np.concatenate([[0], count.cumsum()]).astype(np.int32),
        "pair_points": (first[:, None] + steps)[followed].astype(np.int32),
        "pair_sensitivity": sensitivity[followed],
    }


@lru_cache(maxsize=2)
def _grid_tables(plan: Plan) -> dict[str, np.ndarray]:
    points, spacing = _axon_tables(plan)["points"].astype(float), plan.narrowest / _NODES_PER_SIGMA
    corner = points.min(0) - 1.5 * spacing
    node, t = np.divmod((points - corner) / spacing, 1)
    columns, rows = node.max(0).astype(int) + 3
    if columns * rows > _MOST_NODES:
        return {}
    # Lagrange's weights for the node before the point's own, that one, and the two after it.
    cubic = np.stack([-t * (t - 1) * (t - 2), 3 * (t * t - 1) * (t - 2), -3 * t * (t + 1) * (t - 2), t**3 - t], 2) / 6
    near = node.astype(np.int32)[..., None] + np.arange(-1, 3, dtype=np.int32)
    return {
        "x": (corner[0] + spacing * np.arange(columns)).astype(np.float32),
        "y": (corner[1] + spacing * np.arange(rows)).astype(np.float32),
        "taps": (near[:, 1, :, None] * int(columns) + near[:, 0, None]).reshape(-1, 16),
        "weights": (cubic[:, 1, :, None] * cubic[:, 0, None]).reshape(-1, 16).astype(np.float32),
        "rows": 16 * np.arange(len(points) + 1, dtype=np.int32),
    }
