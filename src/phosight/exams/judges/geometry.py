"""Judges with nothing to learn: where the light is, which way it moves, and on which side a ring is open.

Places are complex numbers, x + iy, as shares of the picture's shorter side from its centre, with y up.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import map_coordinates

DIRECTIONS = ("right", "up right", "up", "up left", "left", "down left", "down", "down right")
HEADINGS = dict(zip(DIRECTIONS, np.exp(2j * np.pi * np.arange(8) / 8), strict=True))
SIDES = DIRECTIONS[::2]
# From just inside the ring to just outside it, in gaps, so that a ring shown as an outline is judged fairly too.
_ACROSS_THE_RING = np.linspace(1.4, 2.6, 7)


def places(shape: Sequence[int]) -> np.ndarray:
    """The place of each pixel's centre."""
    rows, columns = np.indices(shape) + 0.5
    return (columns - shape[1] / 2 + 1j * (shape[0] / 2 - rows)) / min(shape)


def centre_of_light(views: np.ndarray) -> np.ndarray:
    """Of each view (..., H, W). That of a dark one is 0."""
    return (views * places(views.shape[-2:])).sum((-2, -1)) / (views.sum((-2, -1)) + 1e-12)


def drift(clips: np.ndarray) -> np.ndarray:
    """Which way the light moves in each clip (B, T, H, W): the slope of its centre over the frames that have any."""
    lit, time = clips.any((2, 3)), np.arange(clips.shape[1])
    middle = (lit * time).sum(1, keepdims=True) / lit.sum(1, keepdims=True).clip(min=1)
    return (lit * (time - middle) * centre_of_light(clips)).sum(1)


def nearest_direction(vectors: np.ndarray) -> list[str]:
    return [DIRECTIONS[step % 8] for step in np.round(np.angle(vectors) / (np.pi / 4)).astype(int)]


def open_side(view: np.ndarray, centre: complex, gap: float) -> str:
    """The darkest side of a Landolt C whose true place and size are known."""
    path = centre + gap * np.outer([HEADINGS[side] for side in SIDES], _ACROSS_THE_RING)
    height, width = view.shape
    pixels = (height - 1) / 2 - path.imag * min(view.shape), (width - 1) / 2 + path.real * min(view.shape)
    return SIDES[map_coordinates(view, pixels, order=1, mode="nearest").sum(1).argmin()]


def spread(view: np.ndarray) -> float:
    """The root mean square distance of the light from its centre."""
    distance = np.abs(places(view.shape) - centre_of_light(view))
    return float(np.sqrt((view * distance**2).sum() / (view.sum() + 1e-12)))
