"""What a table's columns mean: by their headings, or as the user states with `HEADING=MEANING (UNIT)`."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from phosight.common import numerals, units
from phosight.common.errors import PhosightError
from phosight.common.tables import Table

IGNORE = "ignore"
TIME_NAMES = r"t|time|time ?stamp|frame time|onset"
_BRACKETED = re.compile(r"(.*?)[(\[]([^()\[\]]*)[)\]][\s*:]*")
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=^[xy])(?=[A-Z])")
_LONGEST_HEADING = 200


def _as_pairs(given: Any) -> Any:
    if isinstance(given, Mapping):
        return [f"{key}={value}" for key, value in given.items()]
    return [given] if isinstance(given, str) else given


Pairs = Annotated[tuple[str, ...], BeforeValidator(_as_pairs)]
"""A setting of `KEY=VALUE` texts, which may also be given as one text or as a mapping."""


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split `Angle (rad)` or `x_deg` into lower-case words and a unit, which may be empty."""
    text, unit = units.spelling(_CAMEL_CASE.sub(" ", heading[:_LONGEST_HEADING])), ""
    if bracketed := _BRACKETED.fullmatch(text):
        text, unit = bracketed[1], bracketed[2].strip().removeprefix("in ")
    words = re.findall(r"[^\W_]+|%", text.lstrip("%"))
    if not unit and len(words) > 1 and words[-1] in units.ALL:
        unit = words.pop()
    return " ".join(words).removesuffix(" in"), unit


def same_heading(first: str, second: str) -> bool:
    return units.spelling(first).split() == units.spelling(second).split()


class Column(NamedTuple):
    """`meaning` is empty if the heading is not known. `stated` and `unit_stated` say what the user gave."""

    position: int
    heading: str
    meaning: str
    unit: str
    stated: bool = False
    unit_stated: bool = False


class Vocabulary:
    """Gives headings their meanings. `names` maps each meaning to a pattern; `flag` is how users state another."""

    def __init__(self, names: Mapping[str, str], statements: Sequence[str], flag: str) -> None:
        self.names, self.flag = {meaning: re.compile(pattern) for meaning, pattern in names.items()}, flag
        self.statements = [self._statement(text) for text in statements]

    def columns(self, header: list[str]) -> list[Column]:
        return [self._column(position, heading) for position, heading in enumerate(header)]

    def meanings(self, header: list[str]) -> set[str]:
        return {column.meaning for column in self.columns(header)}

    def _meaning(self, name: str) -> str:
        if name in self.names:
            return name
        return next((meaning for meaning, pattern in self.names.items() if pattern.fullmatch(name)), "")

    def _statement(self, text: str) -> tuple[str, str, str]:
        heading, _, said = text.rpartition("=")
        name, unit = name_and_unit(said)
        if units.spelling(said) in units.ALL:
            name, unit = "", units.spelling(said)
        meaning = IGNORE if name == IGNORE else self._meaning(name)
        if not heading.strip() or not (meaning or (unit and not name)):
            known = ", ".join([*self.names, IGNORE])
            raise PhosightError(f'{self.flag} {text}: write "HEADING=MEANING (UNIT)", with a meaning among {known}')
        return heading.strip(), meaning, unit

    def _column(self, position: int, heading: str) -> Column:
        name, unit = name_and_unit(heading)
        said = {each[1:] for each in self.statements if is_named(position, heading, each[0])}
        if len(said) > 1:
            raise PhosightError(f"{self.flag} gives {heading!r} two meanings: keep one")
        if not said:
            return Column(position, heading, self._meaning(name), unit)
        meaning, stated_unit = said.pop()
        return Column(position, heading, meaning or self._meaning(name), stated_unit or unit, True, bool(stated_unit))


def is_named(position: int, heading: str, name: str) -> bool:
    """Whether `name` is this column's heading, or its place, such as `#3`."""
    return name == f"#{position + 1}" or same_heading(heading, name)


