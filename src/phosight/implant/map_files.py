"""Phosphene maps in spreadsheets: a row per electrode, with units in the header."""

from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.common.settings import Settings
from phosight.common.tables import Table, csv_text, from_text, name_and_unit, read_table
from phosight.implant import cortex
from phosight.implant.phosphene_map import NUMBER_COLUMNS, PhospheneMap

_ANGLES = dict.fromkeys(["", "deg", "degs", "degree", "degrees", "dva", "deg visual angle"], 1.0) | {"arcmin": 1 / 60}
_ANGLES |= dict.fromkeys(["rad", "rads", "radian", "radians"], 180 / np.pi)
_LENGTHS = {"mm": 1.0, "cm": 10.0, "um": 1e-3, "µm": 1e-3, "μm": 1e-3}
_CURRENTS = {"": 1.0, "ua": 1.0, "µa": 1.0, "μa": 1.0, "ma": 1e3, "a": 1e6}
_RATIOS = {"": 1.0, "a.u.": 1.0, "au": 1.0, "ratio": 1.0, "relative": 1.0, "%": 0.01}
_PIXELS = ("px", "pix", "pixel", "pixels")
_UNITS = {*_ANGLES, *_LENGTHS, *_CURRENTS, *_PIXELS}
_SIGMAS_IN = {"sigma": 1, "radius": 2, "diameter": 4}
_NAME_COLUMNS = ("name", "electrode", "channel")
_SYNONYMS = {
    "ecc": "eccentricity",
    "polar angle": "angle",
    "electrode name": "electrode",
    "electrode id": "electrode",
    "channel id": "channel",
}
_ORIGINS = {"right": 0, "up": 90, "left": 180, "down": 270}
_DEAD = dict.fromkeys(["1", "true", "yes", "y", "x", "dead"], True)
_DEAD |= dict.fromkeys(["", "0", "false", "no", "n", "alive", "live"], False)


class MapOptions(Settings):
    """How to read a map file or generate a layout."""

    sheet: str | None = None
    where: tuple[str, ...] = ()
    y_down: bool = False
    angle_origin: Literal["right", "up", "left", "down"] = "right"
    clockwise: bool = False
    cortex_model: cortex.CortexModel = "dipole"
    hemisphere: cortex.Hemisphere = "left"
    map_seed: int = Field(default=8, ge=0, lt=2**32)

    @field_validator("where", mode="before")
    @classmethod
    def _conditions(cls, where: Any) -> Any:
        if isinstance(where, dict):
            return [f"{column}={value}" for column, value in where.items()]
        return [where] if isinstance(where, str) else where


def _heading(text: str) -> tuple[str, str]:
    name, unit = name_and_unit(text, _UNITS)
    return _SYNONYMS.get(name, name), unit


def _is_header(cells: list[str]) -> bool:
    names = {_heading(cell)[0] for cell in cells}
    return any(pair <= names for pair in ({"x", "y"}, {"eccentricity", "angle"}, {"cortex x", "cortex y"}))


class _Columns:
    """A table's columns by their meaning, converted to our units."""

    def __init__(self, table: Table) -> None:
        self.table, self.headings = table, [_heading(cell) for cell in table.header]

    def find(self, name: str) -> int | None:
        found = [index for index, heading in enumerate(self.headings) if heading[0] == name]
        # Beside a column in degrees, one in pixels or mm is unrelated.
        found = [index for index in found if self.headings[index][1] in _ANGLES] or found
        if len(found) > 1:
            raise PhosightError(f"{self.table.source} has more than one {name!r} column")
        return found[0] if found else None

    def has(self, *names: str, units: dict[str, float] | None = None) -> bool:
        found = [self.find(name) for name in names]
        return all(index is not None and (units is None or self.headings[index][1] in units) for index in found)

    def numbers(self, name: str, units: dict[str, float], required: bool = False) -> np.ndarray:
        index = self.find(name)
        if index is None:
            return np.full(len(self.table.rows), np.nan)
        unit, where = self.headings[index][1], f"{self.table.source}: column {self.table.header[index]!r}"
        if unit in _PIXELS:
            raise PhosightError(f"{where} is in pixels, whose size depends on the screen and its distance: use degrees")
        if unit not in units:
            raise PhosightError(f"{where} has the unit {unit!r}; use {' or '.join([*filter(None, units)][:1])}")
        return np.array(self.table.numbers(index, required=required)) * units[unit]


def read_map(path: PathLike, options: MapOptions) -> PhospheneMap:
    """Read a CSV, TSV or xlsx map."""
    table = read_table(path, "map", _is_header, "x and y, or eccentricity and angle", options.sheet)
    for condition in options.where:
        _keep_rows(table, condition)
    bounds.check(len(table.rows), bounds.ELECTRODES, f"electrodes in {table.source}")
    columns = _Columns(table)
    names = _names(columns)
    position, site, convention = _positions(columns, options)
    size = next((name for name in _SIGMAS_IN if columns.has(name)), "sigma")
    return PhospheneMap(
        position.real,
        position.imag,
        columns.numbers(size, _ANGLES) / _SIGMAS_IN[size],
        names=names,
        gain=columns.numbers("gain", _RATIOS),
        threshold=columns.numbers("threshold", _CURRENTS),
        sigma_current=columns.numbers("sigma current", _CURRENTS),
        threshold_pulse_width=columns.numbers("threshold pulse width", {"": 1.0}),
        threshold_frequency=columns.numbers("threshold frequency", {"": 1.0}),
        threshold_duration=columns.numbers("threshold duration", {"": 1.0}),
        dead=_dead(columns),
        elongation=columns.numbers("elongation", _RATIOS),
        orientation=_direction(columns.numbers("orientation", _ANGLES), options),
        cortex_x=site.real,
        cortex_y=site.imag,
        convention=convention,
    )


