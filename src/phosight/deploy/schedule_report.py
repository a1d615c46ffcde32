"""What a schedule delivers: each electrode's charge and duty, and the timing of one frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from phosight.evaluation.pages import Section, write_page
from phosight.implant.limits import Budget
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.rasters import channel_numbers
from phosight.implant.trains import Clock
from phosight.implant.usage import Usage

_LISTED, _PLOTTED_PERIODS, _NAMED = 8, 12, 30


class Trains(NamedTuple):
    """One frame, and an entry for each electrode that is on in it. Times are seconds and amplitudes µA."""

    frame: str
    start: float
    end: float
    electrodes: np.ndarray
    amplitudes: np.ndarray
    onsets: np.ndarray
    pulses: np.ndarray


class Delivery:
    """Sums over a schedule that lasts `seconds`. It keeps one frame: that called `frame`, or else the busiest."""

    def __init__(
        self, phosphenes: PhospheneMap, budget: Budget, clock: Clock, seconds: float, frame: str | None
    ) -> None:
        self.map, self.budget, self.clock, self.seconds, self._wanted = phosphenes, budget, clock, seconds, frame
        self.trains, self.pulses = np.zeros((2, len(phosphenes)), np.int64)
        self.largest, self.nanocoulombs = np.zeros((2, len(phosphenes)))
        self.shown: Trains | None = None

    def add(self, trains: Trains) -> None:
        on = trains.electrodes
        self.trains[on] += 1
        self.pulses[on] += trains.pulses
        self.largest[on] = np.maximum(self.largest[on], trains.amplitudes)
        self.nanocoulombs[on] += trains.amplitudes * self.budget.limits.charge(1) * trains.pulses
        if self._wanted in (None, trains.frame) and (self.shown is None or len(on) > len(self.shown.electrodes)):
            self.shown = trains

    def by_electrode(self) -> pd.DataFrame:
        channel = channel_numbers(self.map)
        return pd.DataFrame(
            {
                "electrode": self.map.names,
                "channel": pd.Series(channel, dtype="Int64").where(channel >= 0),
                "group": self.budget.group_names(self.map),
                "trains": self.trains,
                "pulses": self.pulses,
                "peak_nc_per_phase": self.largest * self.budget.limits.charge(1),
                "charge_uc": self.nanocoulombs / 1000,
                "charge_uc_per_s": self.nanocoulombs / 1000 / self.seconds,
                "duty": np.minimum(self.pulses * self.clock.period / self.seconds, 1),
            }
        )


def write_report(path: Path, source: str, delivery: Delivery, usage: Usage) -> None:
    assert delivery.shown is not None
    limits, electrodes = delivery.budget.limits, delivery.by_electrode()
    peaks = pd.DataFrame(
        [(peak.limit, peak.used, peak.allowed) for peak in usage.peaks.values()],
        columns=["limit", "most used", "allowed"],
        dtype=object,
    )
    summary = (
        f"{delivery.trains.sum():,} trains with {delivery.pulses.sum():,} pulses of {limits.pulse_width:g} µs a phase, "
        f"at {limits.frequency:g} Hz, in {usage.frames:,} frame(s) over {delivery.seconds:.4g} s. "
        "They meet the limits below, where a dash means that none was set. That says nothing about harm to tissue."
    )
    timing = (
        f"Each mark is one biphasic pulse, coloured by raster group. At most {_PLOTTED_PERIODS} periods are shown, "
        f"and the frame lasts {1000 * (delivery.shown.end - delivery.shown.start):.4g} ms."
    )
    charge = (
        "Charge counts one polarity. Duty is the share of the whole schedule's periods in which an electrode fires. "
        f"The table lists up to {_LISTED} electrodes, those with most charge; the CSV file beside this page has all."
    )
    most = electrodes.nlargest(_LISTED, "charge_uc")
    sections = [
        Section("Limits", summary, table=peaks),
        Section(f"Timing of frame {delivery.shown.frame}", timing, figure=_timing(delivery, delivery.shown)),
        Section("Charge and duty", charge, table=most, figure=_on_the_map(delivery, electrodes)),
    ]
    write_page(path, f"Pulses for {source}", sections)


def _timing(delivery: Delivery, trains: Trains) -> Figure:
    figure = Figure((10, 5.5), layout="constrained")
    raster, total = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    clock, groups = delivery.clock, delivery.budget.group[trains.electrodes]
    width, row = 1000 * clock.pulse_seconds, 0
    for group in np.unique(groups):
        members, colour = np.flatnonzero(groups == group), colormaps["tab10"](group % 10)
        count = min(trains.pulses[members[0]], _PLOTTED_PERIODS)
        onsets = 1000 * (trains.onsets[members[0]] - trains.start + np.arange(count) * clock.period)
        raster.broken_barh([(onset, width) for onset in onsets], (row - 0.5, len(members)), color=colour, linewidth=0)
        total.bar(onsets, trains.amplitudes[members].sum(), width, align="edge", color=colour)
        row += len(members)
    if row <= _NAMED:
        names = [delivery.map.names[each] for each in trains.electrodes[np.argsort(groups, kind="stable")]]
        raster.set_yticks(range(row), names, parse_math=False)
    shown = 1000 * min(trains.end - trains.start, _PLOTTED_PERIODS * clock.period)
    raster.set(ylabel="electrodes that are on, by group", ylim=(max(row, 1) - 0.5, -0.5))
    total.set(xlabel="ms from the frame's start", ylabel="total µA", xlim=(0, shown))
    return figure


def _on_the_map(delivery: Delivery, electrodes: pd.DataFrame) -> Figure:
    figure, live = Figure((10, 3.3), layout="constrained"), ~delivery.map.dead
    x, y, size = delivery.map.x[live], delivery.map.y[live], min(12_000 / live.sum(), 60)
    groups, *others = figure.subplots(1, 3, sharey=True)
    groups.scatter(x, y, size, colormaps["tab10"](delivery.budget.group[live] % 10), linewidths=0)
    groups.set(title="raster group", xlabel="degrees", ylabel="degrees", aspect="equal")
    for axes, column, title in zip(others, ("charge_uc", "duty"), ("charge (µC)", "duty"), strict=True):
        figure.colorbar(axes.scatter(x, y, size, electrodes[column][live], vmin=0, linewidths=0), shrink=0.8)
        axes.set(title=title, xlabel="degrees", aspect="equal")
    return figure
