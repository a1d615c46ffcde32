"""Tables as people save them (text or workbooks), and CSV that spreadsheets open as text."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import charset_normalizer

from phosight.common import bounds, files, numerals, workbooks
from phosight.common.errors import PhosightError

if TYPE_CHECKING:
    import pandas as pd

IsHeader = Callable[[list[str]], bool]
Row = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

_HEADER_SEARCH_ROWS = 100
_SAMPLE_BYTES, _SAMPLE_ROWS = 2**20, 20
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average|median):?", re.IGNORECASE)
_REMEDY = "save the table as CSV, xlsx, xls or ods"


@dataclass
class Table:
    """A header and the rows under it. `stream` is read once; `load` moves it into `rows`."""

    source: str
    header: list[str]
    stream: Iterator[Row]
    separator: str = ""
    hidden: frozenset[int] = frozenset()
    rows: list[Row] = field(default_factory=list)
    decimal_marks: set[str] = field(default_factory=set)

    def load(self) -> None:
        self.rows = list(self.stream)
        self.note_decimal_marks(self.rows)

    def note_decimal_marks(self, rows: Iterable[Row]) -> None:
        # In plain CSV the first column holds names, and a comma there is no decimal mark.
        first = int(self.separator == ",")
        self.decimal_marks |= numerals.decimal_marks({cell for _, cells in rows for cell in cells[first:]})

    def error(self, row: int, problem: str) -> PhosightError:
        return PhosightError(f"{self.source}, row {row}: {problem}")

    def refuse(self, wrong: Iterable[object], problem: str) -> None:
        """Refuse the first loaded row for which `wrong` is true."""
        for (number, _), is_wrong in zip(self.rows, wrong, strict=True):
            if is_wrong:
                raise self.error(number, problem)

    def check_is_data(self, row: Row) -> None:
        """Refuse a row that its author may not have meant as data."""
        number, cells = row
        if number in self.hidden:
            raise self.error(number, "the row is hidden or struck through: show it plainly, or delete it")
        if _SUMMARY.fullmatch(label := next(filter(None, cells))):
            raise self.error(number, f"{label!r} looks like a summary of the other rows: remove it")

    def text(self, row: Row, column: int) -> str:
        number, cells = row
        if cells[column].startswith(workbooks.NO_VALUE):
            raise self.error(number, f"{self.header[column]} {cells[column].removeprefix(workbooks.NO_VALUE)}")
        return cells[column]

    def texts(self, column: int) -> list[str]:
        return [self.text(row, column) for row in self.rows]

    def number(
        self, row: Row, column: int, units: Mapping[str, float] | None = None, unit: str = "", required: bool = True
    ) -> float:
        """A cell's value, times the scale of its own unit or else of `unit`. A blank is refused or is NaN."""
        text, units, name = self.text(row, column), units or {"": 1.0}, self.header[column]
        try:
            value, own_unit = numerals.parse(text, self.decimal_marks or {"," if self.separator == ";" else "."})
        except ValueError as problem:
            raise self.error(row[0], f"{name} is {text!r}, which {problem}") from None
        if own_unit not in units or (own_unit and unit and units[own_unit] != units[unit]):
            raise self.error(row[0], f"{name} is {text!r}, which is not a number in the column's unit")
        if required and math.isnan(value):
            raise self.error(row[0], f"{name} is missing")
        return value * units[own_unit or unit]


def read_text(path: files.PathLike, what: str) -> str:
    """A text file in whichever common encoding it was saved."""
    found = _file(path, what)
    bounds.check(found.stat().st_size, bounds.TABLE_BYTES, f"bytes in {found.name}")
    content = found.read_bytes()
    return content.decode(_encoding(content, f"{what} {found.name} is not a text file")).removeprefix("\ufeff")


def read_table(path: files.PathLike, what: str, is_header: IsHeader, expected: str, sheet: str | None = None) -> Table:
    """The whole table whose header satisfies `is_header`, without title rows and blank rows."""
    found = _file(path, what)
    bounds.check(found.stat().st_size, bounds.TABLE_BYTES, f"bytes in {found.name}")
    table = open_table(found, what, is_header, expected, sheet)
    table.load()
    return table


