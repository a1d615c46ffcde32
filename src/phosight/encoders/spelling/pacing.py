"""How long each part of a word is lit, and how long the dark between two parts lasts."""

from typing import NamedTuple

import torch

from phosight.common.errors import PhosightError
from phosight.encoders.patient import Patient

USUAL_PACE = 1.0
_DARK_SHARE = 0.3
"""Even where nothing lingers, a gap tells a double letter from a single one."""
_BRIEF = 0.2
"""Seconds. Phosphenes that habituate are lit no longer than this, since every moment lit uses them up."""
_FADED, _TICK, _LONGEST_AFTERGLOW = 0.05, 0.025, 5.0


class Pace(NamedTuple):
    """In seconds."""

    lit: float
    gap: float

    @classmethod
    def of(cls, patient: Patient, seconds: float) -> Pace:
        """One showing every `seconds`, with a gap in which this patient's phosphenes fade."""
        simulator, fading = patient.simulator, afterglow(patient)
        shortest = simulator.still_seconds or 2 * _TICK
        if seconds < (fastest := max(shortest + fading, shortest / (1 - _DARK_SHARE))):
            raise PhosightError(
                f"a pace of {seconds:g} s leaves no time to appear and fade: give at least {fastest + 0.005:.2f}"
            )
        lit = seconds - max(_DARK_SHARE * seconds, fading)
        lit = min(lit, max(_BRIEF, shortest)) if simulator.habituates else lit
        return cls(lit, seconds - lit)

    def showing(self, clock: float, parts: int) -> int | None:
        """Which part of a word is lit, if any. The word repeats after a rest as long as one showing."""
        turn, since = divmod(clock + 1e-4, self.lit + self.gap)
        part = int(turn) % (parts + 1)
        return part if part < parts and since < self.lit else None


@torch.no_grad()
def afterglow(patient: Patient) -> float:
    """The seconds that the brightest percept takes to fade once its stimulation ends."""
    simulator, everything = patient.simulator, patient.limiter.usable[None] * patient.budget.full_scale
    if simulator.rest(1) is None:
        return 0
    background = simulator.step(0 * everything)[0]
    lit, state = simulator.step(everything, None, _BRIEF)
    for ticks in range(1, round(_LONGEST_AFTERGLOW / _TICK)):
        left, state = simulator.step(0 * everything, state, _TICK)
        if (left - background).max() <= _FADED * (lit - background).max():
            return ticks * _TICK
    return _LONGEST_AFTERGLOW
