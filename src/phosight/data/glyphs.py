"""The 26 lower-case letters, drawn in fonts that installed packages provide."""

import functools
import io
import string
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import pymupdf_fonts
from PIL import Image, ImageDraw, ImageFont

ALPHABET = string.ascii_lowercase
LONGEST_SIDE = 0.8 * 128

FAMILIES = {
    "DejaVu Sans": "DejaVuSans DejaVuSans-Bold DejaVuSans-BoldOblique DejaVuSans-Oblique",
    "DejaVu Sans Mono": "DejaVuSansMono DejaVuSansMono-Bold DejaVuSansMono-BoldOblique DejaVuSansMono-Oblique",
    "DejaVu Serif": "DejaVuSerif DejaVuSerif-Bold DejaVuSerif-BoldItalic DejaVuSerif-Italic",
    "Computer Modern": "cmb10 cmmi10 cmr10 cmss10 cmti10 cmtt10",
    "Cascadia Mono": "cascadia cascadiai cascadiab cascadiabi",
    "Space Mono": "spacemo spacemit spacembo spacembi",
    "Noto Sans": "notos notosit notosbo notosbi",
    "Ubuntu": "ubuntu ubuntuit ubuntubo ubuntubi",
    "Ubuntu Mono": "ubuntm ubuntmit ubuntmbo ubuntmbi",
    "STIXGeneral": "STIXGeneral STIXGeneralItalic STIXGeneralBol STIXGeneralBolIta",
    "FiraGO": "figo figit figbo figbi",
    "Fira Mono": "fimo",
}


@dataclass(frozen=True)
class Glyph:
    """One letter's ink, and where it lies in its text box."""

    name: str
    letter: int
    ink: np.ndarray
    left: int
    top: int
    width: int
    height: int


@functools.cache
def family_glyphs(family: str) -> list[Glyph]:
    """Every letter of every font in a family, each as large as its text box allows."""
    return [glyph for font in FAMILIES[family].split() for glyph in _font_glyphs(font)]


def font_file(name: str) -> bytes:
    """The content of one of the fonts in `FAMILIES`."""
    if name in pymupdf_fonts.fontdescriptors:
        return pymupdf_fonts.myfont(name)
    return Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf").read_bytes()


def _font_glyphs(name: str) -> list[Glyph]:
    content = font_file(name)

    @functools.cache
    def sized(size: int) -> ImageFont.FreeTypeFont:
        return ImageFont.truetype(io.BytesIO(content), size, layout_engine=ImageFont.Layout.BASIC)

    def draw(letter: str) -> Glyph:
        sizes = range(32, 200)
        fitting = bisect_right(sizes, LONGEST_SIDE, key=lambda size: max(sized(size).getbbox(letter)[2:]))
        font = sized(sizes[fitting - 1])
        left, top, right, bottom = map(int, font.getbbox(letter))
        ink = Image.new("L", (right - left, bottom - top))
        ImageDraw.Draw(ink).text((-left, -top), letter, fill=255, font=font)
        return Glyph(f"{name}/{letter}", ALPHABET.index(letter), np.asarray(ink), left, top, right, bottom)

    return [draw(letter) for letter in ALPHABET]
