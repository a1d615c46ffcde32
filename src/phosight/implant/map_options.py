"""The settings that say how a map is read or generated."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from pydantic import Field

from phosight.common.columns import Pairs
from phosight.common.errors import PhosightError
from phosight.common.settings import Point, Settings
from phosight.implant import cortex, retina

FILE_OPTIONS = ("sheet", "where", "column", "y_down", "angle_origin", "clockwise")
PLACEMENT = ("implant_position", "implant_rotation")


class InapplicableOption(PhosightError):
    def __init__(self, option: str, reason: str) -> None:
        super().__init__(f"{option} cannot apply, since {reason}: leave out --{option.replace('_', '-')}")
        self.option = option


class MapOptions(Settings):
    """How to read a map file or generate a layout."""

    sheet: str | None = None
    where: Pairs = ()
    column: Pairs = ()
    y_down: bool = False
    angle_origin: Literal["right", "up", "left", "down"] = "right"
    clockwise: bool = False
    cortex_model: cortex.CortexModel = "dipole"
    hemisphere: cortex.Hemisphere = "left"
    eye: retina.Eye | None = None
    implant_position: Point | None = None
    implant_rotation: float = 0
    map_seed: int = Field(default=8, ge=0, lt=2**32)

    def placed(self, sites: np.ndarray, usual_position: tuple[float, float] = (0, 0)) -> np.ndarray:
        """An array's complex sites (µm), turned anticlockwise about their origin and then moved."""
        turn = np.exp(1j * np.radians(self.implant_rotation))
        return sites * turn + complex(*(self.implant_position or usual_position))

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Refuse any of these options that differs from its default."""
        for name in names:
            if getattr(self, name) != MapOptions.model_fields[name].default:
                raise InapplicableOption(name, reason)
