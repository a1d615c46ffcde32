"""What the stimulator may deliver. Meeting these limits says nothing about harm to tissue."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, field_validator

from phosight.common.errors import PhosightError
from phosight.common.settings import Settings

# The gaps within and after one biphasic pulse on a CereStim, each at least 53 µs.
_PULSE_GAPS_US = 106
PRESETS: dict[str, dict[str, Any]] = {
    "cerestim96": {"channels": 16, "levels": 16, "max_amplitude": 120, "raster_groups": 7},
}
SOURCES = {
    None: "128 µA in 10 levels: van der Grinten et al., eLife 13:e85812 (2024)",
    "cerestim96": "Blackrock CereStim 96 (16 modules, 15 waveforms, 1 µA steps), as its software bindings describe "
    "it; not checked against the vendor's manual",
}


@dataclass(frozen=True)
class Budget:
    """The limits for one map, in whole electrodes and whole steps of amplitude."""

    step: float
    top_level: int
    active: int | None = None
    groups: int = 1
    active_per_group: int | None = None
    steps_per_group: int | None = None

    @property
    def full_scale(self) -> float:
        return self.step * self.top_level


class Limits(Settings):
    """Stimulator limits. Currents are µA, charge is nC per phase, pulse width is µs and frequency is Hz.

    Electrode i belongs to raster group i mod `raster_groups`. Groups fire in turn, so `channels` and
    `max_current` bound each group, while `max_active` bounds the whole frame.
    """

    stimulator: Literal["cerestim96"] | None = None
    max_active: str | None = None
    levels: int | None = Field(default=None, ge=2, le=4096)
    max_amplitude: float | None = Field(default=None, gt=0, le=100_000)
    max_charge: float | None = Field(default=None, gt=0)
    channels: int | None = Field(default=None, ge=1)
    max_current: float | None = Field(default=None, gt=0)
    raster_groups: int | None = Field(default=None, ge=1, le=1000)
    pulse_width: float = Field(default=170, gt=0)
    frequency: float = Field(default=300, gt=0)

    @field_validator("max_active")
    @classmethod
    def _count_or_percent(cls, text: str) -> str:
        text = text.replace(" ", "")
        percent = re.fullmatch(r"(\d+\.?\d*|\.\d+)%", text)
        if not (0 < float(percent[1]) <= 100 if percent else text.isdecimal() and int(text) > 0):
            raise PhosightError(f"max_active = {text!r}: give a count from 1, or a percentage such as 10%")
        return text

    def budget(self, electrodes: int, *, in_microamps: bool) -> Budget:
        """Resolve the limits for a map, refusing those that contradict each other."""
        given = self.model_dump(include=set(Limits.model_fields), exclude_none=True)
        if not in_microamps and (unusable := given.keys() & {"max_amplitude", "max_charge", "max_current"}):
            raise PhosightError(f"{min(unusable)} is in µA or nC, so it needs --simulator cortical")
        preset = PRESETS.get(self.stimulator or "", {})
        for key in ("channels", "levels"):
            if key in preset and given.get(key, 0) > preset[key]:
                raise PhosightError(f"{key} = {given[key]} is more than the {preset[key]} of a {self.stimulator}")
        limit = {"levels": 10 if in_microamps else 2, "max_amplitude": 128, "raster_groups": 1} | preset | given
        groups, top_level = limit["raster_groups"], limit["levels"] - 1
        if groups * (2 * self.pulse_width + _PULSE_GAPS_US) * self.frequency > 1e6:
            pulses = f"{groups} raster group(s) of {self.pulse_width:g} µs biphasic pulses"
            raise PhosightError(f"{pulses} do not fit in one period at {self.frequency:g} Hz")
        full_scale = 1.0
        if in_microamps:
            full_scale = min(limit["max_amplitude"], 1000 * limit.get("max_charge", math.inf) / self.pulse_width)
        step, steps_per_group = full_scale / top_level, None
        if self.max_current is not None:
            # The margin keeps a float32 sum of the steps under the limit too.
            steps_per_group = math.floor(self.max_current / step * (1 - 1e-6))
            if steps_per_group < 1:
                raise PhosightError(f"max_current = {self.max_current:g} µA leaves no room for a step of {step:.4g} µA")
            top_level = min(top_level, steps_per_group)
        return Budget(step, top_level, self._active(electrodes), groups, limit.get("channels"), steps_per_group)

    def _active(self, electrodes: int) -> int | None:
        if self.max_active is None:
            return None
        if not self.max_active.endswith("%"):
            return min(int(self.max_active), electrodes)
        count = math.floor(float(self.max_active[:-1]) * electrodes / 100 + 1e-9)
        if count < 1:
            raise PhosightError(f"max_active = {self.max_active} of {electrodes} electrodes allows none")
        return count
