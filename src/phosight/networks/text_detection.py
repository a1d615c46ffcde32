"""PP-OCRv6's text detector (PaddlePaddle, Apache-2.0), run from the weights in the `rapidocr` wheel."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from phosight.networks.ocr import open_session

_STRIDE = 32
_TEXT, _LEAST_SCORE, _THINNEST = 0.3, 0.5, 2
_GROWTH = 1.6
"""The detector marks only a line's core. It is grown by this many times its area over its perimeter."""
_STEEPEST = math.radians(40)


class Box(NamedTuple):
    """A turned rectangle. Places are complex numbers, x + iy, in pixels with y downwards."""

    centre: complex
    along: complex
    """The direction of the writing, of length 1."""
    width: float
    height: float

    def distance(self, place: complex) -> float:
        offset = (place - self.centre) / self.along
        return math.hypot(max(abs(offset.real) - self.width / 2, 0), max(abs(offset.imag) - self.height / 2, 0))

    def part(self, start: float, end: float) -> Box:
        """From one share of its width to another."""
        shift = ((start + end) / 2 - 0.5) * self.width * self.along
        return self._replace(centre=self.centre + shift, width=(end - start) * self.width)

    def cut_from(self, picture: np.ndarray, height: int) -> np.ndarray:
        """What it holds of a grey picture, upright. Past the picture's edge, the edge goes on."""
        fine = math.ceil(self.height / height)
        rows, columns = fine * height, fine * max(round(height * self.width / self.height), 1)
        down, across = ((np.arange(count) + 0.5) / count - 0.5 for count in (rows, columns))
        places = self.centre + self.along * (across * self.width + 1j * self.height * down[:, None])
        cut = ndimage.map_coordinates(picture, [places.imag - 0.5, places.real - 0.5], order=1, mode="nearest")
        return cut.reshape(height, fine, -1, fine).mean((1, 3))


def find_lines(picture: np.ndarray, scale: float = 1) -> list[Box]:
    """The lines of text in a grey picture (H, W) in [0, 1], which the detector sees magnified by `scale`."""
    rows, columns = (max(round(side * scale / _STRIDE), 1) * _STRIDE for side in picture.shape)
    seen = np.asarray(Image.fromarray(picture.astype(np.float32)).resize((columns, rows), Image.Resampling.BILINEAR))
    chance = _session().run(None, {"x": np.tile(2 * seen - 1, (1, 3, 1, 1))})[0][0, 0]
    down, across, boxes = picture.shape[0] / rows, picture.shape[1] / columns, []
    for y, x in ndimage.value_indices(ndimage.label(chance > _TEXT)[0], ignore_value=0).values():
        if chance[y, x].mean() >= _LEAST_SCORE and min(np.ptp(y), np.ptp(x)) >= _THINNEST:
            boxes.append(_box_around((x + 0.5) * across + 1j * (y + 0.5) * down, down))
    return boxes


def _box_around(core: np.ndarray, pixel: float) -> Box:
    offsets = core - core.mean()
    moment = (offsets**2).mean()
    # A short core has no direction of its own, and an upright one is a narrow letter.
    turn = np.angle(moment) / 2
    along = np.exp(1j * turn) if abs(moment) > 0.6 * (abs(offsets) ** 2).mean() and abs(turn) < _STEEPEST else 1
    upright = offsets / along
    low, high = (complex(bound(upright.real), bound(upright.imag)) for bound in (np.min, np.max))
    width, height = (high - low).real + pixel, (high - low).imag + pixel
    growth = _GROWTH * width * height / (width + height)
    return Box(core.mean() + along * (low + high) / 2, along, width + growth, height + growth)


@functools.cache
def _session() -> Any:
    return open_session("PP-OCRv6_det_small.onnx", torch.get_num_threads())
