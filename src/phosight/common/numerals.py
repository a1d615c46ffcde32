"""Numbers as people type them: with either decimal mark, grouped thousands, a unit, or as a clock time."""

import math
import re
from collections.abc import Iterable

from phosight.common import units

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—"}
_WITH_UNIT = re.compile(r"([+-]?[\d.,:' ]*\d\.?(?:e[+-]?\d+)?) *([a-z%]*)")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_TYPOGRAPHY = str.maketrans("−–’\u00a0\u202f\u2009", "--'   ")


def could_be_thousands(text: str) -> bool:
    """Whether the text, like 1.200, is a different number in another country."""
    return bool(_EITHER.fullmatch(text))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some of these cells use in a way that can only be decimal."""
    return {match[1] for cell in cells if (match := _DECIMAL.fullmatch(cell)) and not could_be_thousands(cell)}


def parse(text: str, marks: set[str]) -> tuple[float, str]:
    """A cell's value (NaN if blank) and unit, in a table with these decimal marks. A ValueError says what is wrong."""
    if text.lower() in _BLANKS:
        return math.nan, ""
    match = _WITH_UNIT.fullmatch(units.spelling(text).translate(_TYPOGRAPHY).lstrip("'"))
    if not match:
        raise ValueError("is not a number")
    digits, unit = match.groups()
    if clock := _CLOCK.fullmatch(digits):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", ".")), unit or "s"
    if either := _EITHER.fullmatch(digits):
        if marks != {either[1]}:
            raise ValueError("could be thousands or a decimal: use one decimal mark in the file, and no grouping")
    elif grouped := _GROUPED.fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    try:
        value = float(digits.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number") from None
    if math.isinf(value):
        raise ValueError("is not a finite number")
    return value, unit
