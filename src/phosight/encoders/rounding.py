"""Single decisions between whole levels.

A hard decision has no gradient, and pretending that it has one (straight through) misleads error diffusion, where each
decision changes the next. So training replaces it by a relaxed sample: a sigmoid of the log-odds plus logistic noise.
The noise stops the network from relying on values in between, which could not be delivered. As the temperature falls
the sample nears the hard decision, and at 0 it is that decision.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from phosight.common.gradients import with_gradient_of

NEARLY_FULL = 0.8
_SHARPNESS = 13.0
_FAR = 1e4


def nearest_level(value: Tensor, top: int, temperature: float = 0) -> Tensor:
    """The nearest of the levels 0 to `top`, or a binary concrete sample between the two nearest."""
    if not temperature:
        return value.round().clamp(0, top)
    lower = value.detach().floor().clamp(0, top - 1)
    return lower + _log_odds(value - lower, temperature).sigmoid()


class CappedSwitches:
    """Switches one frame's electrodes on or off, phase after phase, and counts them against a cap.

    A phase that would pass `most` raises its threshold. In a frame that has `wanted` nearly that many, the last phase
    lowers its own until the cap is met. Each phase's `rank` breaks ties, and is negative for what must stay off.
    """

    def __init__(self, rank: Sequence[Tensor], wanted: Tensor, most: int | None, temperature: float) -> None:
        self.ranks, self.temperature, self.room = list(rank), temperature, None
        if most is not None:
            self.full = wanted.sum(1, keepdim=True) > NEARLY_FULL * most
            self.room = torch.full_like(wanted[:, :1], most)

    def __call__(self, value: Tensor) -> Tensor:
        rank = self.ranks.pop(0)
        odds = _log_odds(value, self.temperature)
        if self.room is not None:
            odds = torch.where(rank < 0, -_FAR, odds + rank)
            odds = odds - self._threshold(odds, self.room)
        on = (odds.sigmoid() if self.temperature else (odds > 0).float()) * (rank >= 0)
        if self.room is not None:
            self.room = self.room - on.sum(1, keepdim=True)
        return on

    def _threshold(self, odds: Tensor, room: Tensor) -> Tensor:
        """Midway between the last electrode that there is room for, and the next."""
        ranked = odds.detach().sort(descending=True).values
        ranked = torch.cat([ranked[:, :1] + 20, ranked, ranked[:, -1:] - 20], 1)
        count = room.detach().round().clamp(0, odds.shape[1]).long()
        threshold = (ranked.gather(1, count) + ranked.gather(1, count + 1)) / 2
        binding = threshold > 0 if self.ranks else (threshold > 0) | self.full
        if odds.requires_grad:
            # At the cap, whatever comes on pushes something else off.
            on = (odds - threshold).sigmoid()
            slope = (on * (1 - on)).detach().sum(1, keepdim=True) + 1e-3
            threshold = with_gradient_of(threshold, (on.sum(1, keepdim=True) - room) / slope)
        return threshold * binding


def _log_odds(share: Tensor, temperature: float) -> Tensor:
    if not temperature:
        return _SHARPNESS * (share - 0.5)
    # As it cools, a sample grows both harder and less noisy.
    slope, noise = _SHARPNESS / temperature**3, torch.rand_like(share).logit_(1e-6).div_(temperature)
    return noise.sub_(slope / 2).add(share, alpha=slope)
