"""From a network's logits to whole levels, by error diffusion that the network steers."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from phosight.common.gradients import straight_through
from phosight.encoders.base import Request
from phosight.encoders.diffusion import Diffusion
from phosight.encoders.patient import Patient
from phosight.encoders.rounding import CappedSwitches, nearest_level

_MARGIN = 0.01
_NEVER = 30.0


class Logits(NamedTuple):
    """What a network says of each electrode, (B, N)."""

    on: Tensor
    strength: Tensor
    """Where its level lies between the least that is seen and the top one."""
    feedback: Tensor
    """(B, PATTERNS, N): how much of each form of its neighbours' error it accepts."""


class Quantiser:
    """Without thresholds, diffusion rounds to the nearest level. With them, a low level would pass charge and show
    nothing, so diffusion decides only which electrodes are on, and each of those gets a level that is seen.
    """

    def __init__(self, phases: int) -> None:
        self.phases = phases

    def __call__(self, logits: Logits, patient: Patient, least_visible: Tensor | None, temperature: float) -> Request:
        diffusion = patient.prepared(
            f"diffusion {self.phases}", partial(Diffusion.interleaved, patient.sites, self.phases)
        )
        top, wanted = patient.top, logits.on
        if least_visible is None and top > 1:
            decide = partial(nearest_level, top=top, temperature=temperature)
            return Request(diffusion(wanted.sigmoid() * top, decide, logits.feedback), wanted.sigmoid())
        levels, able = torch.ones_like(wanted), patient.limiter.usable[None] > 0
        if least_visible is not None:
            least = ((least_visible.detach() + _MARGIN) / patient.step_size).ceil()
            able, least = able & (least <= top), least.clamp(max=top)
            levels = least + straight_through(logits.strength.sigmoid() * (top - least))
            wanted = wanted - _NEVER * ~able
        chance = patient.limiter.fit_logits(wanted).sigmoid()
        ranks = diffusion.split(torch.where(able, patient.limiter.tie_break, -1))
        on = self.switch(partial(diffusion, chance, feedback=logits.feedback), ranks, chance, patient, temperature)
        drive = chance * levels / top
        return Request(levels, drive, on) if temperature else Request(levels * on, drive)

    def switch(
        self, diffuse: partial[Tensor], ranks: tuple[Tensor, ...], chance: Tensor, patient: Patient, temperature: float
    ) -> Tensor:
        """Which electrodes are on."""
        return diffuse(CappedSwitches(ranks, chance, patient.limiter.most_on, temperature))
