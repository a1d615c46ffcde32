"""A fixed model of someone who looks at the percept from too far away to tell its phosphenes apart.

It has no weights, so an encoder cannot teach it a code: only a percept that looks like the target scores well.
"""

from functools import partial

import torch
from pydantic import Field
from torch import Tensor, nn

from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.encoders.patient import Patient
from phosight.rendering.blur import Blur
from phosight.viewers.base import Impression, Viewer

_BLUR_RANGE = 0.75, 1.0, 1.35
_CONTRAST, _MIDPOINT = 7.0, 0.4


class EyeSettings(Settings):
    blur: float = Field(default=0.6, ge=0.1, le=4)
    """The middle of the range of blurs, in spacings between phosphenes."""


class Sight(nn.Module):
    """Percepts to images in [0, 1]: one blur, then a response that saturates towards the light of all electrodes."""

    full: Tensor

    def __init__(self, patient: Patient, spacings: float = EyeSettings().blur) -> None:
        super().__init__()
        sites, everything_on = patient.sites, patient.everything_on().cpu()
        self.blur = Blur(spacings * sites.spacing, sites.field, everything_on.shape[2:], sites.shape)
        light = self.blur(everything_on).flatten()[sites.pixel_index()[sites.usable]]
        self.register_buffer("full", light[light > 0.01 * light.max()].median().nan_to_num(1), persistent=False)

    def forward(self, percepts: Tensor) -> Tensor:
        response = torch.sigmoid(_CONTRAST * (self.blur(percepts).float() / self.full - _MIDPOINT))
        dark = torch.sigmoid(torch.tensor(-_CONTRAST * _MIDPOINT)).item()
        return (response - dark) / (1 - dark)


class Eye(Viewer):
    """People differ in how far they blur, so each step takes another blur from the range."""

    Settings = EyeSettings
    recipes = (Recipe({"steps": 1200, "decoder_phase": 0.4, "variation": 0.5, "temperature": 0.5}),)

    def look(self, percepts: Tensor, targets: Tensor, patient: Patient) -> Impression:
        spacings = self.settings.blur * _BLUR_RANGE[int(torch.randint(len(_BLUR_RANGE), (), device="cpu"))]
        sight = patient.prepared(f"sight {1000 * spacings:.0f}", partial(Sight, patient, spacings))
        seen, wanted = sight(percepts), self.task.picture(targets)
        return Impression(seen, wanted, self.task.picture_loss(seen, wanted))
