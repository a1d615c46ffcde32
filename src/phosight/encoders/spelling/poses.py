"""Where a line of letters lies in the picture, and its strokes there. Points are pixels, (x, y) with y downwards."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from phosight.data.strokes import STROKES, stroke_points
from phosight.implant.field import Shape

PITCH = 1.7
"""From one letter to the next, in letter widths."""
_WIDE = 1.25
_FINE = 2


class Pose(NamedTuple):
    """The middle of a line, the size of each of its letters, and how far their tops lean right for their height."""

    x: float
    y: float
    width: float
    height: float
    slant: float = 0

    def to_picture(self, points: np.ndarray, text: str, index: int) -> np.ndarray:
        """Points (..., 2) of one letter of a text, whose strokes run from -0.5 to 0.5."""
        width = self.width * (_WIDE if text[index] in "MW" and len(text) > 1 else 1)
        x, y = points[..., 0] * width, points[..., 1] * self.height
        middle = self.x + (index - (len(text) - 1) / 2) * PITCH * self.width
        return np.stack([middle + x - self.slant * y, self.y + y], -1)

    def paths(self, text: str, strokes: Mapping[str, str] = STROKES) -> list[np.ndarray]:
        return [
            self.to_picture(stroke_points(stroke) / 8 - 0.5, text, index)
            for index, character in enumerate(text)
            for stroke in strokes[character].split("|")
        ]


def line_width(letters: int) -> float:
    """In letter widths."""
    return 1 + PITCH * (letters - 1)


def drawn(paths: list[np.ndarray], shape: Shape, pen: float) -> np.ndarray:
    """An 8-bit picture of some strokes."""
    picture = Image.new("L", (_FINE * shape[1], _FINE * shape[0]))
    draw = ImageDraw.Draw(picture)
    for path in paths:
        points = [(x, y) for x, y in (_FINE * path - 0.5).tolist()]
        draw.line(points, 255, round(_FINE * pen), joint="curve")
        for end in (points[0], points[-1]):
            draw.circle(end, _FINE * pen / 2, 255)
    return np.asarray(picture.reduce(_FINE))
