"""Gaze tracks: a table of time, x and y."""

from collections.abc import Sequence

import numpy as np

from phosight.common import units
from phosight.common.columns import TIME_NAMES, Columns, Vocabulary
from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.common.progress import log
from phosight.common.tables import read_table

_NAMES = {"time": TIME_NAMES, "x": "(gaze|eye) ?x|x gaze", "y": "(gaze|eye) ?y|y gaze"}
_EXPECTED = 'time, x and y; name other headings with --gaze-column "HEADING=time (ms)"'
_SLACK_SECONDS = 0.1


class Gaze:
    """Where the eye points, in degrees right and up. Each sample holds until the next, and through blinks.

    `offset` is the track's time, in seconds, at the video's time 0. `column` states what headings mean.
    """

    def __init__(self, path: PathLike, offset: float = 0, column: Sequence[str] = ()) -> None:
        vocabulary = Vocabulary(_NAMES, column, "--gaze-column")
        table = read_table(path, "gaze track", lambda cells: vocabulary.meanings(cells) >= set(_NAMES), _EXPECTED)
        for row in table.rows:
            table.check_is_data(row)
        columns = Columns(table, vocabulary)
        time_column, x_column, y_column = filter(None, map(columns.find, _NAMES))
        times = columns.numbers(time_column, units.SECONDS, required=True)
        points = np.column_stack([columns.numbers(each, units.DEGREES) for each in (x_column, y_column)])
        table.refuse(np.diff(times, prepend=-np.inf) < 0, "time goes backwards")
        table.refuse((np.abs(points) > 90).any(1), "gaze is over 90° off centre; are these pixels, not degrees?")
        # A lone sample is a fixed gaze, and holds for good.
        step = float(np.median(np.diff(times))) if len(times) > 1 else np.inf
        like_milliseconds = 10 <= step < np.inf or (step >= 0.4 and np.ptp(times) >= 100)
        if like_milliseconds and not time_column.unit and columns.is_bare(time_column):
            problem = f"has steps of {step:g}, whose unit is ambiguous;"
            raise columns.error(time_column, problem, "time (ms)", "time (s)")
        self.samples = np.column_stack([times - offset, points])[np.isfinite(points).all(1)]
        if not len(self.samples):
            raise PhosightError(f"{table.source} has no row with both x and y")
        self._source, self._offset, self._span, self._step = table.source, offset, (times[0], times[-1]), step
        if unused := [each.heading for each in columns.unused() if each.heading]:
            log.info(f"ignored columns of the gaze track: {', '.join(unused)}")

    def at(self, time: float) -> tuple[float, float]:
        """The gaze at a time of the video, which the track must cover."""
        first, last = self._span
        if not first - _SLACK_SECONDS <= time + self._offset <= last + self._step + _SLACK_SECONDS:
            raise PhosightError(
                f"{self._source} runs from {first:.3f} to {last:.3f} s and does not cover the video at {time:.2f} s: "
                "give the track's time at the video's start with --gaze-offset, or trim with --start and --end"
            )
        _, x, y = self.samples[max(int(np.searchsorted(self.samples[:, 0], time + 1e-6)) - 1, 0)]
        return x, y
