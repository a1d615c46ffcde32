"""Error diffusion on any map: electrodes decide in turn, and each hands its rounding error to later neighbours.

Rounding each electrode alone turns a mid-grey patch all on or all off. Passing the error on keeps the patch's light.
One electrode at a time would be too slow to train through, so electrodes that are not neighbours form a phase and
decide together, and the links between phases are worked out once for each map.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from torch import Tensor, nn

from phosight.encoders.sampling import Sites, take_columns

PATTERNS = 4
_FLOYD_STEINBERG = {(0, 1): 7, (1, -1): 3, (1, 0): 5, (1, 1): 1}
_NEIGHBOURS = 12
_LATTICE = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
_LATTICE_PULL = 1.0


class Diffusion(nn.Module):
    """Rounds (B, N) to whole levels. Electrodes of one phase decide together, phase after phase.

    The error that reaches an electrode has `PATTERNS` forms: plain, two that favour a direction, and one that favours
    near senders over far ones. Weighting them by the picture sends error along an edge instead of across it.
    """

    order: Tensor
    restore: Tensor
    senders: Tensor
    shares: Tensor

    def __init__(self, sites: Sites, phase: np.ndarray, affinity: csr_array, leak: float, patterns: int) -> None:
        super().__init__()
        order = np.argsort(phase, kind="stable")
        senders, plain = _incoming(affinity[order][:, order], phase[order], leak)
        forms = _forms(sites, order, senders, plain)[:patterns]
        # Each phase keeps only as many slots as its busiest electrode needs.
        self.sizes = np.unique(phase, return_counts=True)[1].tolist()
        parts = np.split(np.arange(len(sites)), np.cumsum(self.sizes)[:-1])
        self.slots = [int((plain[part] > 0).sum(1).max()) for part in parts]

        def packed(table: np.ndarray) -> np.ndarray:
            return np.concatenate(
                [table[part, :slots].T.ravel() for part, slots in zip(parts, self.slots, strict=True)]
            )

        shares = np.stack([packed(form) for form in forms]).astype(np.float32)
        values = {"order": order, "restore": np.argsort(order), "senders": packed(senders), "shares": shares}
        for name, value in values.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)

    @classmethod
    def interleaved(cls, sites: Sites, phases: int) -> Diffusion:
        """A few phases, each spread over the whole map: quick enough to train through and to export."""
        affinity, phase = _affinity(sites, _NEIGHBOURS, 0.8), np.full(len(sites), phases)
        # Where the map allows, phases follow a lattice, whose pattern the networks can learn.
        row, column = _lattice(sites)
        preferred = (_LATTICE[row % 4, column % 4] * phases) // _LATTICE.size
        for electrode in _raster_order(sites):
            near = slice(*affinity.indptr[electrode : electrode + 2])
            crowding = np.bincount(phase[affinity.indices[near]], affinity.data[near], phases + 1).astype(float)
            crowding[preferred[electrode]] -= _LATTICE_PULL
            phase[electrode] = crowding[:phases].argmin()
        return cls(sites, phase, affinity, leak=0.3, patterns=PATTERNS)

    @classmethod
    def raster(cls, sites: Sites) -> Diffusion:
        """Row by row from the top left, passing on the whole error: Floyd and Steinberg's dither, on a grid."""
        on_grid = _grid_affinity(sites)
        affinity, phase = _affinity(sites, 8, 0.9) if on_grid is None else on_grid, np.full(len(sites), -1)
        for electrode in _raster_order(sites):
            near = affinity.indices[slice(*affinity.indptr[electrode : electrode + 2])]
            phase[electrode] = phase[near].max(initial=-1) + 1
        return cls(sites, phase, affinity, leak=1e-9, patterns=1)

    def split(self, values: Tensor) -> tuple[Tensor, ...]:
        """(..., N) to one part for each phase."""
        return take_columns(values, self.order).split(self.sizes, -1)

    def forward(self, wanted: Tensor, decide: Callable[[Tensor], Tensor], feedback: Tensor | None = None) -> Tensor:
        """`decide` rounds each phase in turn. `feedback` (B, PATTERNS, N) weights the forms of error."""
        lengths = [size * slots for size, slots in zip(self.sizes, self.slots, strict=True)]
        senders, shares = self.senders.split(lengths), self.shares.split(lengths, 1)
        weights = None if feedback is None else self.split(feedback)
        decided, errors = [], wanted[:, :0]
        for phase, value in enumerate(self.split(wanted)):
            if self.slots[phase]:
                arriving = take_columns(errors, senders[phase])[:, None] * shares[phase]
                arriving = arriving.unflatten(2, (self.slots[phase], -1)).sum(2)
                value = value + (arriving[:, 0] if weights is None else (arriving * weights[phase]).sum(1))
            decided.append(decide(value))
            errors = torch.cat([errors, value - decided[-1]], 1)
        return take_columns(torch.cat(decided, 1), self.restore)


