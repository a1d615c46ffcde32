"""A map file's columns in our units and conventions. What may matter is understood or refused; the rest is listed."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from phosight.common import bounds, units
from phosight.common.columns import IGNORE, Column, Columns, Vocabulary, name_and_unit
from phosight.common.files import PathLike
from phosight.common.tables import read_table
from phosight.implant import cortex, map_headings, map_rows, retina
from phosight.implant.map_options import PLACEMENT, MapOptions

_POSITIONS = ({"x", "y"}, {"eccentricity", "angle"}, {"cortex x", "cortex y"}, {"retina x", "retina y"})
_EXPECTED = 'x and y, or eccentricity and angle; name other headings with --column "HEADING=x"'
_SIGMAS_IN = {"sigma": 1, "radius": 2, "diameter": 4, "fwhm": math.sqrt(8 * math.log(2))}
_TRAIN = ("threshold pulse width", "threshold frequency", "threshold duration")
_ORIGINS = {"right": 0, "up": 90, "left": 180, "down": 270}
_OUR_HEADINGS = {"name", "x", "y", "sigma", "gain", "elongation", "orientation", "dead"}
# Another column has already said what these would.
_HARMLESS_SPARES = {"name", "electrode", "id", "hemisphere", *_SIGMAS_IN}.union(*_POSITIONS)


class _Quantity(NamedTuple):
    """`doubtful` tells from a column's largest value that, without a unit, it could be in either of `candidates`."""

    scales: Mapping[str, float]
    doubtful: Callable[[float], bool] = lambda largest: False
    candidates: tuple[str, ...] = ()


_ANGLE = _Quantity(units.DEGREES, lambda largest: largest < 6.3, ("deg", "rad"))
_CURRENT = _Quantity(units.MICROAMPS, lambda largest: largest < 10, ("uA", "mA"))
_QUANTITIES = {
    **dict.fromkeys(["x", "y", "eccentricity"], _Quantity(units.DEGREES, lambda far: 90 < far <= 180, ("deg", "mm"))),
    **dict.fromkeys(_SIGMAS_IN, _Quantity(units.DEGREES, lambda largest: largest > 30, ("deg", "arcmin"))),
    **dict.fromkeys(["angle", "orientation"], _ANGLE),
    **dict.fromkeys(["threshold", "sigma current"], _CURRENT),
    **dict.fromkeys(["cortex x", "cortex y"], _Quantity(units.MILLIMETRES)),
    **dict.fromkeys(["retina x", "retina y"], _Quantity(units.MICROMETRES, lambda far: far < 25, ("um", "mm"))),
    **dict.fromkeys(["channel", "group"], _Quantity(units.COUNT)),
    "gain": _Quantity(units.RATIO, lambda largest: largest > 10, ("%", "ratio")),
    "elongation": _Quantity(units.RATIO),
    "threshold pulse width": _Quantity(units.MICROSECONDS, lambda largest: largest < 10, ("us", "ms")),
    "threshold frequency": _Quantity(units.HERTZ),
    "threshold duration": _Quantity(units.MILLISECONDS, lambda largest: largest < 10, ("ms", "s")),
}


def open_columns(path: PathLike, options: MapOptions) -> Columns:
    """A map file's table, before any rows are chosen."""
    vocabulary = Vocabulary(map_headings.NAMES, options.column, "--column")

    def is_header(cells: list[str]) -> bool:
        return any(map(vocabulary.meanings(cells).issuperset, _POSITIONS))

    return Columns(read_table(path, "map", is_header, _EXPECTED, options.sheet), vocabulary)


def read_columns(path: PathLike, options: MapOptions) -> dict[str, Any]:
    """The arguments of the `PhospheneMap` that a file describes."""
    columns = open_columns(path, options)
    map_rows.choose_rows(columns, options.where)
    bounds.check(len(columns.table.rows), bounds.ELECTRODES, f"electrodes in {columns.table.source}")
    return _Reader(columns, options).read()


