"""Where a sign and its text lie in the frame. The frame runs from -1 to 1 both ways, with y downwards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from phosight.data.signs import wording
from phosight.data.signs.lettering import CAPITAL, LINE, Line, pick_font

_NO_TEXT, _SINGLE, _CLEAN = 0.11, 0.36, 0.13
"""The shares of signs that are blank, that bear one character, and that are plain print."""
_NO_ROWS = 1000


class Layout(NamedTuple):
    """One picture's geometry."""

    # The box around the text's ink. Going right it drops by `slope`, and going down it moves right by `skew`.
    x: float
    y: float
    half_width: float
    half_height: float
    slope: float
    skew: float
    # The same box on the line of text, in its pixels.
    line_y: float
    line_half_width: float
    line_half_height: float
    thicken: float
    half_stroke: float
    # The edges of the sign, or of the crop that was fitted into the frame.
    left: float
    right: float
    top: float
    bottom: float
    row_pitch: float
    """The distance to the rows of text above and below, in half heights."""
    bend: float
    """How strongly the lettering is distorted."""


class Sign(NamedTuple):
    text: str
    layout: Layout
    clean: bool
    """Plain print on a plain ground, as on a screen."""
    cropped: bool
    """Cut out of its scene and padded to the frame."""


@dataclass
class _Sides:
    """Four distances outwards from the text."""

    left: float
    right: float
    above: float
    below: float


def lay_out(random: Random, families: Sequence[str], aspect: float, distances: np.ndarray) -> Sign:
    """Make up a sign for a frame `aspect` times as wide as high, and write its text on `distances`."""
    kind, clean = random.random(), random.random() < _CLEAN
    blank = kind < _NO_TEXT
    cropped = not clean and random.random() < (0.25 if blank else 0.6)
    # A blank sign is sized for a word that is never written.
    text = wording.character(random, 0.3 if clean else 0.82) if kind > 1 - _SINGLE else wording.word(random)
    line = _line(random, families, distances, text, clean)
    top, bottom = line.rows(text)
    half_width, half_height = line.width(text) / 2 + max(line.thicken, 0), (bottom - top) / 2

    stretch = _stretch(random, text, half_width / half_height, clean)
    bend = 0.3 if clean else random.choice([0.5, 1, 1, 2])
    slope, skew = (random.gauss(0, spread) * bend**2 for spread in (0.04, 0.06))
    margins = _margins(random, text, half_width, half_height, cropped)
    if not blank:
        _write(random, line, text, margins, clean)

    wide = half_width * stretch
    across, down = wide + 0.7 * abs(skew) * half_height, half_height + 0.8 * abs(slope) * wide
    left, right = across + margins.left * stretch, across + margins.right * stretch
    above, below = down + margins.above, down + margins.below
    scale_x, scale_y = _scales(random, text, left + right, above + below, aspect, cropped)
    roam = 0 if cropped else 1.1 if clean else random.choice([0.4, 1])
    x, *edges_x = _place(random, left * scale_x, right * scale_x, roam)
    y, *edges_y = _place(random, above * scale_y, below * scale_y, roam)

    row_pitch: float = _NO_ROWS
    if not clean and random.random() < 0.2:
        row_pitch = max(random.uniform(2.25, 3), 1 + max(margins.above, margins.below) / half_height)
    box = x, y, wide * scale_x, half_height * scale_y, slope * scale_y / scale_x, skew * scale_x / scale_y
    on_line = (top + bottom) / 2, half_width, half_height, line.thicken, line.glyph("l").half_stroke + line.thicken
    layout = Layout._make([*box, *on_line, *edges_x, *edges_y, row_pitch, bend])
    return Sign("" if blank else text.upper(), layout, clean, cropped)