def open_table(path: files.PathLike, what: str, is_header: IsHeader, expected: str, sheet: str | None = None) -> Table:
    """As `read_table`, but the rows are left in `stream`, so that a text file of any length fits in memory."""
    found = _file(path, what)
    if workbooks.is_workbook(found):
        table = _open_workbook(found, is_header, sheet)
    elif sheet is not None:
        raise PhosightError(f"{found.name} is not a workbook, so it has no sheet {sheet!r}: leave out --sheet")
    else:
        table = _open_delimited(found, what, is_header)
    if table is None:
        raise PhosightError(f"{found.name} has no header row with {expected}")
    sample = list(islice(table.stream, _SAMPLE_ROWS))
    if not sample:
        raise PhosightError(f"{table.source} has no rows under its header")
    table.note_decimal_marks(sample)
    table.stream = chain(sample, table.stream)
    return table


def _file(path: files.PathLike, what: str) -> Path:
    found = files.existing(path, what)
    if found.is_dir():
        raise PhosightError(f"{what} {path} is a folder, not a file")
    return found


def _encoding(content: bytes, refusal: str) -> str:
    matches = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise PhosightError(refusal)
    return match.encoding


def _open_delimited(path: Path, what: str, is_header: IsHeader) -> Table | None:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES and (end := sample.rfind(b"\n")) > 0:
        sample = sample[: end + end % 2]  # Whole characters, in UTF-16 too.
    encoding = _encoding(sample, f"{what} {path.name} is neither text nor a workbook: {_REMEDY}")
    # The right separator is the one under which the header appears.
    for separator in ",;\t| ":
        if table := _under_header(path.name, _split_lines(path, encoding, separator), is_header, separator):
            return table
    return None


def _split_lines(path: Path, encoding: str, separator: str) -> Iterator[list[str]]:
    try:
        with path.open(encoding="utf_8_sig" if encoding == "utf_8" else encoding) as file:
            lines = (" ".join(line.split()) for line in file) if separator == " " else file
            yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)
    except (csv.Error, UnicodeError) as error:
        raise PhosightError(f"{path.name} is not a readable table ({error}): {_REMEDY}, in UTF-8") from None


def _open_workbook(path: Path, is_header: IsHeader, sheet: str | None) -> Table | None:
    tables = {}
    for page in workbooks.read_sheets(path, sheet):
        if table := _under_header(f"{path.name}, sheet {page.name}", page.rows, is_header):
            table.hidden = page.hidden
            tables[page.name] = table
    if len(tables) > 1:
        raise PhosightError(f"{path.name} has several sheets that fit ({', '.join(tables)}): choose one with --sheet")
    return next(iter(tables.values()), None)


def _under_header(source: str, rows: Iterable[list[str]], is_header: IsHeader, separator: str = "") -> Table | None:
    numbered = enumerate((list(map(str.strip, row)) for row in rows), start=1)
    header = next((cells for _, cells in islice(numbered, _HEADER_SEARCH_ROWS) if is_header(cells)), None)
    if header is None:
        return None
    body = (row for row in numbered if any(row[1]) and row[1] != header)
    first = list(islice(body, 1))
    headings = _spaced_headings(header, len(first[0][1])) if separator == " " and first else header
    table = Table(source, headings, iter(()), separator)
    table.stream = (_full_width(table, row) for row in chain(first, body))
    return table


def _spaced_headings(words: list[str], width: int) -> list[str]:
    """Between spaces, neither a bracketed unit nor the comment sign that NumPy writes is a column."""
    headings: list[str] = []
    for word in words:
        if headings and word.startswith(("(", "[")):
            headings[-1] += f" {word}"
        else:
            headings.append(word)
    return headings[1:] if headings[0] in ("#", "%") and len(headings) > width else headings


def _full_width(table: Table, row: Row) -> Row:
    (number, cells), width = row, len(table.header)
    if table.separator == " " and len(cells) != width:
        raise table.error(number, f"{len(cells)} cells under {width} headings: separate them with commas or tabs")
    if any(cells[width:]):
        raise table.error(number, "more cells than the header has; is a decimal comma also the separator?")
    return number, cells + [""] * (width - len(cells))


def as_text(value: str) -> str:
    """Guard text that a spreadsheet would run as a formula."""
    return f"'{value}" if _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value) else value


def from_text(value: str) -> str:
    """Undo `as_text`."""
    return value[1:] if value.startswith("'") and _FORMULA.match(value) else value


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Rows as CSV, with text guarded."""
    text = io.StringIO()
    guarded = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(guarded)
    return text.getvalue()


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """Write a data frame as CSV, with text guarded and gaps left blank."""
    cells = frame.astype(object).where(frame.notna(), None)
    files.write(path, csv_text([list(frame.columns), *cells.itertuples(index=False)]))
