"""A stimulation table to timed pulse trains. Nothing here talks to hardware."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.common.settings import Settings, given_only
from phosight.common.tables import csv_text, write_frame
from phosight.deploy.schedule_report import Delivery, Trains, write_report
from phosight.encoders.patient import Patient
from phosight.implant.limits import Budget, Limits, Scale
from phosight.implant.map_view import notices
from phosight.implant.phosphene_map import THRESHOLD_TRAIN, PhospheneMap
from phosight.implant.pulses import GAP_US, MICROAMPS
from phosight.implant.rasters import channel_numbers
from phosight.implant.stimulation_tables import StimulationTable
from phosight.implant.trains import Clock
from phosight.implant.usage import Usage, usage_of
from phosight.model.model import Model
from phosight.runs.loading import PERCEPT_ONLY, ModelSource, open_patient, run_files

HEADER = "frame,start_s,electrode,channel,group,amplitude_ua,phase_us,gap_us,frequency_hz,pulses"
_ANY_LEVELS = 2**24


class ScheduleOptions(Settings):
    """`current` is the µA that a 1 in the table stands for. `duration` and `rest` time stills, in seconds."""

    current: float | None = Field(default=None, gt=0)
    duration: float | None = Field(default=None, gt=0, le=3600)
    rest: float | None = Field(default=None, ge=0, le=3600)
    frame: str | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class _Currents:
    """A table, in µA."""

    table: StimulationTable
    per_unit: float | None

    def blocks(self) -> Iterator[np.ndarray]:
        for block in self.table.blocks():
            yield block if self.per_unit is None else (block.astype(np.float64) * self.per_unit).round(3)


def schedule(
    stimulation: files.PathLike, *, map: ModelSource | PhospheneMap, out: files.PathLike, **settings: Any
) -> Path:
    """Write a row per pulse train to `out`, and beside it `STEM-electrodes.csv` and `STEM-report.html`.

    A run as `map` brings its limits, and keywords change them. A table that exceeds any limit is refused.
    """
    settings = given_only(settings)
    options = ScheduleOptions.split_off(settings)
    stated = {key: settings.pop(key) for key in Limits.model_fields if key in settings}
    if key := min(settings.keys() & PERCEPT_ONLY, default=None):
        raise PhosightError(f"{key} would have no effect here: it changes the percept, not the pulses")
    source = files.existing(stimulation, "stimulation table")
    of_run = run_files(map) if isinstance(map, str | os.PathLike) else []
    pulses, electrodes, report = _outputs(out, options.overwrite, [source, map, *of_run])
    patient, _ = open_patient(settings | {"map": map}, {"simulator": "cortical"} | stated)
    phosphenes = patient.sites.map
    for line in notices(phosphenes, patient.sites.field):
        log.info(line)
    currents = _currents(StimulationTable(source, phosphenes.names), patient.budget, options.current)
    budget = _budget(patient, stated, options.current, fixed_levels=bool(of_run) or isinstance(map, Model))
    starts, ends = _frame_times(currents.table, patient, budget.limits, options)
    if options.frame is not None and options.frame not in currents.table.frames:
        raise PhosightError(f"{source.name} has no frame {options.frame!r}; its first is {currents.table.frames[0]!r}")
    usage = _checked(currents, budget, patient.sites.usable)
    clock = Clock(budget.limits, budget.groups, starts[0])
    delivery = Delivery(phosphenes, budget, clock, ends[-1] - starts[0], options.frame)
    with files.atomic(pulses) as scratch:
        _write_trains(scratch, _trains(currents, budget, clock, starts, ends), delivery)
        write_frame(electrodes, delivery.by_electrode())
        write_report(report, source.name, delivery, usage)
    return pulses


def _outputs(out: files.PathLike, overwrite: bool, inputs: list[object]) -> list[Path]:
    pulses = Path(out).expanduser()
    if pulses.is_dir():
        raise PhosightError(f"{out} is a folder: give --out a file, such as {pulses / 'pulses.csv'}")
    paths = [pulses, *(pulses.with_name(f"{pulses.stem}-{name}") for name in ("electrodes.csv", "report.html"))]
    files.protect_inputs(paths, inputs)
    return [files.unused(path, overwrite) for path in paths]


def _currents(table: StimulationTable, own: Budget, current: float | None) -> _Currents:
    """No current is ever made up, and none is scaled by mistake."""
    name, peak = Path(table.path).name, float(table.peak.max())
    most = 1 if own.has_current else own.full_scale
    if peak > most * (1 + 1e-6) and (current is not None or not own.has_current):
        remedy = "leave out --current" if own.has_current else "pass --simulator cortical, and no --current"
        frame = next(label for label, row in zip(table.frames, table.rows(), strict=True) if row.max() == peak)
        raise PhosightError(
            f"{name} has an amplitude of {peak:g} in frame {frame}, where {most:g} is full scale; if it is µA, {remedy}"
        )
    if current is None and (not own.has_current or 0 < peak <= 1):
        holds = "shares of full brightness" if own.has_current else own.unit or "shares of full brightness"
        raise PhosightError(f"{name} holds {holds}, not currents: give the µA that a 1 stands for with --current")
    return _Currents(table, current)


def _budget(patient: Patient, stated: dict[str, Any], current: float | None, fixed_levels: bool) -> Budget:
    """The limits in µA. They are as stated, where an encoder's are rounded down to whole steps."""
    own, scale = patient.budget, patient.simulator.scale
    if not own.has_current and current is not None:
        stated = {"max_amplitude": current * own.full_scale} | stated
    limits = own.limits.changed(**stated)
    limits.refuse_idle_pattern(stated, patient.sites.map)
    device = limits.device
    largest = limits.max_amplitude or (device.usual_amplitude if device else scale.largest)
    levels = limits.levels or (device.levels if device else scale.levels if fixed_levels else _ANY_LEVELS)
    budget = limits.budget(patient.sites.map, Scale(MICROAMPS, largest, levels))
    return replace(budget, step=largest / (levels - 1), top_level=levels - 1)