def _incoming(affinity: csr_array, phase: np.ndarray, leak: float) -> tuple[np.ndarray, np.ndarray]:
    """For each electrode, padded to one length: its earlier neighbours, and the share of their error that it gets.

    With `leak`, a sender keeps part of its error back, so that error cannot pile up on a lone receiver.
    """
    links = affinity.tocoo()
    earlier = phase[links.col] < phase[links.row]
    receiver, sender, weight = links.row[earlier], links.col[earlier], links.data[earlier]
    weight = weight / (np.bincount(sender, weight, len(phase)) + leak)[sender]
    incoming = csr_array((weight, (receiver, sender)), shape=affinity.shape)
    counts = np.diff(incoming.indptr)
    filled = np.arange(max(counts.max(), 1)) < counts[:, None]
    senders, shares = np.zeros(filled.shape, np.int64), np.zeros(filled.shape)
    senders[filled], shares[filled] = incoming.indices, incoming.data
    return senders, shares


def _forms(sites: Sites, order: np.ndarray, senders: np.ndarray, plain: np.ndarray) -> list[np.ndarray]:
    """The plain shares, and the same weighted by each sender's direction (twice) and nearness."""
    place = (sites.position[1] + 1j * sites.position[0])[order]
    offset = (place[senders] - place[:, None]) / sites.cell[order, None]
    # An edge runs both ways, so opposite directions count as one.
    turn = np.exp(2j * np.angle(offset))
    return [plain, plain * turn.real, plain * turn.imag, plain * 3 * (1.2 - np.abs(offset).clip(max=2.5))]


def _lattice(sites: Sites) -> np.ndarray:
    """Each phosphene's row and column in a square grid of about as many cells."""
    rows = max(round(np.sqrt(sites.map.inside(sites.field).sum() * sites.shape[0] / sites.shape[1])), 1)
    return (sites.position * rows // sites.shape[0]).astype(np.int64)


def _raster_order(sites: Sites) -> list[int]:
    return np.lexsort((sites.position[1], _lattice(sites)[0])).tolist()


def _affinity(sites: Sites, neighbours: int, spread: float) -> csr_array:
    """Symmetric weights between usable neighbours, falling off over `spread` cells."""
    usable = np.flatnonzero(sites.usable)
    points = sites.position.T[usable]
    distance, nearest = KDTree(points).query(points, k=range(1, min(neighbours + 1, len(points)) + 1))
    weight = np.exp(-0.5 * (distance / (spread * sites.cell[usable, None])) ** 2) + 1e-6
    pairs = np.repeat(usable, nearest.shape[1]), usable[nearest.ravel()]
    links = csr_array((weight.ravel(), pairs), shape=(len(sites), len(sites)))
    return links.maximum(links.T).tocsr()


def _grid_affinity(sites: Sites) -> csr_array | None:
    """Floyd and Steinberg's weights, if no two phosphenes share a cell of the lattice."""
    usable = np.flatnonzero(sites.usable)
    row, column = _lattice(sites)[:, usable]
    occupant = np.full((row.max() + 2, column.max() + 2), -1)
    occupant[row, column] = usable
    if (occupant >= 0).sum() < len(usable):
        return None
    receivers = np.stack([occupant[row + down, column + right] for down, right in _FLOYD_STEINBERG])
    form, sender = np.nonzero(receivers >= 0)
    weight = np.array([*_FLOYD_STEINBERG.values()], dtype=float)[form]
    links = csr_array((weight, (receivers[form, sender], usable[sender])), shape=(len(sites), len(sites)))
    return (links + links.T).tocsr()
