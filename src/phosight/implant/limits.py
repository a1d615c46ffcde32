"""What the stimulator may deliver. Meeting these limits says nothing about harm to tissue."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from phosight.common.errors import PhosightError
from phosight.implant import rasters
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.pulses import MICROAMPS, Pulse
from phosight.implant.stimulators import STIMULATORS, Stimulator


class Scale(NamedTuple):
    """What a simulator takes: its unit ("" for a share of full brightness), and its range unless limits say another."""

    unit: str = ""
    largest: float = 1.0
    levels: int = 2


@dataclass(frozen=True, eq=False)
class Budget:
    """The limits for one map, in whole electrodes and whole steps of amplitude."""

    limits: Limits
    unit: str
    step: float
    top_level: int
    active: int | None
    channels: int | None
    """The most electrodes that one stimulator fires at once."""
    steps_at_once: int | None
    group: np.ndarray
    """Each electrode's raster group, numbered from 0 in the order in which they fire."""
    stimulator: np.ndarray
    """Which of several stimulators drives each electrode."""

    @property
    def full_scale(self) -> float:
        return self.step * self.top_level

    @property
    def groups(self) -> int:
        return int(self.group.max()) + 1

    @property
    def bank(self) -> np.ndarray:
        """Electrodes of one bank fire together from one stimulator, and so share its channels."""
        return self.stimulator * self.groups + self.group

    def group_names(self, phosphenes: PhospheneMap) -> np.ndarray:
        """Each electrode's group under the number that the map gives it, if it does."""
        return np.where(np.isnan(phosphenes.group), self.group, phosphenes.group).astype(np.int64)

    @property
    def has_current(self) -> bool:
        return self.unit == MICROAMPS

    def __str__(self) -> str:
        """The limits in words."""
        parts = [
            f"{self.top_level + 1} levels, counting off"
            + f", up to {self.full_scale:.4g} {self.unit}" * bool(self.unit)
        ]
        if self.has_current:
            parts.append(f"pulses of {self.limits.pulse_width:g} µs at {self.limits.frequency:g} Hz")
        stated = {
            "electrodes in a frame": self.active,
            "electrodes at once" + " from each stimulator" * bool(self.stimulator.any()): self.channels,
            "nC per phase": self.limits.max_charge,
            "µA in all at once": self.limits.max_current,
        }
        parts += [f"at most {most:g} {what}" for what, most in stated.items() if most is not None]
        parts += [f"{self.groups} raster groups"] * (self.groups > 1)
        return "; ".join(parts + ([self.limits.device.description] if self.limits.device else []))


