"""A fixed model of someone who looks at the percept from too far away to tell its phosphenes apart.

It has no weights, so an encoder cannot teach it a code: only a percept that looks like the target scores well.
"""

import math
from functools import partial

import torch
from pydantic import Field
from torch import Tensor, nn

from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.encoders.patient import Patient
from phosight.rendering.blur import Blur
from phosight.viewers.base import Impression, Viewer

_BLUR = 0.6
_BLUR_RANGE = 0.75, 1.0, 1.35
_CONTRAST, _MIDPOINT = 4.5, 0.35
_SHADE_CONTRAST, _MID_GREY = 1.4, 0.42
_PLAIN_LETTERS = {"data": "letters", "video": False, "encoder": "learned", "simulator": "gaussian", "task": "intensity"}
_DARK = 1 / (1 + math.exp(_CONTRAST * _MIDPOINT))


class EyeSettings(Settings):
    blur: float = Field(default=_BLUR, ge=0.1, le=4)
    """The middle of the range of blurs, in spacings between phosphenes."""
    shades: bool = False
    """Whether it looks for shades of grey, as in a photo, and not for bright shapes on black."""


class Sight(nn.Module):
    """Percepts to images in [0, 1]: one blur, then a response that saturates towards the light of all electrodes."""

    def __init__(self, patient: Patient, spacings: float = _BLUR) -> None:
        super().__init__()
        sites, everything_on = patient.sites, patient.everything_on().cpu()
        self.blur = Blur(spacings * sites.spacing, sites.field, everything_on.shape[2:], sites.shape)
        light = self.blur(everything_on).flatten()[sites.pixel_index()[sites.usable]]
        self.blur.rows /= light[light > 0.01 * light.max()].median().nan_to_num(1)

    def light(self, percepts: Tensor) -> Tensor:
        """The blurred percept, where 1 is the usual light of a patch with every electrode on."""
        return self.blur(percepts).float()

    def forward(self, percepts: Tensor) -> Tensor:
        return (torch.sigmoid(_CONTRAST * (self.light(percepts) - _MIDPOINT)) - _DARK) / (1 - _DARK)


class Eye(Viewer):
    """People differ in how far they blur, so each step takes another blur from the range.

    What it sees is held to the sharp target, which teaches an encoder to steepen edges and keep gaps open. Shades are
    asked for at a higher contrast, so that they stand out from the grain of the dots.
    """

    Settings, sees_detail = EyeSettings, False
    recipes = (
        Recipe({"steps": 1000, "decoder_phase": 0.35, "variation": 0.5, "temperature": 0.5}),
        Recipe({"small_letters": True, "second_letter": False, "stray": 2}, when={"photos": False}),
        # Letters learn as much from half as many steps of twice the size, which take less time.
        Recipe({"steps": 500, "batch": 16, "lr": 0.012}, when=_PLAIN_LETTERS),
    )

    def look(self, percepts: Tensor, targets: Tensor, patient: Patient) -> Impression:
        spacings = self.settings.blur * _BLUR_RANGE[int(torch.randint(len(_BLUR_RANGE), (), device="cpu"))]
        sight = patient.prepared(f"sight {1000 * spacings:.0f}", partial(Sight, patient, spacings))
        wanted = self.task.picture(targets)
        if self.settings.shades:
            seen, wanted = sight.light(percepts), ((wanted - _MID_GREY) * _SHADE_CONTRAST + _MID_GREY).clamp(0, 1.1)
        else:
            seen = sight(percepts)
        return Impression(seen, wanted, self.task.picture_loss(seen, wanted))
