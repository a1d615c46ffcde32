"""Error diffusion on any map: electrodes decide in turn, and each hands its rounding error to later neighbours."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from torch import Tensor, nn

from phosight.networks.sampling import Sites, take_columns

_SHARPNESS = 14.0
_NEIGHBOURS = 12


class Diffusion(nn.Module):
    """Rounds (B, N) to whole levels. Electrodes of one phase decide together, phase after phase."""

    order: Tensor
    restore: Tensor
    senders: Tensor
    shares: Tensor

    def __init__(self, sites: Sites, phase: np.ndarray, affinity: csr_array, leak: float) -> None:
        super().__init__()
        order = np.argsort(phase, kind="stable")
        links = affinity[order][:, order].tocoo()
        earlier = phase[order][links.col] < phase[order][links.row]
        receiver, sender, weight = links.row[earlier], links.col[earlier], links.data[earlier]
        weight = weight / (np.bincount(sender, weight, len(sites)) + leak)[sender]
        incoming = csr_array((weight, (receiver, sender)), shape=affinity.shape)
        counts = np.diff(incoming.indptr)
        filled = np.arange(max(counts.max(), 1)) < counts[:, None]
        senders, shares = np.zeros(filled.shape, np.int64), np.zeros(filled.shape, np.float32)
        senders[filled], shares[filled] = incoming.indices, incoming.data
        # Each phase keeps only as many slots as its busiest electrode needs.
        self.sizes = np.unique(phase, return_counts=True)[1].tolist()
        parts = np.split(np.arange(len(sites)), np.cumsum(self.sizes)[:-1])
        self.slots = [int(counts[part].max()) for part in parts]

        def packed(table: np.ndarray) -> np.ndarray:
            return np.concatenate([table[part, :slots].T.ravel() for part, slots in zip(parts, self.slots, strict=True)])

        values = {"order": order, "restore": np.argsort(order), "senders": packed(senders), "shares": packed(shares)}
        for name, value in values.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)

    @classmethod
    def interleaved(cls, sites: Sites, phases: int = 8) -> "Diffusion":
        """A few phases, each spread over the whole map: quick enough to train through and to export."""
        affinity, phase = _affinity(sites, _NEIGHBOURS, 0.8), np.full(len(sites), phases)
        for electrode in _raster_order(sites):
            near = slice(*affinity.indptr[electrode : electrode + 2])
            crowding = np.bincount(phase[affinity.indices[near]], affinity.data[near], phases + 1)
            phase[electrode] = crowding[:phases].argmin()
        return cls(sites, phase, affinity, leak=0.3)

    @classmethod
    def raster(cls, sites: Sites) -> "Diffusion":
        """Floyd and Steinberg's order, row by row from the top left, passing on the whole error."""
        affinity, phase = _affinity(sites, 8, 0.7), np.full(len(sites), -1)
        for electrode in _raster_order(sites):
            near = affinity.indices[slice(*affinity.indptr[electrode : electrode + 2])]
            phase[electrode] = phase[near].max(initial=-1) + 1
        return cls(sites, phase, affinity, leak=1e-9)

    def forward(self, wanted: Tensor, top: int, feedback: Tensor | float = 1.0, temperature: float = 0) -> Tensor:
        """Levels from 0 to `top`. Above temperature 0, each decision is a noisy, differentiable sample."""
        lengths = [size * slots for size, slots in zip(self.sizes, self.slots, strict=True)]
        values = take_columns(wanted, self.order).split(self.sizes, 1)
        decided, errors = [], wanted[:, :0]
        for value, senders, shares, slots in zip(
            values, self.senders.split(lengths), (self.shares * feedback).split(lengths), self.slots, strict=True
        ):
            if slots:
                value = value + (take_columns(errors, senders) * shares).unflatten(1, (slots, -1)).sum(1)
            decided.append(_relaxed_round(value, top, temperature) if temperature else value.round().clamp(0, top))
            errors = torch.cat([errors, value - decided[-1]], 1)
        return take_columns(torch.cat(decided, 1), self.restore)


def _relaxed_round(value: Tensor, top: int, temperature: float) -> Tensor:
    """A binary concrete sample between the two nearest levels."""
    lower = value.detach().floor().clamp(0, top - 1)
    noise = torch.rand_like(value).logit(1e-6)
    return lower + torch.sigmoid((_SHARPNESS * (value - lower - 0.5) + noise) / temperature)


def _raster_order(sites: Sites) -> list[int]:
    rows = max(round(np.sqrt(sites.usable.sum() * sites.shape[0] / sites.shape[1])), 1)
    return np.lexsort((sites.position[1], sites.position[0] * rows // sites.shape[0])).tolist()


def _affinity(sites: Sites, neighbours: int, spread: float) -> csr_array:
    """Symmetric weights between usable neighbours, falling off over `spread` cells."""
    usable = np.flatnonzero(sites.usable)
    points = sites.position.T[usable]
    distance, nearest = KDTree(points).query(points, k=range(1, min(neighbours + 1, len(points)) + 1))
    weight = np.exp(-0.5 * (distance / (spread * sites.cell[usable, None])) ** 2) + 1e-6
    pairs = np.repeat(usable, nearest.shape[1]), usable[nearest.ravel()]
    links = csr_array((weight.ravel(), pairs), shape=(len(sites), len(sites)))
    return links.maximum(links.T).tocsr()
