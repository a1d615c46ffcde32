"""How much of each stimulator limit some stimulation used."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from phosight.implant.limits import Budget

_ROUNDING = 1 + 1e-6


class Peak(NamedTuple):
    """The most that any frame used of one limit."""

    limit: str
    allowed: float | None
    used: float = 0
    first_past: str | None = None
    """The first frame that passed the limit."""

    def __str__(self) -> str:
        return (
            f"{self.limit}: up to {self.used:.5g} where {self.allowed:.5g} is allowed, first in frame {self.first_past}"
        )


class Usage:
    """Peaks over frames, and sums for each electrode, in memory that does not grow with the frames."""

    def __init__(self, budget: Budget, usable: np.ndarray) -> None:
        self.budget, self.usable = budget, usable
        self.frames, self.fired, self.summed = 0, np.zeros(len(usable)), np.zeros(len(usable))
        self.peaks: dict[str, Peak] = {}
        self._levels = np.zeros(1)
        electrodes = np.arange(len(usable))
        self._in_bank, self._in_group = (
            csr_array((np.ones(len(usable)), (electrodes, owner))) for owner in (budget.bank, budget.group)
        )

    def add(self, stimulation: np.ndarray, frames: Sequence[str]) -> None:
        """Count (frames, N) values."""
        values = stimulation.astype(np.float64)
        for limit, (allowed, used) in self._measures(values).items():
            before = self.peaks.get(limit, Peak(limit, allowed))
            past = np.flatnonzero(used > (np.inf if allowed is None else allowed * _ROUNDING))
            first_past = before.first_past or (frames[int(past[0])] if len(past) else None)
            self.peaks[limit] = Peak(limit, allowed, max(before.used, float(used.max())), first_past)
        self.frames += len(values)
        self.fired += (values > 0).sum(0)
        self.summed += values.sum(0)

    def exceeded(self) -> list[Peak]:
        return [peak for peak in self.peaks.values() if peak.first_past is not None]

    def by_electrode(self) -> dict[str, np.ndarray]:
        """How often each electrode fires and, in µC per second, the charge of one polarity that it passes."""
        columns = {"share_of_frames": self.fired / self.frames}
        if self.budget.has_current:
            columns["charge_uc_per_s"] = self.summed / self.frames * self.budget.limits.duty
        return columns

    def _measures(self, values: np.ndarray) -> dict[str, tuple[float | None, np.ndarray]]:
        """Each limit, and what each frame uses of it."""
        budget, limits, on, largest = self.budget, self.budget.limits, values > 0, values.max(1)
        measures: dict[str, tuple[float | None, np.ndarray]] = {
            "electrodes in a frame": (budget.active, on.sum(1)),
            "electrodes at once": (budget.channels, (on @ self._in_bank).max(1)),
            "dead or off-screen electrodes on": (0, on[:, ~self.usable].sum(1)),
            "levels, counting off": (budget.top_level + 1, self._count_levels(values)),
            "amplitude" + f" ({budget.unit})" * bool(budget.unit): (budget.full_scale, largest),
        }
        if budget.has_current:
            measures["charge per phase (nC)"] = limits.max_charge, largest * limits.charge(1)
            measures["total current at once (µA)"] = limits.max_current, (values @ self._in_group).max(1)
        return measures

    def _count_levels(self, values: np.ndarray) -> np.ndarray:
        """How many distinct amplitudes have been used by the end of each frame. Counting stops once past the limit."""
        known = len(self._levels)
        if known > self.budget.top_level + 1:
            return np.full(len(values), known)
        levels, first = np.unique(values, return_index=True)
        new = ~np.isin(levels, self._levels)
        self._levels = np.union1d(self._levels, levels)
        return known + np.bincount(first[new] // values.shape[1], minlength=len(values)).cumsum()


def usage_of(blocks: Iterable[np.ndarray], frames: Sequence[str], budget: Budget, usable: np.ndarray) -> Usage:
    """Of a table that is read in blocks of rows."""
    usage = Usage(budget, usable)
    for block in blocks:
        usage.add(block, frames[usage.frames : usage.frames + len(block)])
    return usage
