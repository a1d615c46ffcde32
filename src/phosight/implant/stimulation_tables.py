"""Stimulation tables: a row per frame, and a column per electrode."""

import contextlib
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from phosight.common import files, units
from phosight.common.columns import TIME_NAMES, name_and_unit
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.common.tables import Row, Table, csv_text, from_text, open_table

_BLOCK_VALUES = 2**18
_NUMERAL = re.compile(r"[+-]?[\d.,]*\d(e[+-]?\d+)?", re.IGNORECASE)
_TIME = re.compile(r"[+-]?[\d.,:]*\d(e[+-]?\d+)?( ?m?s)?", re.IGNORECASE)
_OUR_TIME = re.compile(r"-?\d+\.\d{6}")
_LONGEST_PLAIN_STEP = 5


@contextlib.contextmanager
def stimulation_writer(path: Path, electrodes: list[str]) -> Iterator[Callable[[str, np.ndarray], None]]:
    """Yield a function that adds one frame's row. Values keep every digit of their float32."""
    with path.open("w", encoding="utf-8", newline="") as table:
        table.write(csv_text([["frame", *electrodes]]))

        def add(frame: str, values: np.ndarray) -> None:
            levels, which = np.unique(values, return_inverse=True)
            texts = np.array([np.format_float_positional(level + 0, trim="-") for level in levels], dtype=object)
            table.write(f"{csv_text([[frame]])[:-1]},{','.join(texts[which])}\n")

        yield add


class StimulationTable:
    """A table whose columns are matched to `electrodes` by name. Its values stay on disk until they are asked for.

    Opening checks every row. `frames` holds each row's label, `times` its time in seconds (None if the frames are
    stills), and `peak` each electrode's largest value.
    """

    def __init__(self, path: files.PathLike, electrodes: list[str]) -> None:
        self.path, self.electrodes = path, electrodes
        table = self._open()
        self._label, self._columns, self._remarks = _match_columns(table, electrodes)
        self.peak = np.zeros(len(electrodes), np.float32)
        labels: list[Row] = []
        for row, values in self._read(table):
            labels.append((row[0], [table.text(row, self._label)]))
            np.maximum(self.peak, values, out=self.peak)
        self.frames = [from_text(cells[0]) for _, cells in labels]
        label_table = Table(table.source, [table.header[self._label]], iter(labels), table.separator.strip(","))
        self.times = _times(label_table)

    def __len__(self) -> int:
        return len(self.frames)

    def rows(self) -> Iterator[np.ndarray]:
        """Each frame's float32 values (N,), in the order of `electrodes`."""
        return (values for _, values in self._read(self._open()))

    def blocks(self) -> Iterator[np.ndarray]:
        """The rows, about a megabyte (frames, N) at a time."""
        rows = self.rows()
        while block := list(islice(rows, 1 + _BLOCK_VALUES // len(self.electrodes))):
            yield np.stack(block)

    def _open(self) -> Table:
        def is_header(cells: list[str]) -> bool:
            return (
                len(set(filter(None, cells))) > 1
                and any(map(_label_kind, cells))
                and not known.isdisjoint(from_text(cell).lower() for cell in cells)
            )

        known = {name.lower() for name in self.electrodes}
        expected = f"'frame' and then the electrode names, such as {self.electrodes[0]!r}; is this the right map?"
        return open_table(self.path, "stimulation table", is_header, expected)

    def _read(self, table: Table) -> Iterator[tuple[Row, np.ndarray]]:
        # Tables repeat a few levels, so each spelling is parsed once.
        parsed: dict[str, float] = {}
        for row in table.stream:
            table.check_is_data(row)
            number, cells = row
            # Remarks are ignored, but numbers may be electrodes of another map.
            if unknown := [table.header[index] for index in self._remarks if _NUMERAL.fullmatch(cells[index])]:
                raise table.error(number, f"column {unknown[0]!r} is no electrode of the map: remove it")
            texts = [cells[index] for index in self._columns]
            if len(parsed) > _BLOCK_VALUES:
                parsed.clear()
            if not parsed.keys() >= set(texts):
                table.note_decimal_marks([row])
                parsed |= {cells[i]: _amount(table, row, i) for i in self._columns if cells[i] not in parsed}
            yield row, np.fromiter(map(parsed.__getitem__, texts), np.float32, len(texts))


def _amount(table: Table, row: Row, column: int) -> float:
    value = table.number(row, column)
    if not 0 <= value < 1e38:
        raise table.error(row[0], "stimulation must be finite and not negative")
    return value


def _label_kind(heading: str) -> str | None:
    name = name_and_unit(heading)[0]
    return "time" if re.fullmatch(TIME_NAMES, name) else "frame" if name == "frame" else None


def _match_columns(table: Table, electrodes: list[str]) -> tuple[int, list[int], list[int]]:
    """The column that labels the frames, each electrode's column, and the other columns that have a heading."""
    fold = str.lower if len({name.lower() for name in electrodes}) == len(electrodes) else str
    names, known = [fold(from_text(cell)) for cell in table.header], {fold(name) for name in electrodes}
    kinds = {index: kind for index, cell in enumerate(table.header) if (kind := _label_kind(cell))}
    labels = [index for index in kinds if names[index] not in known] or [min(kinds)]
    given = [(name, index) for index, name in enumerate(names) if name and index not in labels]
    column = dict(given)
    if len(column) != len(given) or len({kinds[index] for index in labels}) != len(labels):
        raise PhosightError(f"{table.source} has two columns of the same name or meaning: remove one")
    if missing := [name for name in electrodes if fold(name) not in column]:
        raise PhosightError(f"{table.source} has no column for electrode {missing[0]!r}; is this the right map?")
    label = max(labels, key=lambda index: kinds[index] == "time")
    return label, [column[fold(name)] for name in electrodes], [index for name, index in given if name not in known]


def _times(labels: Table) -> np.ndarray | None:
    """Seconds, from a table of the one column that labels the frames; None for names or a mere count."""
    labels.load()
    heading, texts = labels.header[0], [from_text(text) for text in labels.texts(0)]
    unit = name_and_unit(heading)[1]
    remedy = "head the column 'frame (s)' or 'frame (ms)'"
    if unit not in units.SECONDS:
        raise PhosightError(f"{labels.source}: {heading!r} has no unit of time; {remedy}")
    if not unit and _label_kind(heading) == "frame":
        mostly_times = 2 * sum(bool(_TIME.fullmatch(text)) for text in texts) > len(texts)
        if len(texts) == 1 or not mostly_times or all(text.isdecimal() for text in texts):
            return None
    times = np.array([labels.number(row, 0, units.SECONDS, unit) for row in labels.rows])
    steps, ours = np.diff(times), heading == "frame" and all(map(_OUR_TIME.fullmatch, texts))
    if ours and (steps <= 0).any():
        log.warning(f"the times in {labels.source} do not rise, so its rows are stills; encode the video again")
        return None
    labels.refuse([False, *(steps <= 0)], "time does not rise: put the rows in order")
    bare = not unit and not ours and all(map(_NUMERAL.fullmatch, texts))
    if bare and len(steps) and np.median(steps) > _LONGEST_PLAIN_STEP:
        raise PhosightError(f"{labels.source}: steps of {np.median(steps):g} could be seconds or ms; {remedy}")
    return times
