"""Percepts as a flat screen must show them, for each phosphene to lie at its true angle from fixation.

Places on the screen are in viewing distances, right of and above the fixation cross.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from phosight.common.errors import PhosightError
from phosight.data.images import as_batch, as_bytes
from phosight.implant.field import VisualField
from phosight.model.model import Model, State
from phosight.study.material import Item

_WIDEST = 60


def extent(field: VisualField) -> tuple[float, float, float, float]:
    """The left, right, bottom and top of the box that holds the field."""
    degrees = np.linspace(field.left, field.right, 101) + 1j * np.linspace(field.bottom, field.top, 101)[:, None]
    if (widest := abs(degrees).max()) > _WIDEST:
        raise PhosightError(
            f"the field reaches {widest:.0f}° from fixation, and a flat screen shows up to {_WIDEST}°: narrow `field`"
        )
    places = np.tan(np.radians(abs(degrees))) * np.exp(1j * np.angle(degrees))
    return float(places.real.min()), float(places.real.max()), float(places.imag.min()), float(places.imag.max())


def projected(percept: torch.Tensor, field: VisualField) -> torch.Tensor:
    """A percept (1, 1, H, W), which is even in degrees, stretched to fill the field's `extent`."""
    (left, right, bottom, top), (rows, columns) = extent(field), percept.shape[2:]
    across, down = (np.arange(columns) + 0.5) / columns, (np.arange(rows)[:, None] + 0.5) / rows
    places = left + (right - left) * across + 1j * (top - (top - bottom) * down)
    degrees = np.degrees(np.arctan(abs(places))) * np.exp(1j * np.angle(places))
    shares = np.stack([(degrees.real - field.left) / field.width, (field.top - degrees.imag) / field.height], -1)
    return nn.functional.grid_sample(percept, percept.new_tensor(2 * shares[None] - 1), "bicubic", align_corners=False)


@torch.no_grad()
def screen_frames(model: Model, item: Item, white: float | None) -> Iterator[np.ndarray]:
    """Play an item to the patient from rest, and give the 8-bit pictures to be shown."""
    state = State()
    for image in as_batch(item.frames).to(model.device).split(1):
        seen = model.frame(image, state, item.frame_seconds) if len(item.frames) > 1 else model.still(image)
        state = seen.state
        yield as_bytes(projected(seen.percept.float(), model.field), white or model.white)[0]
