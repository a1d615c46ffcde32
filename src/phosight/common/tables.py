"""Tables as people save them (CSV, TSV, xlsx), and CSV that spreadsheets open as text."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import charset_normalizer

from phosight.common import bounds, files
from phosight.common.errors import PhosightError

if TYPE_CHECKING:
    import pandas as pd

IsHeader = Callable[[list[str]], bool]
_HEADER_SEARCH_ROWS = 100
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_GROUPED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-"}
_SUMMARIES = {"total", "totals", "sum", "mean", "average"}
_UNIT = re.compile(r"(.*?) ?[(\[](.*)[)\]]")


@dataclass
class Table:
    """A header, and the rows under it with their row numbers in the file."""

    source: str
    header: list[str]
    rows: list[tuple[int, list[str]]]
    commas_may_group: bool = False

    def error(self, row: int, problem: str) -> PhosightError:
        return PhosightError(f"{self.source}, row {row}: {problem}")

    def texts(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def numbers(self, column: int, *, required: bool = True) -> list[float]:
        """A column's values. Blank cells are refused, or are NaN if the column is optional."""
        return [self._number(row, cells[column], column, required) for row, cells in self.rows]

    def _number(self, row: int, text: str, column: int, required: bool) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan if text.lower() in _BLANKS else self._typed_number(row, text, column)
        if math.isinf(value):
            raise self.error(row, f"{self.header[column]} is {text!r}, which is not a finite number")
        if required and math.isnan(value):
            raise self.error(row, f"{self.header[column]} is missing")
        return value

    def _typed_number(self, row: int, text: str, column: int) -> float:
        if self.commas_may_group and _GROUPED_NUMBER.fullmatch(text):
            raise self.error(row, f"{text!r} could be thousands or a decimal: write it with a decimal point")
        try:
            return float(text.replace(",", ".").replace("−", "-").lstrip("'").removesuffix("°"))
        except ValueError:
            raise self.error(row, f"{self.header[column]} is {text!r}, which is not a number") from None


def read_text(path: files.PathLike, what: str) -> str:
    """A text file in whichever common encoding it was saved."""
    found = files.existing(path, what)
    if found.is_dir():
        raise PhosightError(f"{what} {path} is a folder, not a file")
    bounds.check(found.stat().st_size, bounds.TABLE_BYTES, f"bytes in {found.name}")
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_bytes(found.read_bytes(), cp_isolation=encodings, threshold=1.0)
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None:
        raise PhosightError(f"{what} {found.name} is not a text file")
    return str(match).removeprefix("\ufeff")


def read_table(path: files.PathLike, what: str, is_header: IsHeader, expected: str, sheet: str | None = None) -> Table:
    """Read the table whose header satisfies `is_header`, skipping title rows and blank rows."""
    found = files.existing(path, what)
    if found.suffix.lower() in (".xlsx", ".xlsm"):
        table = _read_workbook(found, is_header, sheet)
    elif sheet is not None:
        raise PhosightError(f"{found.name} is not an xlsx workbook, so it has no sheet {sheet!r}")
    else:
        table = _read_delimited(found.name, read_text(found, what), is_header)
    if table is None:
        raise PhosightError(f"{found.name} has no header row with {expected}")
    if not table.rows:
        raise PhosightError(f"{table.source} has no rows under its header")
    return table


def _read_delimited(source: str, text: str, is_header: IsHeader) -> Table | None:
    # The right separator is the one under which the header appears.
    for separator in ",;\t| ":
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            table = _under_header(source, rows, is_header)
        except csv.Error as error:
            raise PhosightError(f"{source} is not a readable table: {error}") from None
        if table:
            table.commas_may_group = separator == ","
            return table
    return None


def _read_workbook(path: Path, is_header: IsHeader, sheet: str | None) -> Table | None:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        bounds.check(unpacked, bounds.WORKBOOK_BYTES, f"unpacked bytes in {path.name}")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise PhosightError(f"{path.name} is not a readable xlsx workbook: {error}") from None
    chosen = [page for page in book.worksheets if sheet is None or page.title.lower() == sheet.lower()]
    if not chosen:
        raise PhosightError(f"{path.name} has no sheet {sheet!r}; it has {', '.join(book.sheetnames)}")
    tables = {}
    for page in chosen:
        page.reset_dimensions()
        rows = (["" if cell is None else str(cell) for cell in row] for row in page.iter_rows(values_only=True))
        if table := _under_header(f"{path.name}, sheet {page.title}", rows, is_header):
            tables[page.title] = table
    if len(tables) > 1:
        raise PhosightError(f"{path.name} has several sheets that fit ({', '.join(tables)}): choose one with --sheet")
    return next(iter(tables.values()), None)


def _under_header(source: str, rows: Iterable[Sequence[str]], is_header: IsHeader) -> Table | None:
    numbered = enumerate(([cell.strip() for cell in row] for row in rows), start=1)
    header = next((cells for _, cells in islice(numbered, _HEADER_SEARCH_ROWS) if is_header(cells)), None)
    if header is None:
        return None
    table = Table(source, header, [])
    for number, cells in numbered:
        if not any(cells) or cells == header:
            continue
        if (label := next(filter(None, cells))).lower().rstrip(":") in _SUMMARIES:
            raise table.error(number, f"{label!r} looks like a summary of the other rows: remove it")
        if any(cells[len(header) :]):
            raise table.error(number, "more cells than the header has; is a decimal comma also the separator?")
        table.rows.append((number, cells + [""] * (len(header) - len(cells))))
    return table


def name_and_unit(heading: str, units: Iterable[str]) -> tuple[str, str]:
    """Split `Angle (rad)` or `x_deg` into a lower-case name and its unit, which may be empty."""
    words = " ".join(re.split(r"[\s_\-]+", heading.lower().replace("°", " deg").strip("# ")))
    if bracketed := _UNIT.fullmatch(words):
        return bracketed[1].strip(), bracketed[2].strip()
    name, _, last = words.rpartition(" ")
    return (name.removesuffix(" in"), last) if name and last in units else (words, "")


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


def write_frame(path: Path, frame: "pd.DataFrame") -> None:
    """Write a data frame as CSV, with text guarded and gaps left blank."""
    cells = frame.astype(object).where(frame.notna(), None)
    files.write(path, csv_text([list(frame.columns), *cells.itertuples(index=False)]))
