"""The settings that say how a map is read or generated."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from phosight.common.columns import Pairs
from phosight.common.errors import PhosightError
from phosight.common.settings import Settings
from phosight.implant import cortex

FILE_OPTIONS = ("sheet", "where", "column", "y_down", "angle_origin", "clockwise")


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
    map_seed: int = Field(default=8, ge=0, lt=2**32)

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Refuse any of these options that differs from its default."""
        for name in names:
            if getattr(self, name) != MapOptions.model_fields[name].default:
                raise InapplicableOption(name, reason)
