"""Whose electrodes a map's rows are, what they are called, and which of them are dead."""

import re
from collections.abc import Sequence

import numpy as np

from phosight.common.columns import IGNORE, Column, Columns, is_named
from phosight.common.errors import PhosightError
from phosight.common.tables import from_text
from phosight.implant.map_headings import MARK_LEGENDS, MARKS
from phosight.implant.map_options import MapOptions
from phosight.implant.retina import EYES


def choose_rows(columns: Columns, conditions: Sequence[str]) -> None:
    """Keep the rows that meet every `HEADING=VALUE`, and require that they belong to one participant and session."""
    for condition in conditions:
        _keep_rows(columns, condition)
    for column in columns.each("participant", "eye"):
        values = _distinct(columns.texts(column))
        if len(values) > 1:
            choice = f'choose one with --where "{column.heading}={values[0]}"; to take them as one map,'
            raise columns.error(column, f"mixes {', '.join(values[:12])}: {choice}", IGNORE)


def _distinct(texts: list[str]) -> list[str]:
    return list({_folded(text): text for text in texts if text}.values())


def _folded(text: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", " ".join(text.lower().split()))


def _keep_rows(columns: Columns, condition: str) -> None:
    table, (name, equals, value) = columns.table, (part.strip() for part in condition.partition("="))
    column = next((each for each in columns.all if is_named(each.position, each.heading, name)), None)
    if not equals or column is None:
        raise PhosightError(f"--where {condition} must be column=value; {table.source} has {', '.join(table.header)}")
    texts = columns.texts(column)
    present = _distinct(texts)
    # A label given once above its rows is what merged cells become in a text file.
    labels_blocks = bool(texts[0]) and len(present) == sum(map(bool, texts))
    if value and (column.meaning in ("participant", "eye") or labels_blocks):
        table.refuse([not text for text in texts], f"{column.heading} is blank, so --where cannot tell: fill it in")
    table.rows = [row for row, text in zip(table.rows, texts, strict=True) if _folded(text) == _folded(value)]
    if not table.rows:
        raise PhosightError(f"no row of {table.source} has {condition}; that column holds {', '.join(present[:12])}")


def name_column(columns: Columns) -> Column | None:
    stated = [column for column in columns.each("name", "electrode", "id") if column.stated]
    if stated:
        return columns.find(stated[0].meaning)
    return columns.find("name") or columns.find("electrode") or columns.find("channel") or columns.find("id")


def read_names(columns: Columns, column: Column) -> list[str]:
    first_row: dict[str, int] = {}
    for (number, _), text in zip(columns.table.rows, columns.texts(column), strict=True):
        name = from_text(text)
        if not name:
            raise columns.table.error(number, "the electrode has no name")
        if name in first_row:
            hint = "if the sheet mixes participants, choose one with --where column=value"
            hint += f"; if these are no names, {columns.remedy(column, IGNORE)}"
            raise columns.table.error(number, f"duplicate name {name!r}, first used in row {first_row[name]}; {hint}")
        first_row[name] = number
    return list(first_row)


def read_eye(columns: Columns, options: MapOptions) -> str | None:
    """The eye that the rows name, else that of the options. Other words in that column only tell maps apart."""
    column = columns.find("eye")
    words = _distinct(columns.texts(column)) if column else []
    eye = EYES.get(_folded(words[0]).removesuffix(" eye")) if words else None
    if eye is not None and eye != options.eye:
        options.refuse(["eye"], f"{columns.table.source} is of the {eye} eye")
    return eye or options.eye


def read_simulator(columns: Columns) -> str | None:
    """The simulator that a saved layout names."""
    column = columns.find("simulator")
    names = _distinct(columns.texts(column)) if column else []
    if column and len(names) > 1:
        raise columns.error(column, "must name one simulator for all rows;", IGNORE)
    return names[0].lower() if names else None


def read_dead(columns: Columns) -> np.ndarray:
    """An electrode is dead if any column says so."""
    dead = np.zeros(len(columns.table.rows), bool)
    for column in columns.each(*MARKS):
        dead |= _marked_dead(columns, column)
    return dead


def _marked_dead(columns: Columns, column: Column) -> np.ndarray:
    if not (
        column.stated or MARK_LEGENDS.fullmatch(column.unit) or column.unit.replace(" ", "") == f"1={column.meaning}"
    ):
        raise columns.error(column, "has a legend that leaves its sense in doubt;", "dead", "alive")
    marks = [_folded(text) for text in columns.texts(column)]
    dead, alive = (np.array([bool(re.fullmatch(words, mark)) for mark in marks]) for words in MARKS[column.meaning])
    if column.meaning == "status" and not alive.any():
        alive = np.array([not mark for mark in marks])
    if not (known := dead | alive).all():
        first = int(np.argmin(known))
        allowed = "good or bad" if column.meaning == "status" else "1 or 0, or yes or no"
        remedy = columns.remedy(column, *(["dead", "alive"] if column.meaning == "status" else []), IGNORE)
        problem = f"{column.heading} must be {allowed}, not {marks[first]!r}; mend it, or {remedy}"
        raise columns.table.error(columns.table.rows[first][0], problem)
    return dead
