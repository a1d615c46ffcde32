"""Pillow images of any mode and depth as upright 8-bit grey."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from phosight.common.errors import PhosightError
from phosight.common.progress import log

Range = tuple[float, float]
_DEPTHS = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
# Resampling and noise carry values a little past black and white.
_OVERSHOOT = 0.1
_TAG = ExifTags.Base


def to_grey(image: Image.Image, input_range: Range | None = None, origin: str = "the frames") -> Image.Image:
    """The image as a viewer shows it, over a white page. `input_range` holds the values of black and of white."""
    tags = getattr(image, "tag_v2", {})
    # Pillow keeps the upper 8 bits of 16-bit colour, and only its list of tiles says that there were more.
    step = 256 if ";16" in str(getattr(image, "tile", "")) else 1
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return _rescaled(image, input_range, tags, origin)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    grey = (image.convert("RGB") if image.mode == "LAB" else image).convert("L")
    return _rescaled(grey, (input_range[0] / step, input_range[1] / step), {}, origin) if input_range else grey


def _rescaled(image: Image.Image, input_range: Range | None, tags: Mapping[int, Any], origin: str) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    black, white = input_range or _stated_range(tags) or (0, _usual_white(values, image.mode == "F", origin))
    if not -np.inf < black < white < np.inf:
        raise PhosightError(f"input_range needs black below white; got {black:g},{white:g}")
    level = (values - black) / (white - black)
    if tags.get(_TAG.PhotometricInterpretation) == 0:
        level = 1 - level
    level[values == image.info.get("transparency", np.nan)] = 1
    return Image.fromarray((255 * level.clip(0, 1)).round().astype(np.uint8))


def _stated_range(tags: Mapping[int, Any]) -> Range | None:
    """A TIFF may give its range, or pack its samples in 12 bits."""
    for lowest, highest in ((_TAG.SMinSampleValue, _TAG.SMaxSampleValue), (_TAG.MinSampleValue, _TAG.MaxSampleValue)):
        black, white = (float(np.max(tags.get(tag, 0))) for tag in (lowest, highest))
        if black < white:
            return min(black, 0), white
    return (0, 4095) if tags.get(_TAG.BitsPerSample) == (12,) else None


def _usual_white(values: np.ndarray, floats: bool, origin: str) -> float:
    """Cameras store 10, 12 or 14 bits in 16 without saying so. Take the least depth that holds the picture."""
    low, high = float(values.min()), float(values.max())
    if floats and low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        return 1
    slack = 1 + _OVERSHOOT if floats else 1
    white = next((white for white in _DEPTHS if high <= white * slack), 0)
    if not white or low < -_OVERSHOOT * high or (floats and high < _OVERSHOOT * white):
        raise PhosightError(
            f"its values run from {low:g} to {high:g}, which is no usual range: "
            "state it with --input-range BLACK,WHITE, or save the picture in 8 bits"
        )
    # Multiples of 257 are 8 bits widened to 16, however dark the picture is.
    if not floats and (white == _DEPTHS[-1] or not (values % 257).any()):
        return _DEPTHS[-1]
    _say_once(f"pictures in {origin} do not state their range: reading 0 to {white} (--input-range states another)")
    return white


@functools.cache
def _say_once(notice: str) -> None:
    log.warning(notice)


def frame_to_grey(frame: np.ndarray | Tensor | Image.Image) -> Image.Image:
    """A grey or RGB picture in memory: 8-bit, 16-bit or in [0, 1]."""
    if isinstance(frame, Image.Image):
        return to_grey(frame)
    pixels = np.squeeze(frame.numpy(force=True) if isinstance(frame, Tensor) else frame)
    if pixels.ndim != 2 and pixels.shape[2:] not in ((3,), (4,)):
        raise PhosightError(f"a frame must be (height, width) or (height, width, 3); got {pixels.shape}")
    if pixels.dtype == np.uint8:
        return to_grey(Image.fromarray(pixels))
    if pixels.dtype == np.uint16:
        pixels = pixels / np.float32(65535)
    if not (pixels.min() >= 0 and pixels.max() <= 1 + 1e-5):
        raise PhosightError("a frame must be 8-bit, or finite and in [0, 1]")
    return Image.fromarray((pixels if pixels.ndim == 2 else pixels[..., :3] @ (0.299, 0.587, 0.114)).astype(np.float32))