class Columns:
    """A loaded table's columns by their meaning. It remembers which of them were used."""

    def __init__(self, table: Table, vocabulary: Vocabulary) -> None:
        self.table, self.flag, self.all = table, vocabulary.flag, vocabulary.columns(table.header)
        self.used: set[int] = set()
        for name, *_ in vocabulary.statements:
            if not any(is_named(column.position, column.heading, name) for column in self.all):
                present = ", ".join(filter(None, table.header))
                raise PhosightError(f"{self.flag} names {name!r}, but {table.source} has only {present}")

    def error(self, column: Column, problem: str, *meanings: str) -> PhosightError:
        """A refusal that ends with the remedy. `problem` ends with the punctuation that leads to it."""
        return PhosightError(
            f"{self.table.source}: column {column.heading!r} {problem} {self.remedy(column, *meanings)}"
        )

    def remedy(self, column: Column, *meanings: str) -> str:
        """The statements, one for each of `meanings`, that would settle a doubt about the column."""
        name = column.heading if self.table.header.count(column.heading) == 1 else ""
        name = name if name.isprintable() and name else f"#{column.position + 1}"
        return "say " + " or ".join(f'{self.flag} "{name}={meaning}"' for meaning in meanings)

    def each(self, *meanings: str) -> list[Column]:
        return [column for column in self.all if column.meaning in meanings]

    def find(self, meaning: str) -> Column | None:
        found = self.each(meaning)
        found = [column for column in found if column.stated] or found
        if meaning in ("x", "y"):
            # Beside a position in degrees, one in pixels or mm is unrelated.
            found = [column for column in found if column.unit in units.DEGREES] or found
        if len(found) > 1:
            raise self.error(found[1], f"is more than one {meaning!r} column, with {found[0].heading!r};", IGNORE)
        return found[0] if found else None

    def first(self, *meanings: str) -> Column | None:
        """The column that the user stated for one of these meanings, else that of the earliest meaning."""
        present = sorted(self.each(*meanings), key=lambda column: (not column.stated, meanings.index(column.meaning)))
        return self.find(present[0].meaning) if present else None

    def texts(self, column: Column) -> list[str]:
        self.used.add(column.position)
        return self.table.texts(column.position)

    def numbers(
        self, column: Column, scales: Mapping[str, float], required: bool = False, excused: np.ndarray | None = None
    ) -> np.ndarray:
        """Values in our unit, with NaN for blanks. Rows that are `excused` may hold words."""
        self.used.add(column.position)
        if column.unit in units.PIXELS:
            raise self.error(column, "is in pixels, whose size depends on the screen: give degrees, or", IGNORE)
        if column.unit not in scales:
            ours = next(filter(None, scales), "")
            meant = f"{column.meaning} ({ours})" if ours else column.meaning
            raise self.error(
                column, f"has the unit {column.unit!r}, which is none for {column.meaning};", meant, IGNORE
            )
        values = np.full(len(self.table.rows), np.nan)
        for index, row in enumerate(self.table.rows):
            try:
                values[index] = self.table.number(row, column.position, scales, column.unit, required)
            except PhosightError as error:
                if excused is None or not excused[index] or numerals.could_be_thousands(row[1][column.position]):
                    remedy = (
                        ""
                        if required or column.meaning in ("x", "y")
                        else f"; mend it, or {self.remedy(column, IGNORE)}"
                    )
                    raise PhosightError(f"{error}{remedy}") from None
        return values

    def is_bare(self, column: Column) -> bool:
        """Whether some number in the column carries no unit of its own."""
        return any(
            cells[column.position][-1:].isdigit() and ":" not in cells[column.position] for _, cells in self.table.rows
        )

    def unused(self) -> list[Column]:
        """The columns that hold something and were not read."""
        spare = [column for column in self.all if column.position not in self.used]
        return [each for each in spare if each.heading or any(cells[each.position] for _, cells in self.table.rows)]