class Limits(Pulse):
    """Stimulator limits. Currents are µA, charge is nC per phase, pulse width is µs and frequency is Hz.

    Raster groups fire in turn, so `channels` and `max_current` bound each group, while `max_active` bounds the frame.
    `raster_pattern` makes the groups of a map that has none: spread in space (the default), or by electrode number.
    """

    stimulator: str | None = None
    units: int | None = Field(default=None, ge=1, le=10_000)
    max_active: str | None = None
    levels: int | None = Field(default=None, ge=2, le=4096)
    max_amplitude: float | None = Field(default=None, gt=0, le=100_000)
    max_charge: float | None = Field(default=None, gt=0)
    channels: int | None = Field(default=None, ge=1)
    max_current: float | None = Field(default=None, gt=0)
    raster_groups: int | None = Field(default=None, ge=1, le=1000)
    raster_pattern: Literal["chequerboard", "sequential"] | None = None

    @field_validator("stimulator")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in STIMULATORS:
            raise PhosightError(f"stimulator = {name!r}: choose from {', '.join(STIMULATORS)}")
        return name

    @field_validator("max_active")
    @classmethod
    def _count_or_percent(cls, text: str) -> str:
        text = text.replace(" ", "")
        percent = re.fullmatch(r"(\d+\.?\d*|\.\d+)%", text)
        if not (0 < float(percent[1]) <= 100 if percent else text.isdecimal() and int(text) > 0):
            raise PhosightError(f"max_active = {text!r}: give a count from 1, or a percentage such as 10%")
        return text

    @property
    def device(self) -> Stimulator | None:
        return STIMULATORS.get(self.stimulator or "")

    @property
    def capped(self) -> bool:
        """Whether they may keep some electrodes off."""
        return bool(self.max_active or self.stimulator or self.channels or self.max_current)

    def budget(self, phosphenes: PhospheneMap, scale: Scale) -> Budget:
        """Resolve the limits for a map and a simulator's scale, refusing those that contradict each other."""
        self._require_units(scale, mapped_groups=bool(np.isfinite(phosphenes.group).any()))
        self._require_within_device()
        step, top_level = self._amplitudes(scale)
        steps_at_once = None
        if self.max_current is not None:
            # The margin keeps a float32 sum of the steps under the limit too.
            steps_at_once = math.floor(self.max_current / step * (1 - 1e-6))
            if steps_at_once < 1:
                raise PhosightError(f"max_current = {self.max_current:g} µA leaves no room for a step of {step:.4g} µA")
            top_level = min(top_level, steps_at_once)
        channels = self.channels or (self.device.channels if self.device else None)
        stimulator = self._stimulators(phosphenes)
        wiring = self._groups(phosphenes, stimulator), stimulator
        return Budget(
            self, scale.unit, step, top_level, self._active(len(phosphenes)), channels, steps_at_once, *wiring
        )

    def uses_pattern(self, phosphenes: PhospheneMap) -> bool:
        return self._wanted_groups > 1 and rasters.stated_groups(phosphenes) is None

    def refuse_idle_pattern(self, given: Collection[str], phosphenes: PhospheneMap) -> None:
        """A run keeps its pattern for the day that it gets groups, but one that is `given` must have an effect now."""
        if "raster_pattern" in given and not self.uses_pattern(phosphenes):
            raise PhosightError(
                "raster_pattern would have no effect here: it needs --raster-groups, and a map with no group column"
            )

    @property
    def _wanted_groups(self) -> int:
        return self.raster_groups or (self.device.usual_raster_groups if self.device else 1)

    def _require_units(self, scale: Scale, mapped_groups: bool) -> None:
        if scale.unit == MICROAMPS:
            return
        unusable = ["max_charge", "max_current"] + ["max_amplitude"] * (not scale.unit)
        # Without currents, the pulse matters only to whether raster groups fit in its period.
        unusable += ["pulse_width", "frequency"] * (
            not scale.unit and not (self.raster_groups or self.stimulator or mapped_groups)
        )
        for key in unusable:
            if getattr(self, key) != Limits.model_fields[key].default:
                raise PhosightError(
                    f"{key} is about currents, so it needs --simulator cortical or another that takes µA"
                )

    def _require_within_device(self) -> None:
        device = self.device
        if device is None:
            if self.units is not None:
                raise PhosightError("units counts stimulators, so it needs --stimulator")
            return
        for key in ("channels", "levels", "max_amplitude"):
            if (given := getattr(self, key) or 0) > (most := getattr(device, key)):
                raise PhosightError(f"{key} = {given:g} is more than the {most:g} of a {self.stimulator}")
        lowest, highest = device.frequencies
        if not lowest <= self.frequency <= highest:
            raise PhosightError(f"a {self.stimulator} gives {lowest:g} to {highest:g} Hz, not {self.frequency:g}")
        if self.pulse_width < device.shortest_phase_us:
            raise PhosightError(f"a {self.stimulator} gives no pulse_width under {device.shortest_phase_us:g} µs")

    def _amplitudes(self, scale: Scale) -> tuple[float, int]:
        """The size of one step, and the number of steps."""
        device = self.device if scale.unit == MICROAMPS else None
        top_level = (self.levels or (self.device.levels if self.device else scale.levels)) - 1
        largest = self.max_amplitude or (device.usual_amplitude if device else scale.largest)
        if self.max_charge is not None:
            largest = min(largest, self.max_charge / self.charge(1))
        if device is None:
            return largest / top_level, top_level
        step = math.floor(largest / top_level / device.resolution + 1e-9) * device.resolution
        if not step:
            raise PhosightError(
                f"{top_level + 1} levels up to {largest:.4g} µA are finer than a {self.stimulator} gives"
            )
        return step, top_level

    def _groups(self, phosphenes: PhospheneMap, stimulator: np.ndarray) -> np.ndarray:
        stated = rasters.stated_groups(phosphenes)
        if stated is None:
            count = self._wanted_groups
            self._require_room(count, f"{count} raster group(s)")
            if self.raster_pattern == "sequential":
                return np.arange(len(phosphenes)) % count
            return rasters.chequerboard(phosphenes, count, stimulator)
        count = int(stated.max()) + 1
        if self.raster_groups not in (None, count):
            raise PhosightError(
                f"raster_groups = {self.raster_groups}, but the map has {count}: "
                f"pass --raster-groups {count}, or read the map with --column group=ignore"
            )
        self._require_room(count, f"the map's {count} raster group(s)")
        return stated

    def _require_room(self, count: int, groups: str) -> None:
        if count * self.slot_us * self.frequency > 1e6:
            raise PhosightError(
                f"{groups} of {self.pulse_width:g} µs biphasic pulses do not fit in one period at {self.frequency:g} Hz"
            )

    def _stimulators(self, phosphenes: PhospheneMap) -> np.ndarray:
        if self.device is None:
            return np.zeros(len(phosphenes), np.int64)
        stimulator = rasters.stimulator_numbers(phosphenes, self.device.outputs)
        if (needed := stimulator.max() + 1) > (self.units or 1):
            raise PhosightError(
                f"one {self.stimulator} has {self.device.outputs} channels, so this map's {len(phosphenes)} electrodes "
                f"on channels up to {rasters.channel_numbers(phosphenes).max()} need {needed}: "
                f"if you have them, pass --units {needed}"
            )
        return stimulator

    def _active(self, electrodes: int) -> int | None:
        if self.max_active is None:
            return None
        if not self.max_active.endswith("%"):
            return min(int(self.max_active), electrodes)
        count = math.floor(float(self.max_active[:-1]) * electrodes / 100 + 1e-9)
        if count < 1:
            raise PhosightError(f"max_active = {self.max_active} of {electrodes} electrodes allows none")
        return count
