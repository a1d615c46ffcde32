"""The last stage of every encoder: whatever is asked for, what leaves it meets the limits."""

import numpy as np
import torch
from torch import Tensor, nn

from phosight.implant.limits import Budget

_NEWTON_STEPS = 6
NEARLY_FULL = 0.8


class Limiter(nn.Module):
    """Works in levels, from 0 to the budget's top level, on tensors (B, N)."""

    usable: Tensor
    tie_break: Tensor

    def __init__(self, budget: Budget, usable: np.ndarray, lowest_level: int = 1) -> None:
        super().__init__()
        self.budget, self.electrodes, self.lowest_level = budget, len(usable), lowest_level
        self.register_buffer("usable", torch.tensor(usable, dtype=torch.float32), persistent=False)
        # Golden-ratio steps spread the winners of a tie evenly over the map.
        spread = np.arange(self.electrodes) * 0.6180339887 % 1
        self.register_buffer("tie_break", torch.tensor(1e-3 * spread, dtype=torch.float32), persistent=False)
        slots = None if budget.active_per_group is None else budget.active_per_group * budget.groups
        most_active = min(count for count in (budget.active, slots, np.inf) if count is not None)
        steps = np.inf if budget.steps_per_group is None else budget.steps_per_group * budget.groups
        most = min(steps / budget.top_level, most_active)
        self.most_on = int(most) if most < self.electrodes else None
        """How many electrodes the limits allow at the top level, if not all."""

    def fit_logits(self, logits: Tensor) -> Tensor:
        """Lower each frame's logits until their sigmoids add up to no more than `most_on`."""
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

    def top_up(self, on: Tensor, drive: Tensor) -> Tensor:
        """Add electrodes to a code that was rounded without regard to the cap, and came out far under it."""
        if self.most_on is None:
            return on
        drive, least = drive * self.usable, max(int(NEARLY_FULL * self.most_on), 1)
        # Dividing by an even spread of numbers samples electrodes in proportion to their drive.
        chance = 1e6 * on + drive / (1e3 * self.tie_break + 1e-3)
        added = torch.zeros_like(on).scatter(1, chance.topk(least).indices, 1.0)
        return torch.maximum(on, added * (drive.sum(1, keepdim=True) > 0.98 * self.most_on))

    def forward(self, levels: Tensor, priority: Tensor) -> Tensor:
        """Switch off the electrodes of lowest priority until every limit holds."""
        budget, levels = self.budget, levels * self.usable * (levels >= self.lowest_level)
        rank = torch.where(levels > 0, priority.detach() + self.tie_break, -1e30)
        if budget.active_per_group is not None or budget.steps_per_group is not None:
            levels = levels * self._within_groups(levels.detach(), rank)
            rank = torch.where(levels > 0, rank, -1e30)
        if budget.active is not None and budget.active < self.electrodes:
            levels = levels * torch.zeros_like(rank).scatter(1, rank.topk(budget.active).indices, 1.0)
        return levels

    def _within_groups(self, levels: Tensor, rank: Tensor) -> Tensor:
        budget, spare = self.budget, -self.electrodes % self.budget.groups
        levels = nn.functional.pad(levels, (0, spare)).unflatten(1, (-1, budget.groups))
        rank = nn.functional.pad(rank, (0, spare), value=-1e30).unflatten(1, (-1, budget.groups))
        order = rank.topk(min(budget.active_per_group or self.electrodes, rank.shape[1]), dim=1).indices
        affordable = levels.gather(1, order).cumsum(1) <= (budget.steps_per_group or np.inf)
        return torch.zeros_like(levels).scatter(1, order, affordable.float()).flatten(1)[:, : self.electrodes]
