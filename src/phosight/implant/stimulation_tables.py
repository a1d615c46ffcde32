"""Stimulation tables: a row per frame, and a column per electrode."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.tables import csv_text, from_text, name_and_unit, read_table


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


def _is_frame(heading: str) -> bool:
    return name_and_unit(heading, ())[0] == "frame"


def read_stimulation(path: files.PathLike, electrodes: list[str]) -> tuple[list[str], np.ndarray]:
    """Frame names and values (frames, N), with columns matched to electrodes by name."""

    def is_header(cells: list[str]) -> bool:
        return len(cells) > 1 and any(map(_is_frame, cells))

    table = read_table(path, "stimulation table", is_header, "'frame' and then the electrode names")
    first = next(index for index, cell in enumerate(table.header) if _is_frame(cell))
    given = [(from_text(cell), index) for index, cell in enumerate(table.header) if index != first and cell]
    fold = str.lower if len({name.lower() for name in electrodes}) == len(electrodes) else str
    column, known = {fold(name): index for name, index in given}, {fold(name) for name in electrodes}
    if len(column) != len(given):
        raise PhosightError(f"{table.source} has two columns of the same name")
    if missing := [name for name in electrodes if fold(name) not in column]:
        raise PhosightError(f"{table.source} has no column for electrode {missing[0]!r}; is this the right map?")
    # Remarks are ignored, but numbers may be electrodes of another map.
    if unknown := [name for name, index in given if fold(name) not in known and table.rows[0][1][index][:1].isdigit()]:
        raise PhosightError(f"{table.source} has a column {unknown[0]!r} that is no electrode of the map")
    values = np.stack([np.array(table.numbers(column[fold(name)]), dtype=np.float32) for name in electrodes], 1)
    if (wrong := (~np.isfinite(values) | (values < 0)).any(1)).any():
        raise table.error(table.rows[int(np.argmax(wrong))][0], "stimulation must be finite and not negative")
    return [from_text(name) for name in table.texts(first)], values
