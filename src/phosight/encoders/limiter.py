"""The last stage of every encoder: whatever is asked for, what leaves it meets the limits."""

import numpy as np
import torch
from torch import Tensor, nn

from phosight.implant.limits import Budget

_NEWTON_STEPS = 6
_LAST = -1e30


class Limiter(nn.Module):
    """Works in levels, from 0 to the budget's top level, on tensors (B, N)."""

    usable: Tensor
    tie_break: Tensor
    lowest_level: Tensor

    def __init__(self, budget: Budget, usable: np.ndarray, lowest_level: np.ndarray) -> None:
        super().__init__()
        self.budget, self.electrodes = budget, len(usable)
        # Golden-ratio steps spread the winners of a tie evenly over the map.
        tie_break = 1e-3 * (np.arange(self.electrodes) * 0.6180339887 % 1)
        for name, values in {"usable": usable, "tie_break": tie_break, "lowest_level": lowest_level}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        self.banks = None if budget.channels is None else _Sets(budget.bank)
        self.groups = None if budget.steps_at_once is None else _Sets(budget.group)
        self.most_on = _most_on(budget, self.electrodes)
        """How many electrodes the limits allow at the top level, if not all."""

    def forward(self, levels: Tensor, priority: Tensor) -> Tensor:
        """Switch off the electrodes of lowest priority until every limit holds."""
        budget, levels = self.budget, levels * self.usable * (levels >= self.lowest_level)
        priority = priority.detach() + self.tie_break
        if self.banks is not None:
            levels = self.banks.keep_best(levels, priority, count=budget.channels)
        if self.groups is not None:
            levels = self.groups.keep_best(levels, priority, total=budget.steps_at_once)
        if budget.active is not None and budget.active < self.electrodes:
            best = torch.where(levels > 0, priority, _LAST).topk(budget.active).indices
            levels = levels * torch.zeros_like(levels).scatter(1, best, 1.0)
        return levels

    def fit_logits(self, logits: Tensor) -> Tensor:
        """Lower each frame's logits until their sigmoids add up to no more than `most_on`.

        Cutting the weakest electrodes afterwards would leave only a picture's brightest parts. Dimming all of it first
        lets error diffusion spread the cap over the whole picture. The shift is found by Newton's method.
        """
        if self.most_on is None:
            return logits
        fixed, shift = logits.detach(), torch.zeros_like(logits[:, :1])
        for _ in range(_NEWTON_STEPS):
            drive = torch.sigmoid(fixed - shift) * self.usable
            total, slope = drive.sum(1, keepdim=True) + 1e-6, drive * (1 - drive) + 1e-9
            step = (total / self.most_on).log() * total / slope.sum(1, keepdim=True)
            shift = (shift + step.clamp(-4, 4)).relu()
        if logits.requires_grad:
            # At the limit, raising one electrode lowers all the others.
            crowding = (slope * logits).sum(1, keepdim=True) / slope.sum(1, keepdim=True) * (shift > 0)
            shift = shift + crowding - crowding.detach()
        return logits - shift

    def fit_gain(self, drive: Tensor) -> Tensor:
        """Dim each frame until its drive, in [0, 1], adds up to no more than the limits allow."""
        most = self.most_on or self.electrodes
        return drive * (most / (drive.sum(1, keepdim=True) + 1e-6)).clamp(max=1)


class _Sets(nn.Module):
    """Electrodes in sets that each have a limit of their own, as a table (sets, slots) padded with index N."""

    members: Tensor
    place: Tensor

    def __init__(self, owner: np.ndarray) -> None:
        super().__init__()
        _, owner, sizes = np.unique(owner, return_inverse=True, return_counts=True)
        members = np.full((len(sizes), sizes.max()), len(owner))
        members[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(owner, kind="stable")
        self.register_buffer("members", torch.tensor(members), persistent=False)
        self.register_buffer("place", torch.tensor(np.argsort(members.ravel())[: len(owner)]), persistent=False)

    def keep_best(self, levels: Tensor, priority: Tensor, count: int | None = None, total: int | None = None) -> Tensor:
        """In each set, keep at most `count` electrodes, whose levels add up to at most `total`."""
        table = self._table(levels)
        rank = torch.where(table > 0, self._table(priority), _LAST)
        slots = self.members.shape[1]
        order = rank.topk(min(count or slots, slots)).indices
        affordable = table.gather(2, order).cumsum(2) <= (total or np.inf)
        kept = torch.zeros_like(table).scatter(2, order, affordable.float())
        return levels * kept.flatten(1).index_select(1, self.place)

    def _table(self, values: Tensor) -> Tensor:
        padded = nn.functional.pad(values, (0, 1))
        return padded.index_select(1, self.members.flatten()).unflatten(1, self.members.shape)


def _most_on(budget: Budget, electrodes: int) -> int | None:
    most = min(budget.active or electrodes, int(np.bincount(budget.bank).clip(max=budget.channels or electrodes).sum()))
    if budget.steps_at_once is not None:
        most = min(most, budget.steps_at_once * budget.groups // budget.top_level)
    return most if most < electrodes else None