def _margins(random: Random, text: str, half_width: float, half_height: float, cropped: bool) -> _Sides:
    """The room between the text and the sign's edges. A narrow character is also cropped narrowly."""
    loose = 0.7 if len(text) == 1 else random.choice([0.3, 0.6, 1.2] if cropped else [0.6, 1.5])
    margins = _Sides(*(half_height * loose * random.uniform(-0.04, 1) for _ in range(4)))
    if len(text) == 1:
        margins.left *= min(half_width / half_height * random.uniform(1, 2), 1)
        margins.right *= min(half_width / half_height * random.uniform(1, 2), 1)
    return margins


def _scales(random: Random, text: str, width: float, height: float, aspect: float, crop: bool) -> tuple[float, float]:
    """The factors, across and down, that bring a sign into the frame. A character's crop may be stretched square."""
    span = 2 * random.uniform(0.88 if crop else 0.3 if len(text) < 4 else 0.55, 1.02)
    if crop and len(text) == 1 and random.random() < 0.6:
        return span / width / max(aspect, 1), span / height * min(aspect, 1)
    scale = span / max(width / aspect, height)
    return scale / aspect, scale


def _place(random: Random, before: float, after: float, roam: float) -> tuple[float, float, float]:
    """Along one axis, the text's middle and the sign's two edges. At a `roam` of 1 the sign may touch the frame."""
    middle = (before - after) / 2 + roam * random.uniform(-1, 1) * (1 - (before + after) / 2)
    return middle, middle - before, middle + after


def _line(random: Random, families: Sequence[str], distances: np.ndarray, text: str, clean: bool) -> Line:
    """A font, made lighter or heavier, and set tightly or loosely."""
    font = pick_font(random, families)
    half_stroke = font.glyph("l", False).half_stroke
    room = (3.4 if text.isupper() else 2.7) - half_stroke
    thicken = random.triangular(-0.35 * min(half_stroke, 1.5), max(room, 0.3), 0) * (0.4 if clean else 1)
    smear = random.choice([0, 0, 0, 1, 2, 3, 5] if text.isupper() and not clean else [0, 0, 0, 0, 1, 2])
    gap = random.uniform(0.3, 4.5) if random.random() < 0.87 else random.uniform(4, 18 if len(text) < 6 else 7)
    return Line(distances, font, thicken, smear, gap + 2 * thicken - 3 * font.slanted, random.random() < 0.25)


def _stretch(random: Random, text: str, aspect: float, clean: bool) -> float:
    """How many times its own width the lettering takes."""
    if clean:
        return math.exp(random.gauss(0, 0.12))
    if len(text) == 1:
        return math.exp(random.gauss(0, 0.2)) / aspect ** random.uniform(0, 0.6)
    return math.exp(random.triangular(-0.95, 0.35, -0.05))


def _write(random: Random, line: Line, text: str, margins: _Sides, clean: bool) -> None:
    """The text in the middle of its line, and perhaps marks or neighbours that are not to be read.

    The margins grow to hold the marks.
    """
    left, right = (LINE[1] - line.width(text)) / 2, (LINE[1] + line.width(text)) / 2
    line.write(text, left)
    extra = 1 if clean else random.random()
    if extra < 0.35:
        # A single letter's neighbours are mostly cut off. A word's stand a space away.
        nearest = line.gap if len(text) == 1 else line.gap + random.uniform(0.3, 0.6) * CAPITAL
        gaps = [max(nearest, margin - random.uniform(0.15, 0.4) * CAPITAL) for margin in (margins.left, margins.right)]
        line.write_around(random, left, right, (gaps[0], gaps[1]))
    elif extra < 0.5 and len(text) > 1:
        mark = random.choice([*"...,,!!?:'", "!!", '"'])
        line.write(mark, right + line.gap)
        margins.right += line.width(mark) + line.gap
    elif extra < 0.53 and len(text) > 1:
        mark = random.choice("“\"'(-")
        line.write(mark, left - line.gap - line.width(mark))
        margins.left += line.width(mark) + line.gap
    if not clean and random.random() < 0.08:
        top, bottom = line.rows(text)
        away = random.uniform(3, 7) + line.thicken
        line.rule(random.choice([top - away, bottom + away]), random.uniform(0, 3))
