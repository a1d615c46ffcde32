"""A typeface of even strokes and open counters, made to stay legible on a few phosphenes."""

import numpy as np
from PIL import Image, ImageDraw

from phosight.implant.field import Shape

# A point is two digits, x and y, from 0 to 8, with y downwards. Bars separate strokes, and a star rounds a corner.
STROKES = {
    " ": "",
    "A": "08 40 88|16 76",
    "B": "04 34 62 *70 40 00 08 48 *88 86 34",
    "C": "81 *70 50 *00 04 *08 58 *78 87",
    "D": "00 30 *80 84 *88 38 08|20 28",
    "E": "80 00 08 88|04 64",
    "F": "80 00 08|04 64",
    "G": "81 *70 50 *00 04 *08 48 *88 86 84 54",
    "H": "00 08|80 88|04 84",
    "I": "40 48|10 70|18 78",
    "J": "70 75 *78 48 *08 06",
    "K": "00 08|80 24 88|04 24",
    "L": "00 08 88",
    "M": "08 00 45 80 88",
    "N": "08 00 88 80",
    "O": "40 *00 04 *08 48 *88 84 *80 40",
    "P": "08 00 40 *80 82 *84 44 04",
    "Q": "40 *00 03 *07 47 *87 83 *80 40|55 88",
    "R": "08 00 40 *80 82 *84 44 04|44 88",
    "S": "81 *70 40 *00 02 *04 44 *84 86 *88 48 *18 07",
    "T": "00 80|40 48",
    "U": "00 05 *08 48 *88 85 80",
    "V": "00 48 80",
    "W": "00 18 43 78 80",
    "X": "00 88|80 08",
    "Y": "00 44 80|44 48",
    "Z": "00 80 08 88",
    "0": "40 *10 14 *18 48 *78 74 *70 40",
    "1": "22 50 58",
    "2": "01 *10 40 *80 82 *84 45 08 88",
    "3": "01 *10 40 *80 82 *84 34|34 *84 86 *88 48 *18 07",
    "4": "68 60 06 86",
    "5": "80 10 03 43 *83 86 *88 48 *18 07",
    "6": "70 50 *00 05 *08 48 *88 86 *84 44 *14 05",
    "7": "00 80 38",
    "8": "44 *04 02 *00 40 *80 82 *84 44 *04 06 *08 48 *88 86 *84 44",
    "9": "18 38 *88 83 *80 40 *00 02 *04 44 *74 83",
    ".": "47 48",
    ":": "42 43|46 47",
}
_FINE = 4


def draw_glyph(character: str, width: float, height: float, pen: float, shape: Shape) -> np.ndarray:
    """An 8-bit picture with a glyph in its middle, whose strokes' centres span `width` and `height` pixels."""
    picture = Image.new("L", (_FINE * shape[1], _FINE * shape[0]))
    draw = ImageDraw.Draw(picture)
    for stroke in filter(None, STROKES[character].split("|")):
        points = (stroke_points(stroke) / 8 - 0.5) * (width, height) + (shape[1] / 2, shape[0] / 2)
        path = [(x, y) for x, y in (_FINE * points - 0.5).tolist()]
        draw.line(path, 255, round(_FINE * pen))
        for point in path:
            draw.circle(point, _FINE * pen / 2, 255)
    return np.asarray(picture.reduce(_FINE))


def stroke_points(stroke: str) -> np.ndarray:
    """A stroke as a path, with a Bézier curve in place of each starred corner."""
    words = stroke.split()
    corners = np.array([[int(word[-2]), int(word[-1])] for word in words])
    share = np.linspace(0, 1, 9)[1:-1, None]
    weights = np.hstack([(1 - share) ** 2, 2 * share * (1 - share), share**2])
    parts = [weights @ corners[at - 1 : at + 2] if "*" in word else corners[at] for at, word in enumerate(words)]
    return np.vstack(parts)
