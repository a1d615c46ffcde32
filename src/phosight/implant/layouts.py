"""Generated maps, named like `grid:20x20,dropout=0.1`, and the choice between a layout and a file."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.common.settings import Settings
from phosight.implant import cortex
from phosight.implant.arrays import DEVICES, device_map, implant_map
from phosight.implant.map_files import read_map
from phosight.implant.map_options import FILE_OPTIONS, PLACEMENT, MapOptions
from phosight.implant.phosphene_map import PhospheneMap

HALF_VIEW = 8.0
VIEW = (-HALF_VIEW, HALF_VIEW, -HALF_VIEW, HALF_VIEW)
_PIXEL = 2 * HALF_VIEW / 256
_UTAH_PITCH_MM, _UTAH_STRIDE_MM = 0.4, 4.5
_LAYOUT = re.compile(r"(grid|quadrant|utah|foveal):(\d{1,9})(?:x(\d{1,9}))?((?:,\w+=[^,]+)*)")
_DEVICE = re.compile(rf"({'|'.join(DEVICES)})((?:,\w+=[^,]+)*)")
EXAMPLES = "paper, grid:20x20, quadrant:650, utah:4, foveal:1000"


class _Flaws(Settings):
    jitter: float | None = Field(default=None, ge=0, le=10)
    dropout: float = Field(default=0, ge=0, lt=1)
    seed: int | None = Field(default=None, ge=0, lt=2**32)


class _Variant(_Flaws):
    pitch: float | None = Field(default=None, ge=10, le=10_000)


def open_map(source: object, options: MapOptions | None = None, **settings: Any) -> PhospheneMap:
    """The map that a layout's name, a file or a pulse2percept implant describes. Keywords are `MapOptions`."""
    options = (options or MapOptions()).changed(**settings)
    if isinstance(source, PhospheneMap):
        options.refuse([*FILE_OPTIONS, *PLACEMENT, "hemisphere", "eye"], "the map is already read")
        return source
    if not isinstance(source, str | os.PathLike):
        options.refuse(FILE_OPTIONS, "the map is not a file")
        return implant_map(source, options)
    name = str(source).lower().replace(" ", "")
    if match := _DEVICE.fullmatch(name):
        options.refuse(FILE_OPTIONS, f"{name} is a layout, not a file")
        return _device(match, options)
    if (match := _LAYOUT.fullmatch(name)) or name == "paper":
        options.refuse(FILE_OPTIONS, f"{name} is a layout, not a file")
        options.refuse(PLACEMENT, f"{name} is not a real array, such as argus2")
        if name.startswith("utah"):
            options.refuse(["eye"], f"{name} lies on cortex")
        else:
            options.refuse(["hemisphere"], f"{name} is laid out in degrees, not on cortex")
        return (_generate(match, options) if match else _paper(options.map_seed)).replace(eye=options.eye)
    if not Path(source).expanduser().exists():
        raise PhosightError(f"map {source} is neither a file nor a layout (such as {EXAMPLES}, {', '.join(DEVICES)})")
    return read_map(source, options)


def _stated(text: str) -> dict[str, str]:
    return dict(option.split("=", 1) for option in text.split(",")[1:])


def _with_dropout(layout: PhospheneMap, share: float, rng: np.random.Generator) -> PhospheneMap:
    return layout.replace(sigma_current=0, dead=layout.dead | (rng.permutation(len(layout)) < int(share * len(layout))))


def _device(match: re.Match[str], options: MapOptions) -> PhospheneMap:
    variant = _Variant.parse(_stated(match[2]))
    if variant.jitter is not None:
        raise PhosightError(f"{match[1]} is a real array and takes no jitter; for a wrong map, give --position-error")
    rng = np.random.default_rng(options.map_seed if variant.seed is None else variant.seed)
    return _with_dropout(device_map(match[1], options, variant.pitch), variant.dropout, rng)


