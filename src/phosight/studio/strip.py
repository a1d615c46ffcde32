"""The input and both percepts as one picture. The page cuts it up, so its panels can never be out of step."""

import base64
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from phosight.data.framing import Framing
from phosight.implant.field import Shape
from phosight.studio.side import Side

View = dict[str, Any]
"""A `picture` or `video`, its `regions`, and for each of the `sides` a caption and a download."""
Views = Generator[View]
"""Glimpses, which have a `progress` in place of `sides`, and then the finished view. Closing it cancels the work."""
_OVERVIEW, _OUTSIDE, _GAP = 320, 0.4, 16


def overview_shape(picture: Image.Image) -> Shape:
    scale = _OVERVIEW / max(picture.size)
    return max(round(picture.height * scale), 1), max(round(picture.width * scale), 1)


def overview(picture: Image.Image, side: Side, shape: Shape) -> np.ndarray:
    """The whole picture, dimmed where the encoder does not look."""
    whole = Framing(fit=True, invert=side.controls.invert).apply(picture, shape)
    (across, down), (right, up) = side.window(picture), side.controls.gaze
    y, x = ((np.arange(length) + 0.5) / length - 0.5 for length in shape)
    inside = (np.abs(y + up) <= down / 2)[:, None] & (np.abs(x - right) <= across / 2)
    return (255 * whole * np.where(inside, 1, _OUTSIDE)).round().astype(np.uint8)


def regions(panels: Sequence[np.ndarray]) -> list[tuple[int, int, int]]:
    """Each panel's left edge, width and height. The gaps keep a video's compression from smearing across."""
    edges = np.cumsum([0, *(panel.shape[1] + _GAP for panel in panels)]).tolist()
    return [(left, panel.shape[1], panel.shape[0]) for left, panel in zip(edges, panels, strict=False)]


def join(panels: Sequence[np.ndarray]) -> np.ndarray:
    height = max(map(len, panels))
    return np.hstack([np.pad(panel, [(0, height - len(panel)), (0, _GAP)]) for panel in panels])


def picture(panels: Sequence[np.ndarray]) -> View:
    """As bare grey levels, since compressing them takes longer than sending them."""
    joined = join(panels)
    return {
        "picture": base64.b64encode(joined.tobytes()).decode(),
        "width": joined.shape[1],
        "regions": regions(panels),
    }


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
