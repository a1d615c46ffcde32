"""The light that each electrode gives, as the eye sees it. It is measured by calling the simulator, whichever it is."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from phosight.common.devices import full_precision
from phosight.encoders.patient import Patient
from phosight.rendering.blur import Blur

_FAINT = 0.01
"""Light under this share of a phosphene's peak is left out."""
_SAMPLED, _REACH_MARGIN = 24, 1.2
_PIXELS_PER_SPACING, _SMALLEST_SIDE = 2, 24
_MOST_ENTRIES = 4_000_000
_PIXELS_AT_ONCE = 2_000_000
_PROBED_LEVELS, _PROBED_ELECTRODES = 16, 3
_ADDS_WITHIN = 0.1


class Footprints:
    """Views are flat arrays: a percept under a blur of `blur` mean spacings, on a coarse grid of `shape`.

    `matrix` (N, pixels) holds each electrode's view at the top level, and `share[level]` the part of that light that a
    level gives. Electrodes that lie far apart are measured together, so large maps need few calls.
    """

    def __init__(self, patient: Patient, blur: float) -> None:
        sites = patient.sites
        self._simulator, self._step, self._top = patient.simulator, patient.step_size, patient.top
        self.lowest_level = _lowest_visible_level(patient)
        self.able = sites.usable & (self.lowest_level <= patient.top)
        self._centres = (sites.position.T / sites.shape * self._simulator.shape).astype(int)
        reach, lit_share = self._extent(patient)
        # Wide phosphenes hold no fine detail, so a coarser grid bounds the memory at no cost.
        side = _PIXELS_PER_SPACING * max(sites.field.width, sites.field.height) / sites.spacing
        side = min(side, np.sqrt(_MOST_ENTRIES / (lit_share * self.able.sum() + 1e-9)), max(sites.shape))
        self.shape = sites.field.shape(max(round(side), _SMALLEST_SIDE))
        self._eye = Blur(blur * sites.spacing, sites.field, self._simulator.shape, self.shape)
        self.matrix = self._measure(reach)
        self.by_pixel = self.matrix.T.tocsr()
        self.levels, self.share = self._response()
        self.all_on = self.simulated(self.able * self._top)
        excess = np.linalg.norm(self.added(self.able * self._top) - self.all_on)
        self.adds_up = bool(excess <= _ADDS_WITHIN * np.linalg.norm(self.all_on))

    def added(self, levels: np.ndarray) -> np.ndarray:
        """The view of some levels (N,), if phosphenes add up."""
        return self.by_pixel @ self.share[levels]

    def simulated(self, levels: np.ndarray) -> np.ndarray:
        """Their view through the simulator itself."""
        # NumPy's product would wake threads of its own, which then spin on the cores that PyTorch's need.
        with full_precision(torch.device("cpu")):
            return self._eye(torch.from_numpy(self._percepts(levels[None])[0]).float()).numpy().ravel()

    @torch.no_grad()
    def _percepts(self, levels: np.ndarray) -> np.ndarray:
        stimulation = torch.tensor(levels * self._step, dtype=torch.float32, device=self._simulator.device)
        with full_precision(stimulation.device):
            return self._simulator(stimulation)[:, 0].numpy(force=True)

    def _lit_in_turn(self, groups: list[np.ndarray]) -> Iterator[np.ndarray]:
        """The percept of each group at the top level, less whatever the simulator shows without stimulation."""
        background = self._percepts(np.zeros((1, len(self.able))))
        at_once = max(min(_PIXELS_AT_ONCE // background.size, _PIXELS_AT_ONCE // (64 * len(self.able))), 1)
        for start in range(0, len(groups), at_once):
            batch = groups[start : start + at_once]
            levels = np.zeros((len(batch), len(self.able)))
            for row, group in zip(levels, batch, strict=True):
                row[group] = self._top
            yield from self._percepts(levels) - background

    def _extent(self, patient: Patient) -> tuple[np.ndarray, float]:
        """From a sample: how many pixels each phosphene may reach, and the share of the field that one fills."""
        phosphenes, able = patient.sites.map, np.flatnonzero(self.able)
        size = np.maximum(
            phosphenes.sigma * phosphenes.elongation * self._simulator.shape[1] / patient.sites.field.width, 0.5
        )
        by_size = able[np.argsort(size[able] + patient.limiter.tie_break.numpy(force=True)[able])]
        sample = by_size[np.unique(np.linspace(0, len(able) - 1, _SAMPLED).astype(int))]
        sizes_reached, lit_shares = [0.0], []
        for electrode, percept in zip(sample, self._lit_in_turn(list(sample[:, None])), strict=True):
            lit = _is_lit(percept)
            sizes_reached.append(np.abs(np.argwhere(lit) - self._centres[electrode]).max(initial=0) / size[electrode])
            lit_shares.append(lit.mean())
        return np.ceil(_REACH_MARGIN * max(sizes_reached) * size).astype(int), float(np.mean(lit_shares))

    def _measure(self, reach: np.ndarray) -> sparse.csr_array:
        pixels, light = [np.zeros(0, np.int32)] * len(reach), [np.zeros(0, np.float32)] * len(reach)
        down, across = self._eye.rows.numpy(), self._eye.columns.numpy()
        groups = _groups_apart(np.flatnonzero(self.able), self._centres, reach)
        first, last = (self._centres - reach[:, None]).clip(min=0), self._centres + reach[:, None] + 1
        for group, percept in zip(groups, self._lit_in_turn(groups), strict=True):
            for electrode in group:
                rows, columns = map(slice, first[electrode], last[electrode], strict=True)
                view = (down[:, rows] @ percept[rows, columns] @ across[columns]).ravel()
                pixels[electrode] = np.flatnonzero(_is_lit(view)).astype(np.int32)
                light[electrode] = view[pixels[electrode]]
        starts = np.cumsum([0, *map(len, pixels)], dtype=np.int32)
        return sparse.csr_array(
            (np.concatenate(light), np.concatenate(pixels), starts), (len(reach), np.prod(self.shape))
        )

    def _response(self) -> tuple[np.ndarray, np.ndarray]:
        """The levels that add light to those below them, 0 first, and the share of the light for every level."""
        probed = np.unique(np.linspace(0, self._top, _PROBED_LEVELS + 1).round().astype(int))
        # Those with the lowest thresholds show the most levels.
        light = self.matrix.sum(1)
        electrodes = np.lexsort((-light, self.lowest_level, light <= 0))[:_PROBED_ELECTRODES]
        totals = np.zeros(len(probed))
        for electrode in electrodes:
            totals += self._percepts(np.outer(probed, np.arange(len(light)) == electrode)).sum((1, 2))
        shares = (totals - totals[0]) / ((totals[-1] - totals[0]) or 1)
        share = np.interp(np.arange(self._top + 1), probed, shares).astype(np.float32)
        return np.flatnonzero(share > np.maximum.accumulate(np.insert(share[:-1], 0, -1))), share


def _lowest_visible_level(patient: Patient) -> np.ndarray:
    least = patient.simulator.least_visible()
    seen_from = 1 if least is None else least[0].numpy(force=True) // patient.step_size + 1
    lowest = np.maximum(seen_from, patient.limiter.lowest_level.numpy(force=True)).clip(1, patient.top + 1)
    return np.broadcast_to(lowest, len(patient.sites)).astype(int)


def _is_lit(picture: np.ndarray) -> np.ndarray:
    strength = np.abs(picture)
    return strength > _FAINT * strength.max()


def _groups_apart(electrodes: np.ndarray, centres: np.ndarray, reach: np.ndarray) -> list[np.ndarray]:
    """Groups in which no two electrodes reach the same pixel."""
    groups, (row, column) = [], centres.T
    while len(electrodes):
        group, free = [], electrodes
        while len(free):
            group.append(first := free[0])
            distance = np.maximum(np.abs(row[free] - row[first]), np.abs(column[free] - column[first]))
            free = free[distance > reach[free] + reach[first]]
        groups.append(np.array(group))
        electrodes = electrodes[~np.isin(electrodes, group)]
    return groups
