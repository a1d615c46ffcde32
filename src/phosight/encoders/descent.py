"""Direct binary search (Analoui and Allebach, 1992), with graded levels, limits, and many moves in each round."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from phosight.encoders.footprints import Footprints
from phosight.encoders.patient import Patient
from phosight.implant.limits import Budget

_NEIGHBOURS = 8
_MOST_ROUNDS = 200
_KEPT_PROMISE = 0.3
_SCARCE_SHARE = 0.3


class Moves(NamedTuple):
    """Each sets one electrode to a level, and its partner to another. A lone electrode is its own partner."""

    electrodes: np.ndarray
    """(2, moves), as is `levels`."""
    levels: np.ndarray
    gain: np.ndarray
    """How much each would lower the squared error, if it were the only one."""

    def take(self, chosen: np.ndarray | slice) -> Moves:
        return Moves(self.electrodes[:, chosen], self.levels[:, chosen], self.gain[chosen])

    def applied_to(self, levels: np.ndarray) -> np.ndarray:
        changed = levels.copy()
        changed[self.electrodes] = self.levels
        return changed


class Quota(NamedTuple):
    """A limit on each of some sets of electrodes: on how many are lit, or on the sum of their levels."""

    owner: np.ndarray
    most: int
    counts_lit: bool

    def cost(self, levels: np.ndarray) -> np.ndarray:
        return np.minimum(levels, 1) if self.counts_lit else levels

    def room(self, levels: np.ndarray) -> np.ndarray:
        return self.most - np.bincount(self.owner, self.cost(levels))

    def allows(self, moves: Moves, levels: np.ndarray) -> np.ndarray:
        """Which moves fit, if they are made in order. What one frees is not counted until the next round."""
        sets, extra = self.owner[moves.electrodes], self.cost(moves.levels) - self.cost(levels[moves.electrodes])
        # An exchange within one set costs nothing, and one between sets costs only the set that gains.
        exchange = moves.electrodes[0] != moves.electrodes[1]
        payer, price = sets[1], np.where(exchange & (sets[0] == sets[1]), 0, extra[1].clip(min=0))
        room = self.room(levels)[payer]
        paid = np.where(price <= room, price, 0)
        order = np.argsort(payer, kind="stable")
        before = np.cumsum(paid[order]) - paid[order]
        before -= before[np.searchsorted(payer[order], payer[order])]
        return (price == 0) | (before[np.argsort(order)] + price <= room)


class Descent:
    """Lowers the squared error of a view by changing levels, or exchanging those of neighbours, within the limits."""

    def __init__(self, patient: Patient, footprints: Footprints) -> None:
        self.footprints, self.quotas = footprints, _quotas(patient.budget)
        matrix, places = footprints.matrix, patient.sites.position.T
        self.energy = (matrix * matrix).sum(1)
        self.lowest_level = np.where(self.energy > 0, footprints.lowest_level, patient.top + 1)
        # Electrodes that show nothing are put out of reach, so that they are nobody's neighbour.
        places = places + 1e6 * (self.energy == 0)[:, None]
        self.neighbours = KDTree(places).query(places, range(1, min(_NEIGHBOURS + 1, len(places)) + 1))[1].T.copy()
        overlap = np.stack([(matrix * matrix[others]).sum(1) for others in self.neighbours])
        self.exchange_energy = self.energy + self.energy[self.neighbours] - 2 * overlap
        self._tie_break = 1 + 1e-3 * patient.limiter.tie_break.numpy(force=True).astype(float)

    def improve(self, levels: np.ndarray, residual: np.ndarray, choices: np.ndarray, margin: float) -> np.ndarray:
        """Better levels, given the view that is wanted less the view of these.

        `choices` are the levels to choose from, 0 first. A move must gain `margin` times its electrode's energy.
        """
        least_choice = np.searchsorted(choices, self.lowest_level)
        for _ in range(_MOST_ROUNDS):
            pull = self.footprints.matrix @ residual
            moves = self._worth_making(self._best_moves(levels, pull, choices, least_choice), levels, margin)
            if not len(moves.gain):
                break
            levels, residual = self._make(moves, levels, residual)
        return levels

    def _best_moves(self, levels: np.ndarray, pull: np.ndarray, choices: np.ndarray, least_choice: np.ndarray) -> Moves:
        """For each electrode, the better of its best level and its best exchange with a dimmer neighbour."""
        share, everyone = self.footprints.share, np.arange(len(levels))
        light, offered = share[levels], share[choices]
        ideal = light + pull / np.maximum(self.energy, 1e-30)
        nearest = np.maximum(np.searchsorted((offered[1:] + offered[:-1]) / 2, ideal), least_choice)
        level = choices.take(nearest, mode="clip")
        level = np.where((level >= self.lowest_level) & (2 * ideal > share[level]), level, 0)
        for quota in self.quotas:
            room = quota.room(levels)[quota.owner]
            level = np.where(quota.cost(level) - quota.cost(levels) <= room, level, levels)
        change = share[level] - light
        gain = change * (2 * pull - change * self.energy)
        moves = Moves(np.stack([everyone, everyone]), np.stack([level, level]), gain)

        lit = np.flatnonzero(levels)
        others = self.neighbours[:, lit]
        given = light[lit] - light[others]
        gains = given * (2 * (pull[others] - pull[lit]) - given * self.exchange_energy[:, lit])
        gains *= (given > 0) & (levels[lit] >= self.lowest_level[others])
        gains *= (levels[others] == 0) | (levels[others] >= self.lowest_level[lit])
        for quota in self.quotas:
            extra, room = quota.cost(levels[lit]) - quota.cost(levels[others]), quota.room(levels)[quota.owner[others]]
            gains *= (quota.owner[lit] == quota.owner[others]) | (extra <= room)
        best = gains.argmax(0), np.arange(len(lit))
        better = gains[best] > gain[lit]
        giver, taker = lit[better], others[best][better]
        moves.electrodes[1, giver], moves.gain[giver] = taker, gains[best][better]
        moves.levels[:, giver] = levels[taker], levels[giver]
        return moves

    def _worth_making(self, moves: Moves, levels: np.ndarray, margin: float) -> Moves:
        """Those that beat every move nearby and fit the limits, the best first."""
        gain = np.where(moves.gain > margin * self.energy, moves.gain * self._tie_break, 0)
        if self.quotas:
            # What the limits leave must not be spent on faint parts while bright ones wait.
            gain *= (gain > _SCARCE_SHARE * gain.max()) | (levels > 0)
        claims, partner = gain.copy(), moves.electrodes[1]
        np.maximum.at(claims, partner, gain)
        nearby = np.maximum(claims, claims[self.neighbours].max(0))
        winners = np.flatnonzero((gain > 0) & (gain >= nearby) & (gain >= nearby[partner]))
        moves = moves.take(winners[np.argsort(-gain[winners])])
        for quota in self.quotas:
            moves = moves.take(quota.allows(moves, levels))
        return moves

    def _make(self, moves: Moves, levels: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Wide phosphenes overlap far beyond their neighbours, so moves can overshoot together. Then fewer are made."""
        share = self.footprints.share
        while True:
            changed = moves.applied_to(levels)
            added = self.footprints.by_pixel @ (share[changed] - share[levels])
            if len(moves.gain) == 1 or added @ (2 * residual - added) >= _KEPT_PROMISE * moves.gain.sum():
                return changed, residual - added
            moves = moves.take(slice(len(moves.gain) // 2))


def _quotas(budget: Budget) -> list[Quota]:
    limits = [
        (np.zeros_like(budget.group), budget.active, True),
        (budget.bank, budget.channels, True),
        (budget.group, budget.steps_at_once, False),
    ]
    return [Quota(owner, most, counts_lit) for owner, most, counts_lit in limits if most is not None]
