"""Gaze tracks: a table of time, x and y."""

import numpy as np

from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.common.tables import name_and_unit, read_table

_SECONDS = dict.fromkeys(["", "s", "sec", "seconds"], 1.0) | {"ms": 1e-3}
_DEGREES = dict.fromkeys(["", "deg", "degrees", "dva"], 1.0) | {"rad": 180 / np.pi}
_COLUMNS = {"time": _SECONDS, "x": _DEGREES, "y": _DEGREES}


def _headings(cells: list[str]) -> list[tuple[str, str]]:
    return [name_and_unit(cell, {*_SECONDS, *_DEGREES, "px", "pixels"}) for cell in cells]


class Gaze:
    """Where the eye points, in degrees right and up. Each sample holds until the next, and through blinks."""

    def __init__(self, path: PathLike) -> None:
        table = read_table(
            path, "gaze track", lambda row: _COLUMNS.keys() <= dict(_headings(row)).keys(), "time, x and y"
        )
        headings, columns = _headings(table.header), []
        for name, units in _COLUMNS.items():
            index = [heading[0] for heading in headings].index(name)
            if headings[index][1] not in units:
                raise PhosightError(f"{table.source}: give {table.header[index]!r} in seconds or degrees")
            columns.append(np.array(table.numbers(index, required=name == "time")) * units[headings[index][1]])
        samples = np.column_stack(columns)
        problems = {"time goes backwards": np.diff(columns[0], prepend=-np.inf) < 0}
        problems["gaze is over 90° off centre; are these pixels, not degrees?"] = (np.abs(samples[:, 1:]) > 90).any(1)
        for problem, wrong in problems.items():
            if wrong.any():
                raise table.error(table.rows[int(np.argmax(wrong))][0], problem)
        self.samples = samples[np.isfinite(samples).all(1)]
        if not len(self.samples):
            raise PhosightError(f"{table.source} has no row with both x and y")

    def at(self, time: float) -> tuple[float, float]:
        _, x, y = self.samples[max(int(np.searchsorted(self.samples[:, 0], time + 1e-9)) - 1, 0)]
        return x, y