def map_csv(phosphenes: PhospheneMap) -> str:
    """The map as a file that reads back exactly."""
    written = [name for name in NUMBER_COLUMNS if not np.isnan(getattr(phosphenes, name)).all()]
    values = [[None if np.isnan(v) else v for v in getattr(phosphenes, name).tolist()] for name in written]
    rows = zip(phosphenes.names, *values, phosphenes.dead.astype(int).tolist(), strict=True)
    return csv_text([("name", *written, "dead"), *rows])


def _keep_rows(table: Table, condition: str) -> None:
    column, equals, value = (part.strip().lower() for part in condition.partition("="))
    header = [cell.lower() for cell in table.header]
    if not equals or column not in header:
        raise PhosightError(f"--where {condition} must be column=value; {table.source} has {', '.join(table.header)}")
    index = header.index(column)
    present = ", ".join(list(dict.fromkeys(table.texts(index)))[:12])
    table.rows = [(number, cells) for number, cells in table.rows if cells[index].lower() == value]
    if not table.rows:
        raise PhosightError(f"no row of {table.source} has {condition}; that column holds {present}")


def _direction(degrees: np.ndarray, options: MapOptions) -> np.ndarray:
    """An angle in the file's convention, as degrees anticlockwise from the right."""
    return _ORIGINS[options.angle_origin] + (-degrees if options.clockwise != options.y_down else degrees)


def _positions(columns: _Columns, options: MapOptions) -> tuple[np.ndarray, np.ndarray, str]:
    """Complex field positions, complex cortical sites (NaN if unknown), and how they were read."""
    table, polar = columns.table, columns.has("eccentricity", "angle")
    in_mm = columns.has("x", "y", units=_LENGTHS)
    on_cortex = not polar and (in_mm or not columns.has("x", "y"))
    prefix = "" if on_cortex and in_mm else "cortex "
    site_x, site_y = (columns.numbers(prefix + axis, _LENGTHS | {"": 1.0}, on_cortex) for axis in "xy")
    site, up = site_x + 1j * site_y, -1 if options.y_down else 1
    if on_cortex:
        site = site_x + 1j * up * site_y
        position = cortex.to_field(site, options.cortex_model, options.hemisphere)
        _refuse(table, np.isnan(position), f"this site lies outside V1 in the {options.cortex_model} model")
        return position, site, f"mm on the {options.hemisphere} hemisphere, through the {options.cortex_model} model"
    if polar and not columns.has("x", "y", units=_ANGLES):
        radius = columns.numbers("eccentricity", _ANGLES, True)
        _refuse(table, radius < 0, "eccentricity is negative")
        position = radius * np.exp(1j * np.radians(_direction(columns.numbers("angle", _ANGLES, True), options)))
        turn = "clockwise" if options.clockwise != options.y_down else "anticlockwise"
        unit = "radians" if columns.has("angle", units={u: s for u, s in _ANGLES.items() if s > 1}) else "degrees"
        convention = f"eccentricity, and angle in {unit} {turn} from {options.angle_origin!r}"
    else:
        position = columns.numbers("x", _ANGLES, True) + 1j * up * columns.numbers("y", _ANGLES, True)
        convention = f"degrees, x to the right, y {'down' if options.y_down else 'up'}"
    _refuse(table, np.abs(position) > 180, "the position is over 180° from fixation; are these pixels, not degrees?")
    return position, site, convention


def _refuse(table: Table, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise table.error(table.rows[int(np.argmax(wrong))][0], problem)


def _names(columns: _Columns) -> list[str] | None:
    index = next((found for name in _NAME_COLUMNS if (found := columns.find(name)) is not None), None)
    if index is None:
        return None
    first_row: dict[str, int] = {}
    for number, cells in columns.table.rows:
        name = from_text(cells[index])
        if not name:
            raise columns.table.error(number, "the electrode has no name")
        if name in first_row:
            hint = "if the sheet mixes participants, choose one with --where column=value"
            raise columns.table.error(number, f"duplicate name {name!r}, first used in row {first_row[name]}; {hint}")
        first_row[name] = number
    return list(first_row)


def _dead(columns: _Columns) -> list[bool] | None:
    index = columns.find("dead")
    if index is None:
        return None
    marks = [text.lower().removesuffix(".0").removesuffix(",0") for text in columns.table.texts(index)]
    _refuse(columns.table, np.array([mark not in _DEAD for mark in marks]), "dead must be 1 or 0, or yes or no")
    return [_DEAD[mark] for mark in marks]
