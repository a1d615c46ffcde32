"""The sheets of a workbook as text, in the way that a spreadsheet program shows them."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from phosight.common import bounds, numerals
from phosight.common.errors import PhosightError

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NO_VALUE = "\0"
"""Starts the text of a cell that cannot be used, and is followed by the reason."""

_NOT_CALCULATED = f"{NO_VALUE}is a formula with no stored value: recalculate and save it in a spreadsheet program"
_LITERAL_IN_FORMAT = re.compile(r'"[^"]*"|\\.')
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e-?\d+)?")
_ODS_LAYOUT = re.compile(rb'number-rows-spanned="(?!1")|<table:table-row [^>]*visibility="(collapse|filter)')
Cells = dict[tuple[int, int], str]


class Sheet(NamedTuple):
    """`hidden` holds the numbers of the rows that are hidden or struck through."""

    name: str
    rows: Iterator[list[str]]
    hidden: frozenset[int]


def is_workbook(path: Path) -> bool:
    """Lab software often names a text table `.xls`, so the file must also start as a zip or an Office file does."""
    with path.open("rb") as file:
        return path.suffix.lower() in _SUFFIXES and file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheets(path: Path, sheet: str | None) -> list[Sheet]:
    """The named sheet, or all of them."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            formats = _formats(path)
            book = CalamineWorkbook.from_filelike(file)
        names = [name for name in book.sheet_names if sheet is None or name.strip().lower() == sheet.strip().lower()]
        if not names:
            raise PhosightError(f"{path.name} has no sheet {sheet!r}; it has {', '.join(book.sheet_names)}")
        tells_merges = path.suffix.lower() != ".ods"
        pages = [book.get_sheet_by_name(name, load_merged_cells=tells_merges) for name in names]
        return [_sheet(page, page.merged_cell_ranges if tells_merges else None, formats) for page in pages]
    except (CalamineError, zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise PhosightError(f"{path.name} is not a readable workbook ({error}): save it again, or as CSV") from None


def _formats(path: Path) -> Any:
    """An xlsx workbook's formats and formulas, which calamine does not give. None for other kinds."""
    import openpyxl
    from openpyxl.workbook.properties import CalcProperties

    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        bounds.check(unpacked, bounds.WORKBOOK_BYTES, f"unpacked bytes in {path.name}")
        if "content.xml" in archive.namelist() and _ODS_LAYOUT.search(archive.read("content.xml")):
            raise PhosightError(f"{path.name} has merged or hidden rows, which are read only from xlsx: save it so")
        if "xl/workbook.xml" not in archive.namelist():
            return None
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()))
        # openpyxl takes this to be set when the file does not say.
        book.calculation = CalcProperties(fullCalcOnLoad=b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml"))
    for page in book.worksheets:
        bounds.check(page.max_row * page.max_column, bounds.SHEET_CELLS, f"cells in sheet {page.title} of {path.name}")
    return book


def _sheet(page: Any, merges: Any, formats: Any) -> Sheet:
    values = page.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    cells = {(r, c): _text(value) for r, row in enumerate(values) for c, value in enumerate(row) if value is not None}
    hidden = _apply_formats(cells, formats[page.name]) if formats is not None and cells else frozenset()
    height, width = (1 + max((place[axis] for place in cells), default=-1) for axis in (0, 1))
    for (top, left), (bottom, _) in merges or ():
        # A cell merged downwards holds for each of its rows.
        for row in range(top, min(bottom + 1, height)):
            if row == top or any(cells.get((row, column)) for column in range(width)):
                cells[row, left] = cells.get((top, left), "")
    return Sheet(page.name, ([cells.get((r, c), "") for c in range(width)] for r in range(height)), hidden)


def _text(value: Any) -> str:
    from python_calamine import CellError

    if isinstance(value, CellError):
        return f"{NO_VALUE}is the error {value.value}: mend the formula, or empty the cell"
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    return f"{text}0" if numerals.could_be_thousands(text) else text


def _apply_formats(cells: Cells, page: Any) -> frozenset[int]:
    """Mark percentages and uncalculated formulas in `cells`, and return the rows that are hidden or struck through."""
    hidden = {number for number, row in page.row_dimensions.items() if row.hidden}
    # A program that writes formulas without calculating them stores nothing or 0, and asks for a recalculation.
    uncalculated = (None, "0", "") if page.parent.calculation.fullCalcOnLoad else (None,)
    for cell in page._cells.values():  # The public iterators would create every empty cell too.
        place = cell.row - 1, cell.column - 1
        if cell.data_type == "f" and cells.get(place) in uncalculated:
            cells[place] = _NOT_CALCULATED
        elif cells.get(place) and cell.has_style:
            if cell.font.strike:
                hidden.add(cell.row)
            if "%" in _LITERAL_IN_FORMAT.sub("", cell.number_format) and _NUMBER.fullmatch(cells[place]):
                cells[place] = f"{_text(round(100 * float(cells[place]), 10))}%"
    return frozenset(hidden)
