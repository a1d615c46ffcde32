"""The 2022 paper's encoder, which `networks = "paper"` puts in place of ours."""

import numpy as np
from torch import Tensor

from phosight.common.errors import PhosightError
from phosight.common.registry import Recipe
from phosight.encoders.learned import NetworkEncoder, RoundingSettings
from phosight.encoders.patient import Patient
from phosight.encoders.quantiser import Logits
from phosight.implant.field import VisualField
from phosight.implant.phosphene_map import PhospheneMap
from phosight.networks import paper


class PaperSettings(RoundingSettings):
    linear_head: bool


class PaperEncoder(NetworkEncoder):
    Settings = PaperSettings
    recipes = (Recipe({"memory": False}),)
    serves_any_map = False

    def __init__(self, settings: PaperSettings, patient: Patient) -> None:
        super().__init__(settings, patient)
        sites = patient.sites
        if settings.memory:
            raise PhosightError("the paper's encoder has no memory")
        if not settings.linear_head and not fits_grid_head(sites.map, sites.field, max(sites.shape)):
            raise PhosightError("the paper's encoder needs its linear_head on any map but its own grid")
        self.network = paper.PaperEncoder(sites.shape, len(sites) if settings.linear_head else None)

    def logits(self, pictures: Tensor, patient: Patient, state: Tensor | None) -> Logits:
        logits = self.network(pictures)
        return Logits(logits, logits, 0 * logits[:, None])


def fits_grid_head(phosphenes: PhospheneMap, field: VisualField, size: int) -> bool:
    """Whether the electrodes lie, row by row, one in each cell of the network's output grid."""
    side = size // 4
    column = (phosphenes.x - field.left) * side // field.width
    row = (field.top - phosphenes.y) * side // field.height
    return field.width == field.height and np.array_equal(row * side + column, np.arange(side**2))
