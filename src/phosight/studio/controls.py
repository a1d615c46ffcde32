"""One description of the page's controls. Everything that the page shows or hands out is a function of it."""

import re

from pydantic import Field

from phosight.common.columns import Pairs
from phosight.common.settings import Settings
from phosight.data.framing import Framing
from phosight.implant.map_error import MapError

_FLAG = re.compile(r'(?<![\w-])--([a-z][a-z-]+)( "[^"]+"| column=value)?')
_LABELS = {
    "map": "Implant",
    "simulator": "Simulator",
    "sheet": "Sheet",
    "where": "Rows",
    "column": "Columns",
    "y-down": "y axis",
    "angle-origin": "Angles start",
    "clockwise": "Angles run",
    "hemisphere": "Hemisphere",
    "cortex-model": "Cortex model",
    "eye": "Eye",
}


class MapReading(Settings):
    """How to read an uploaded map. What is not stated is as in the run, or else as usual."""

    sheet: str | None = None
    where: Pairs | None = None
    column: Pairs | None = None
    y_down: bool | None = None
    angle_origin: str | None = None
    clockwise: bool | None = None
    hemisphere: str | None = None
    cortex_model: str | None = None
    eye: str | None = None


class ModelControls(Settings):
    """The controls that decide the two models. `cap` and `dropout` are percentages."""

    left: str
    right: str
    layout: str | None = None
    map_file: str | None = None
    reading: MapReading = MapReading()
    simulator: str | None = None
    cap: float = Field(default=100, gt=0, le=100)
    dropout: float = Field(default=0, ge=0, lt=100)
    position_error: float = Field(default=0, ge=0)

    @property
    def map_error(self) -> MapError:
        return MapError.parse({"failure": self.dropout / 100, "position_error": self.position_error})


class Controls(Settings):
    """Without a `file`, a `take` of the camera or a `word`, the input is the example."""

    models: ModelControls
    file: str | None = None
    take: str | None = None
    """Names one unbroken stretch of camera frames."""
    word: str | None = Field(default=None, max_length=24)
    zoom: float = Field(default=1, ge=0.25, le=50)
    fit: bool = False
    invert: bool = False
    gaze: tuple[float, float] = (0, 0)
    """Right of and above the picture's centre, as shares of its width and height."""
    fading: bool = True

    @property
    def framing(self) -> Framing:
        return Framing(self.zoom, self.fit, self.invert)


def in_page_words(message: str) -> str:
    """A message of the library, with the page's controls in place of flags."""

    def control(flag: re.Match[str]) -> str:
        value = f"{flag[2].strip()} under " if flag[2] else ""
        return f"{value}“{_LABELS[flag[1]]}”" if flag[1] in _LABELS else flag[0]

    reworded = _FLAG.sub(control, message)
    return reworded + " (that flag is for the command line)" * bool(_FLAG.search(reworded))


def suggested_columns(message: str) -> list[str]:
    """The statements about a map's columns that a refusal offers as remedies."""
    if "--where" in message:
        # The page offers the participants. To merge them should take more than a click.
        return []
    return [text for text in re.findall(r'--column "([^"]+)"', message) if not text.startswith("HEADING=")]
