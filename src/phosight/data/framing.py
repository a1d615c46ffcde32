"""Which part of a picture the encoder is shown: the one place where stills, videos and live frames are framed."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from phosight.common.errors import PhosightError
from phosight.implant.field import Shape


@dataclass(frozen=True)
class Framing:
    """The window is the picture's centre, or with `fit` holds all of it; `zoom` narrows it; `invert` negates it."""

    zoom: float = 1
    fit: bool = False
    invert: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.zoom < math.inf:
            raise PhosightError(f"zoom must be finite and above 0; got {self.zoom}")

    def detail(self, shape: Shape) -> int:
        """The pixels that a picture's shorter side needs, so that the window is not enlarged."""
        return round(max(shape) * max(self.zoom, 1))

    def scale(self, picture: Image.Image, shape: Shape) -> float:
        """The window's pixels for each pixel of the picture."""
        return self.zoom * (min if self.fit else max)(shape[1] / picture.width, shape[0] / picture.height)

    def apply(self, picture: Image.Image, shape: Shape, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
        """The window of a grey picture as float32 in [0, 1], moved right and up by `shift` times its own size."""
        rows, columns = shape
        scale = self.scale(picture, shape)
        across, left, right = _overlap(picture.width, columns, scale, shift[0])
        down, top, bottom = _overlap(picture.height, rows, scale, -shift[1])
        window = np.full(shape, self._levels(_border_median(picture), picture) if self.fit else 0, np.float32)
        if window[down, across].size:
            size = window[down, across].shape[::-1]
            seen = picture.resize((size[0], size[1]), Image.Resampling.BILINEAR, (left, top, right, bottom))
            window[down, across] = self._levels(np.asarray(seen), picture)
        return window

    def _levels(self, values: np.ndarray, picture: Image.Image) -> np.ndarray:
        white = np.float32(1 if picture.mode == "F" else 255)
        return (white - values if self.invert else values) / white


def _overlap(length: int, window: int, scale: float, shift: float) -> tuple[slice, float, float]:
    """Along one axis: the window's pixels that the picture covers, and where they start and end in the picture."""
    offset = (window - length * scale) / 2 - shift * window
    first = round(offset)
    last = max(round(offset + length * scale), first + 1)
    first, last = (min(max(edge, 0), window) for edge in (first, last))
    start, end = (min(max((edge - offset) / scale, 0), length) for edge in (first, last))
    return (slice(first, last), start, end) if start < end else (slice(0, 0), 0, 0)


def _border_median(picture: Image.Image) -> np.ndarray:
    pixels = np.asarray(picture)
    return np.asarray(np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])))
