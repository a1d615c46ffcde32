"""Keep each region's grey level by error diffusion: Floyd and Steinberg's on a grid."""

from functools import partial
from typing import ClassVar

from torch import Tensor

from phosight.common.gradients import within
from phosight.encoders.base import Request
from phosight.encoders.diffusion import Diffusion
from phosight.encoders.patient import Patient
from phosight.encoders.rounding import nearest_level
from phosight.encoders.rule import Rule


class Dither(Rule):
    """Under a cap, it lowers its gain for that frame."""

    DIALS: ClassVar = {
        "gain": (1, 0.8, 1.2, 1.5, 2, 3, 5),
        "pivot": (0.45, 0.2, 0.7),
        "dimming": (1, 0.7, 0.45, 0.3, 0.2, 0.1),
    }

    def quantise(self, means: Tensor, highest: int, patient: Patient) -> Request:
        dials, diffusion = self.dials, patient.prepared("raster diffusion", partial(Diffusion.raster, patient.sites))
        contrasted = within((means - dials["pivot"]) * dials["gain"] + dials["pivot"], 0, 1)
        drive = contrasted * dials["dimming"] * patient.limiter.usable
        if dials["graded"]:
            return Request(diffusion(drive * highest, partial(nearest_level, top=highest)), drive)
        drive = patient.limiter.fit_gain(drive)
        return Request(diffusion(drive, partial(nearest_level, top=1)) * highest, drive)
