"""Lines of text as distances to the edge of the ink, so that any weight or outline is a threshold away."""

import functools
import io
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np
import rendercv_fonts
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import distance_transform_edt, map_coordinates

from phosight.data.glyphs import FAMILIES, font_file

CAPITAL = 26
"""The height of a capital, in the pixels of a line."""
LINE = 52, 400
FAR = 5
"""Distances stop here, and each glyph has this margin."""
_BASELINE = 37
_ROUND = "ABCDGJOPQRSU035689aceosu"
MORE_FAMILIES = (
    *("EB Garamond", "Gentium Book Plus", "Lato", "Mukta", "Open Sauce Sans"),
    *("Poppins", "Raleway", "Roboto", "Source Sans 3", "XCharter"),
)


@dataclass(frozen=True)
class Glyph:
    """Distances (negative inside the ink) over a line's whole height, and where the ink is."""

    distances: np.ndarray
    top: int
    bottom: int
    width: int
    half_stroke: float


class Font:
    """A typeface whose glyphs are drawn when they are first needed."""

    def __init__(self, content: bytes) -> None:
        sized = functools.partial(ImageFont.truetype, layout_engine=ImageFont.Layout.BASIC)
        _, top, _, bottom = sized(io.BytesIO(content), 100).getbbox("H")
        self.font = sized(io.BytesIO(content), 100 * CAPITAL / (bottom - top))
        self.slanted = any(style in (self.font.getname()[1] or "") for style in ("Italic", "Oblique"))
        self.glyph = functools.cache(self._draw)

    def _draw(self, character: str, squared: bool) -> Glyph:
        if squared:
            return _square(self.glyph(character, False))
        picture = Image.new("L", (3 * CAPITAL, LINE[0]))
        ImageDraw.Draw(picture).text((CAPITAL // 2 + FAR, _BASELINE), character, 255, self.font, "ls")
        left, top, right, bottom = picture.getbbox() or (FAR, _BASELINE, FAR + 1, _BASELINE)
        ink = np.asarray(picture.crop((left - FAR, 0, right + FAR, LINE[0]))) / np.float32(255)
        outside, inside = distance_transform_edt(ink < 0.3) - 0.5, 0.5 - distance_transform_edt(ink > 0.5)
        distances = np.where(ink == 0, outside, np.where(ink == 1, inside, 0.5 - ink)).clip(max=FAR)
        distances[[0, -1]] = FAR
        return Glyph(distances.astype(np.float32), top, bottom, right - left, float(-distances.min()))


def _square(glyph: Glyph) -> Glyph:
    """A round glyph pushed out into the empty corners of its box, as in the block lettering of many signs."""
    half_height, half_width = (glyph.bottom - glyph.top) / 2, glyph.width / 2
    middle = glyph.top + half_height - 0.5, FAR + half_width - 0.5
    rows, columns = np.indices(glyph.distances.shape)
    down, across = (rows - middle[0]) / half_height, (columns - middle[1]) / half_width
    corners = np.where(down < 0, glyph.top, glyph.bottom - 1), np.where(across < 0, FAR + 1, FAR + glyph.width - 2)
    pull = 0.4 * (glyph.distances[corners] / 2.5).clip(0, 1)
    rows = middle[0] + half_height * down * np.sqrt(1 - pull * (across**2).clip(max=1))
    columns = middle[1] + half_width * across * np.sqrt(1 - pull * (down**2).clip(max=1))
    distances = map_coordinates(glyph.distances, [rows, columns], order=1)
    distances[[0, -1]] = FAR
    return replace(glyph, distances=distances)


@functools.cache
def family_fonts(family: str) -> list[Font]:
    if family in FAMILIES:
        return [Font(font_file(name)) for name in FAMILIES[family].split()]
    return [Font(path.read_bytes()) for path in sorted(rendercv_fonts.path_of[family].glob("*.[ot]tf"))]


def pick_font(random: Random, families: Sequence[str]) -> Font:
    """Any font of these families, upright more often than not."""
    fonts = family_fonts(random.choice(families))
    font = random.choice(fonts)
    return random.choice(fonts) if font.slanted else font


@dataclass
class Line:
    """Writes on a row of distances. `thicken` moves the ink's edge outwards, and `smear` widens upright strokes."""

    distances: np.ndarray
    font: Font
    thicken: float
    smear: int
    gap: float
    squared: bool

    def glyph(self, character: str) -> Glyph:
        return self.font.glyph(character, self.squared and character in _ROUND)

    def width(self, text: str) -> float:
        return sum(self.glyph(character).width + self.smear + self.gap for character in text) - self.gap

    def rows(self, text: str) -> tuple[float, float]:
        """The top and the bottom of the ink."""
        glyphs = [self.glyph(character) for character in text]
        return min(glyph.top for glyph in glyphs) - self.thicken, max(glyph.bottom for glyph in glyphs) + self.thicken

    def write(self, text: str, left: float) -> None:
        for character in text:
            glyph = self.glyph(character)
            for shift in {0, self.smear // 2, self.smear}:
                start = round(left) + shift - FAR
                if 0 < start < LINE[1] - glyph.distances.shape[1]:
                    place = self.distances[:, start : start + glyph.distances.shape[1]]
                    np.minimum(place, glyph.distances, out=place)
            left += glyph.width + self.smear + self.gap

    def rule(self, row: float, thickness: float) -> None:
        """A line along the text, such as an underline or the sign's edge."""
        distances = np.abs(np.arange(1, LINE[0] - 1, dtype=np.float32) - row) - thickness / 2
        np.minimum(self.distances[1:-1], distances[:, None], out=self.distances[1:-1])

    def write_around(self, random: Random, left: float, right: float, gaps: tuple[float, float]) -> None:
        """Other letters before `left` and after `right`, each at its gap."""
        letters = random.choice([string.ascii_uppercase, string.ascii_uppercase, string.ascii_lowercase])
        before, after = ("".join(random.choices(letters, k=2)) for _ in range(2))
        if random.random() < 0.75:
            self.write(before, left - gaps[0] - self.width(before))
        if random.random() < 0.75:
            self.write(after, right + gaps[1])