def _generate(match: re.Match[str], options: MapOptions) -> PhospheneMap:
    kind, count, rows = match[1], int(match[2]), int(match[3] or match[2])
    flaws = _Flaws.parse(_stated(match[4]))
    if min(count, rows) < 1 or (match[3] and kind != "grid"):
        raise PhosightError(f"layout {match[0]} has no valid size; write it like {EXAMPLES}")
    if flaws.jitter is not None and kind in ("quadrant", "foveal"):
        raise PhosightError(f"the {kind} layout is random already and takes no jitter")
    bounds.check(count * {"grid": rows, "utah": 96}.get(kind, 1), bounds.ELECTRODES, "electrodes")
    rng = np.random.default_rng(options.map_seed if flaws.seed is None else flaws.seed)
    jitter = 0.25 if flaws.jitter is None else flaws.jitter
    builders: dict[str, Callable[[], PhospheneMap]] = {
        "grid": lambda: _grid(count, rows, jitter, rng),
        "quadrant": lambda: _quadrant(count, rng),
        "utah": lambda: _utah(count, jitter, options, rng),
        "foveal": lambda: _foveal(count, options.cortex_model, rng),
    }
    return _with_dropout(builders[kind](), flaws.dropout, rng)


def _paper(seed: int) -> PhospheneMap:
    """The 32x32 map of de Ruyter van Steveninck et al. (2022); seed 8 gives the authors' own."""
    # Their draws run column by column: row jitter, column jitter, gain.
    draws = np.random.RandomState(seed).random_sample((32, 32, 3)).transpose(2, 1, 0)
    row, column = 8 * np.indices((32, 32)) + 4 + np.round(4 * draws[:2] - 2)
    return PhospheneMap(
        ((column + 0.5) * _PIXEL - HALF_VIEW).ravel(),
        (HALF_VIEW - (row + 0.5) * _PIXEL).ravel(),
        1.5 * _PIXEL,
        gain=0.70762 * (0.5 + draws[2].ravel()),
        sigma_current=0,
        field=VIEW,
        sampling="point",
    )


def _grid(columns: int, rows: int, jitter: float, rng: np.random.Generator) -> PhospheneMap:
    pitch = 2 * HALF_VIEW / max(columns, rows)
    row, column = np.indices((rows, columns)).reshape(2, -1) + rng.uniform(-jitter, jitter, (2, rows * columns))
    return PhospheneMap((column - (columns - 1) / 2) * pitch, ((rows - 1) / 2 - row) * pitch, pitch / 5)


def _quadrant(count: int, rng: np.random.Generator) -> PhospheneMap:
    """The paper's experiment 4. Draws that miss the picture are rejected, so smaller maps are subsets."""
    spread, turn = rng.random((3 * count + 50, 2)).T
    radius = spread + 2 * spread**2
    position = radius * np.exp(1j * np.pi * (1 + turn / 2))
    kept = np.flatnonzero((position.real >= -1) & (position.imag >= -1))[:count]
    side = 2 * HALF_VIEW
    x, y = side * position.real[kept], side * position.imag[kept]
    return PhospheneMap(x, y, (2 * radius[kept] + 1) * _PIXEL, field=(-side, 0, -side, 0))


def _utah(arrays: int, jitter: float, options: MapOptions, rng: np.random.Generator) -> PhospheneMap:
    """10x10 arrays without their corners, tiled outwards from 20 mm beyond the foveal pole."""
    row, column = np.delete(np.indices((10, 10)).reshape(2, -1), [0, 9, 90, 99], axis=1)
    abreast = min(math.ceil(math.sqrt(arrays)), 7)
    along, across = np.divmod(np.arange(arrays), abreast)
    centres = 20 + _UTAH_STRIDE_MM * (along + 1j * (across - (abreast - 1) / 2))
    site = (centres[:, None] + _UTAH_PITCH_MM * (column - 4.5 + 1j * (4.5 - row))).ravel()
    scatter = _UTAH_PITCH_MM * rng.uniform(-jitter, jitter, (2, len(site)))
    position = cortex.to_field(site + scatter[0] + 1j * scatter[1], options.cortex_model, options.hemisphere)
    if np.isnan(position).any():
        raise PhosightError(f"{arrays} Utah arrays do not fit on V1 of one hemisphere")
    names = [f"a{array + 1}-{channel + 1}" for array in range(arrays) for channel in range(96)]
    return PhospheneMap(position.real, position.imag, names=names, cortex_x=site.real, cortex_y=site.imag)


def _foveal(count: int, model: cortex.CortexModel, rng: np.random.Generator) -> PhospheneMap:
    """Eccentricities drawn in proportion to cortical magnification (van der Grinten et al., 2024)."""
    candidates = np.linspace(0.001, HALF_VIEW, 1000)
    weights = cortex.magnification(candidates, model)
    position = rng.choice(candidates, count, p=weights / weights.sum()) * np.exp(2j * np.pi * rng.random(count))
    return PhospheneMap(position.real, position.imag, field=VIEW)
