"""The electrode arrays of real implants, with the names and geometry that pulse2percept 0.11 gives them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import numpy as np

from phosight.common.errors import PhosightError
from phosight.implant import cortex, retina
from phosight.implant.map_options import MapOptions
from phosight.implant.phosphene_map import PhospheneMap

Sites = dict[str, complex]
"""Each electrode's place in µm from the array's centre, in the order of the map."""

_CORTICAL_CENTRE = 20_000, 0
_PRIMA_COLUMNS = "DO CQ BR BS AR AS AS AS AS AS AS AS AS BS AS BS BS CS CR DR DQ FP"
"""The first and last row of each."""
_ORION_ROWS = (6, 5.5), (7, 6.5), (7, 5.5), (7, 6.5), (7, 5.5), (6, 4.5), (6, 3.5), (5, 2.5), (5, 1.5), (4, 0.5)
"""The electrodes in each, and how many half pitches from the centre it starts."""


@dataclass(frozen=True)
class Device:
    sites: Callable[[bool], Sites]
    """Takes whether the array is in a left eye."""
    pitch: float
    simulator: str
    """The axon map models an array that lies on the nerve fibres. One under the retina gives round phosphenes."""
    on_retina: bool = True
    returns: tuple[str, ...] = ()
    """Electrodes that only take the current back. They are listed as dead."""


def _letters(index: int) -> str:
    return ("" if index < 26 else ascii_uppercase[index // 26 - 1]) + ascii_uppercase[index % 26]


def _grid(rows: int, columns: int, pitch: float, left: bool, name: Callable[[int, int], str] | None = None) -> Sites:
    """Letters name rows and numbers columns. In a left eye the columns are named from the other side."""
    name = name or (lambda row, column: f"{_letters(row)}{column + 1}")
    centre = complex(columns - 1, rows - 1) / 2
    return {
        name(row, columns - 1 - column if left else column): pitch * (complex(column, row) - centre)
        for row, column in np.ndindex(rows, columns)
    }


def _argus1(left: bool) -> Sites:
    return _grid(4, 4, 800, left, lambda row, column: f"{_letters(column)}{row + 1}")


def _alpha_ims(left: bool) -> Sites:
    missing = {f"{_letters(row)}{column}" for column, first in ((39, 28), (38, 29)) for row in range(first, 39)}
    return {name: site for name, site in _grid(39, 39, 72, left).items() if name not in missing}


def _prima(left: bool) -> Sites:
    return {
        f"{letter}{column + 1}": complex((column - 10.5) * 50 * 3**0.5, 100 * row - 875 - 50 * (column % 2))
        for row, letter in enumerate(ascii_uppercase)
        for column, rows in enumerate(_PRIMA_COLUMNS.split())
        if rows[0] <= letter <= rows[1]
    }


def _bvt24(left: bool) -> Sites:
    inner = [(3 - 2 * column - row % 2, 2 - row) for column in range(4) for row in range(5)]
    ring = [(2, 3), (0, 3), (-2, 3), (-4, 3), (-5, 2), (-6, 1), (-5, 0)]
    ring += [(x, -y) for x, y in ring[-2::-1]]
    names = [*(f"C{number + 1}" for number in range(20)), *(f"C21{letter}" for letter in "abcdefghijklm")]
    sites = {name: complex(425 * x, 760 * y) for name, (x, y) in zip(names, inner + ring, strict=True)}
    return {name: -site.conjugate() if left else site for name, site in (sites | {"R1": -7000, "R2": -9370}).items()}


def _orion(left: bool) -> Sites:
    sites = [
        complex(4200 * column - 2100 * start, 2142.4285 * (row - 4.5))
        for row, (count, start) in enumerate(_ORION_ROWS)
        for column in range(count)
    ]
    return {str(96 - index): site for index, site in enumerate(sites)}


DEVICES = {
    "argus1": Device(_argus1, 800, "retinal"),
    "argus2": Device(lambda left: _grid(6, 10, 575, left), 575, "retinal"),
    "alpha-ims": Device(_alpha_ims, 72, "gaussian"),
    "alpha-ams": Device(lambda left: _grid(40, 40, 70, left), 70, "gaussian"),
    "prima": Device(_prima, 100, "gaussian"),
    "bvt24": Device(_bvt24, 850, "gaussian", returns=("R1", "R2")),
    "orion": Device(_orion, 4200, "cortical", on_retina=False),
}


def device_map(name: str, options: MapOptions, pitch: float | None = None) -> PhospheneMap:
    """One of `DEVICES`, where the options put it. `pitch` (µm) scales the whole array."""
    device = DEVICES[name]
    sites = device.sites(options.eye == "left")
    scaled = np.array(list(sites.values())) * (pitch or device.pitch) / device.pitch
    placed = _place(name, scaled, options, device.on_retina)
    dead = [each in device.returns for each in sites]
    return PhospheneMap(**placed, names=list(sites), dead=dead, simulator=device.simulator)


def implant_map(implant: Any, options: MapOptions) -> PhospheneMap:
    """A pulse2percept implant, or any object whose `electrodes` map names to things with `x` and `y` in µm."""
    kind, electrodes = type(implant).__name__, getattr(implant, "electrodes", None)
    if not isinstance(electrodes, Mapping) or not all(hasattr(e, "x") and hasattr(e, "y") for e in electrodes.values()):
        raise PhosightError(f"a map must be a file, a layout, a PhospheneMap or a pulse2percept implant, not a {kind}")
    on_retina = not hasattr(implant, "hemisphere")
    side = "eye" if on_retina else "hemisphere"
    if stated := getattr(implant, side, None):
        options.refuse([side], f"the {kind} says its own")
        options = options.changed(**{side: retina.EYES.get(str(stated).lower(), stated)})
    on_fibres = getattr(implant, "placement", None) in (None, "epiretinal")
    thresholds = getattr(implant, "thresholds", None) or {}
    return PhospheneMap(
        **_place(kind, np.array([complex(each.x, each.y) for each in electrodes.values()]), options, on_retina),
        names=list(electrodes),
        dead=[not getattr(each, "activated", True) for each in electrodes.values()],
        threshold=[thresholds.get(name, np.nan) for name in electrodes],
        simulator=("retinal" if on_fibres else "gaussian") if on_retina else "cortical",
    )


def _place(name: str, sites: np.ndarray, options: MapOptions, on_retina: bool) -> dict[str, Any]:
    """The columns that say where an array's phosphenes appear."""
    if on_retina:
        options.refuse(["hemisphere"], f"{name} lies on the retina")
        position = retina.to_field(options.placed(sites))
        columns: dict[str, Any] = {"eye": options.eye or "right"}
    else:
        options.refuse(["eye"], f"{name} lies on cortex")
        site = options.placed(sites, _CORTICAL_CENTRE) / 1000
        position = cortex.to_field(site, options.cortex_model, options.hemisphere)
        columns = {"cortex_x": site.real, "cortex_y": site.imag}
    if np.isnan(position).any():
        tissue = "the retina" if on_retina else "V1"
        raise PhosightError(f"{name} does not fit on {tissue} there; implant_position is its centre in µm")
    return columns | {"x": position.real, "y": position.imag}