class _Reader:
    def __init__(self, columns: Columns, options: MapOptions) -> None:
        self.columns, self.table, self.options = columns, columns.table, options
        header = self.table.header
        # Only `map_csv` writes such a header, and its units are never in doubt.
        self.ours = set(header) >= _OUR_HEADINGS and header[:4] + header[-1:] == ["name", "x", "y", "sigma", "dead"]
        for row in self.table.rows:
            if not self.ours or self.table.hidden:
                self.table.check_is_data(row)
        self.dead, self.eye = map_rows.read_dead(columns), map_rows.read_eye(columns, options)
        self.simulator = map_rows.read_simulator(columns)
        for column in columns.unused():
            if not column.meaning or (column.meaning == "id" and not column.stated):
                self._refuse_if_it_matters(column)

    def read(self) -> dict[str, Any]:
        named = map_rows.name_column(self.columns)
        names = map_rows.read_names(self.columns, named) if named else None
        position, site, convention = self._positions()
        size = self.columns.first(*_SIGMAS_IN)
        sigma = self._numbers(size.meaning if size else "sigma") / _SIGMAS_IN[size.meaning if size else "sigma"]
        wanted = ["gain", "threshold", "elongation", "group"]
        wanted += ["sigma current"] if size else []
        wanted += _TRAIN if self.ours or self.columns.each("threshold") else []
        if not (named and named.meaning == "channel") or all(name.isdecimal() for name in names or ()):
            wanted.append("channel")
        return {meaning.replace(" ", "_"): self._numbers(meaning) for meaning in wanted} | {
            "names": names,
            "x": position.real,
            "y": position.imag,
            "sigma": np.where(self.dead & (sigma <= 0), np.nan, sigma),
            "dead": self.dead,
            "orientation": self._direction(self._numbers("orientation")),
            "cortex_x": site.real,
            "cortex_y": site.imag,
            "eye": self.eye,
            "simulator": self.simulator,
            "convention": convention + self._readings(),
            "ignored_columns": self._ignored(),
        }

    def _numbers(self, meaning: str, required: bool = False, scales: Mapping[str, float] | None = None) -> np.ndarray:
        column, quantity = self.columns.find(meaning), _QUANTITIES[meaning]
        if column is None:
            return np.full(len(self.table.rows), np.nan)
        values = self.columns.numbers(column, scales or quantity.scales, required, excused=self.dead)
        largest = np.nanmax(np.abs(values[~self.dead]), initial=0)
        if largest and not (self.ours or column.unit_stated) and self.columns.is_bare(column):
            # A cell that shows 80 % holds 0.8, and not every kind of file keeps the format.
            shares = quantity.scales is units.RATIO and units.RATIO[column.unit] != 1 and largest <= 0.05
            if shares or (not column.unit and quantity.doubtful(largest)):
                choices = [f"{meaning} ({unit})" for unit in quantity.candidates or ("%", "ratio")]
                raise self.columns.error(column, "has values whose unit is ambiguous;", *choices)
        return values

    def _direction(self, degrees: np.ndarray) -> np.ndarray:
        """An angle in the file's convention, as degrees anticlockwise from the right."""
        options = self.options
        return _ORIGINS[options.angle_origin] + (-degrees if options.clockwise != options.y_down else degrees)

    def _has(self, *meanings: str, scales: Mapping[str, float] | None = None) -> bool:
        found = [self.columns.find(meaning) for meaning in meanings]
        return all(column is not None and (scales is None or column.unit in scales) for column in found)

    def _positions(self) -> tuple[np.ndarray, np.ndarray, str]:
        """Complex field positions, complex cortical sites (NaN if unknown), and how they were read."""
        options, in_degrees = self.options, self._has("x", "y", scales=units.DEGREES)
        stated_polar = any(column.stated for column in self.columns.each("eccentricity", "angle"))
        polar = self._has("eccentricity", "angle") and (stated_polar or not in_degrees)
        if not polar and not self._has("orientation"):
            options.refuse(["angle_origin", "clockwise"], f"no angles are read from {self.table.source}")
        in_mm = self._has("x", "y", scales={unit: size for unit, size in units.MILLIMETRES.items() if unit})
        if not polar and (in_mm or not self._has("x", "y")):
            if self._has("retina x", "retina y"):
                return self._from_retina("retina ")
            if in_mm and not self._has("cortex x", "cortex y") and self._lengths_are_retinal():
                return self._from_retina("")
            return self._from_cortex("" if in_mm else "cortex ")
        options.refuse(["hemisphere", *PLACEMENT], f"{self.table.source} gives positions in degrees")
        if polar:
            radius = self._numbers("eccentricity", required=True)
            self.table.refuse(radius < 0, "eccentricity is negative")
            position = radius * np.exp(1j * np.radians(self._direction(self._numbers("angle", required=True))))
            turn = "clockwise" if options.clockwise != options.y_down else "anticlockwise"
            unit = "radians" if units.DEGREES[self.columns.each("angle")[0].unit] > 1 else "degrees"
            convention = f"eccentricity, and angle in {unit} {turn} from {options.angle_origin!r}"
        else:
            position = self._pair("", required=True)
            position = position.conj() if options.y_down else position
            convention = f"degrees, x to the right, y {'down' if options.y_down else 'up'}"
        if not self.ours:
            far = (np.abs(position) > 180) & ~self.dead
            self.table.refuse(far, "the position is over 180° from fixation; are these pixels, not degrees?")
        self._check_hemispheres(position)
        return position, self._pair("cortex "), convention

    def _pair(self, prefix: str, required: bool = False, scales: Mapping[str, float] | None = None) -> np.ndarray:
        return self._numbers(f"{prefix}x", required, scales) + 1j * self._numbers(f"{prefix}y", required, scales)

    def _lengths_are_retinal(self) -> bool:
        """Plain x and y are on the retina if an eye is named. Otherwise mm are on cortex, and µm could be either."""
        if self._has("hemisphere") or self.options.hemisphere == "right":
            return False
        x = self.columns.find("x")
        if not self.eye and x and units.MICROMETRES[x.unit] == 1:
            problem = "could be on the retina or on cortex: for the retina, give --eye right or left; for cortex,"
            raise self.columns.error(x, f"{problem} do the same for y and", "cortex x")
        return self.eye is not None

    def _from_retina(self, prefix: str) -> tuple[np.ndarray, np.ndarray, str]:
        self.options.refuse(["hemisphere"], f"{self.table.source} gives sites on the retina")
        if column := self.columns.find("hemisphere"):
            raise self.columns.error(column, "cannot apply to sites on the retina;", "eye", IGNORE)
        site = self._pair(prefix, True, units.MICROMETRES)
        position = retina.to_field(self.options.placed(site.conj() if self.options.y_down else site))
        self.table.refuse(np.isnan(position) & ~self.dead, "this site lies over 90° from the fovea; is its unit right?")
        self.eye, self.simulator = self.eye or "right", self.simulator or "retinal"
        convention = f"µm on the retina of the {self.eye} eye, y {'inferior' if self.options.y_down else 'superior'}"
        return position, np.full(len(site), complex(np.nan, np.nan)), convention

    def _from_cortex(self, prefix: str) -> tuple[np.ndarray, np.ndarray, str]:
        options, site = self.options, self._pair(prefix, True, units.MILLIMETRES)
        options.refuse(["eye", *PLACEMENT], f"{self.table.source} gives sites on cortex")
        site = site.conj() if options.y_down else site
        right, where = np.array(options.hemisphere == "right"), f"the {options.hemisphere} hemisphere"
        if column := self.columns.find("hemisphere"):
            options.refuse(["hemisphere"], f"column {column.heading!r} gives each row's")
            right, where = self._sides(column) == "right", "each row's hemisphere"
        with np.errstate(invalid="ignore", over="ignore"):
            position = cortex.to_field(site, options.cortex_model, "left")
        outside = np.isnan(position) & ~self.dead
        self.table.refuse(outside, f"this site lies outside V1 in the {options.cortex_model} model")
        convention = f"mm on {where}, through the {options.cortex_model} model"
        return np.where(right, -position.conj(), position), site, convention

    def _sides(self, column: Column) -> np.ndarray:
        sides = np.array([map_headings.SIDES.get(text.lower(), "") for text in self.columns.texts(column)])
        problem = f"{column.heading} must be left or right; mend it, or {self.columns.remedy(column, IGNORE)}"
        self.table.refuse((sides == "") & ~self.dead, problem)
        return sides

    def _check_hemispheres(self, position: np.ndarray) -> None:
        """Degrees are never mirrored, so a hemisphere column must agree with them."""
        if column := self.columns.find("hemisphere"):
            sides = self._sides(column)
            for side, seen in (("left", 1), ("right", -1)):
                x = position.real[(sides == side) & ~self.dead]
                if len(x) and seen * np.median(x) < 0:
                    problem = f"puts the {side} hemisphere's phosphenes on the {side}: give x its sign, or"
                    raise self.columns.error(column, problem, IGNORE)

    def _readings(self) -> str:
        """How the headings that are not our own words were understood."""
        used = [column for column in self.columns.all if column.position in self.columns.used and column.meaning]
        others = [column for column in used if name_and_unit(column.heading)[0] != column.meaning]
        return "".join(f"; {column.heading!r} as {column.meaning}" for column in others)

    def _refuse_if_it_matters(self, column: Column) -> None:
        if column.stated:
            raise self.columns.error(column, "has a unit but no meaning;", f"MEANING ({column.unit})", IGNORE)
        cells = [row[column.position] for _, row in self.table.rows]
        if any(cells) and (doubt := map_headings.doubt(*name_and_unit(column.heading), cells)):
            raise self.columns.error(column, f"{doubt[0]};", *doubt[1], IGNORE)
        for (number, _), text, dead in zip(self.table.rows, cells, self.dead, strict=True):
            if not dead and map_headings.DEAD_IN_REMARK.search(text):
                problem = f"says {text[:40]!r} in row {number}: mark it in a column headed dead or, if it works,"
                raise self.columns.error(column, problem, IGNORE)

    def _ignored(self) -> list[str]:
        """The headings of the columns that were not read. One that has a meaning but could not apply is refused."""
        unused = self.columns.unused()
        for column in unused:
            replaced = any(other.stated for other in self.columns.each(column.meaning))
            harmless = not column.stated and (replaced or column.meaning in _HARMLESS_SPARES)
            if column.meaning not in ("", IGNORE) and not harmless:
                problem = f"is the {column.meaning}, which cannot apply with this file's other columns;"
                raise self.columns.error(column, problem, IGNORE)
        return [" ".join(column.heading.split()) or f"#{column.position + 1} (no heading)" for column in unused]