def _frame_times(
    table: StimulationTable, patient: Patient, limits: Limits, options: ScheduleOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's start and end. A frame of a clip lasts until the next, and the last as long as the median."""
    times = table.times
    if times is not None and len(times) > 1:
        if options.duration is not None or options.rest is not None:
            raise PhosightError(f"duration and rest are for stills, and {Path(table.path).name} has its own times")
        return times, np.append(times[1:], times[-1] + np.median(np.diff(times)))
    duration = options.duration or max(_simulated_seconds(patient), 1 / limits.frequency)
    rest = 1 if options.rest is None else options.rest
    # Stills that are whole periods apart all get the same trains.
    apart = math.ceil((duration + rest) * limits.frequency - 1e-9) / limits.frequency if rest else duration
    starts = np.arange(len(table)) * apart if times is None else times
    log.info(f"the rows are stills: each is stimulated for {duration:.4g} s, and they start {apart:.4g} s apart")
    return starts, starts + duration


def _simulated_seconds(patient: Patient) -> float:
    """How long the simulator shows a still. One without time gets the train with which thresholds are measured."""
    fps = patient.simulator.settings().get("fps")
    return patient.simulator.still_seconds or (1 / fps if fps else THRESHOLD_TRAIN["threshold_duration"] / 1000)


def _checked(currents: _Currents, budget: Budget, usable: np.ndarray) -> Usage:
    usage = usage_of(currents.blocks(), currents.table.frames, budget, usable)
    if exceeded := usage.exceeded():
        name = Path(currents.table.path).name
        raise PhosightError(f"{name} exceeds a limit, so nothing was scheduled: {'; '.join(map(str, exceeded))}")
    return usage


def _trains(
    currents: _Currents, budget: Budget, clock: Clock, starts: np.ndarray, ends: np.ndarray
) -> Iterator[Trains]:
    rows = (row for block in currents.blocks() for row in block)
    for frame, start, end, row in zip(currents.table.frames, starts, ends, rows, strict=True):
        onsets, counts = clock.trains(start, end)
        on = np.flatnonzero(row)
        on = on[np.argsort(onsets[budget.group[on]], kind="stable")]
        trains = Trains(frame, start, end, on, row[on], onsets[budget.group[on]], counts[budget.group[on]])
        _require_deliverable(trains, budget.limits)
        yield trains


def _require_deliverable(trains: Trains, limits: Limits) -> None:
    lasts, device = f"frame {trains.frame} lasts {1000 * (trains.end - trains.start):.4g} ms", limits.device
    if not trains.pulses.all():
        raise PhosightError(
            f"{lasts}, less than one period at {limits.frequency:g} Hz, so some electrodes would get no pulse: "
            "raise --frequency, or use longer frames"
        )
    if device is None:
        return
    if (trains.pulses > device.most_pulses).any():
        raise PhosightError(
            f"{lasts}, which takes {trains.pulses.max()} pulses, and a train of a {limits.stimulator} has at most "
            f"{device.most_pulses}: repeat its row as several shorter frames"
        )
    steps = trains.amplitudes / device.resolution
    if (between := np.abs(steps - steps.round()) > 1e-4).any():
        raise PhosightError(
            f"frame {trains.frame} has an amplitude of {trains.amplitudes[between][0]:g} µA, "
            f"and a {limits.stimulator} gives steps of {device.resolution:g} µA: round the amplitudes to them"
        )


def _write_trains(path: Path, frames: Iterator[Trains], delivery: Delivery) -> None:
    # A table has millions of trains but few distinct cells, so each cell is made into text once.
    phosphenes, limits = delivery.map, delivery.budget.limits
    wiring = zip(phosphenes.names, channel_numbers(phosphenes), delivery.budget.group_names(phosphenes), strict=True)
    electrodes = np.array([csv_text([cells])[:-1] for cells in wiring], dtype=object)
    pulse = f"{limits.pulse_width:.12g},{GAP_US},{limits.frequency:.12g}"
    with path.open("w", encoding="utf-8", newline="") as table:
        table.write(f"{HEADER}\n")
        for trains in frames:
            delivery.add(trains)
            frame = csv_text([[trains.frame]])[:-1]
            cells = _texts(trains.onsets.round(6)), electrodes[trains.electrodes], _texts(trains.amplitudes)
            table.writelines(
                f"{frame},{onset},{electrode},{amplitude},{pulse},{count}\n"
                for onset, electrode, amplitude, count in zip(*cells, trains.pulses.tolist(), strict=True)
            )


def _texts(values: np.ndarray) -> np.ndarray:
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([np.format_float_positional(value + 0, trim="-") for value in distinct], dtype=object)[which]
