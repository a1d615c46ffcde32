"""The nerve fibre bundles of the retina (Jansonius et al., 2009), and the axon that starts at each pixel."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from phosight.common.errors import PhosightError
from phosight.implant import retina
from phosight.implant.field import Shape, VisualField

_BUNDLES, _POINTS, _RADIUS = 1000, 500, 50
_FEWEST_POINTS = 11


class Anatomy(NamedTuple):
    """`disc` is the optic disc in degrees from the fovea: nasal, and superior."""

    eye: str
    disc: tuple[float, float]


class Paths(NamedTuple):
    """Bundles laid end to end, each running towards the disc. A pixel's axon is a run of these points."""

    points: np.ndarray
    """Complex µm."""
    along: np.ndarray
    """The path length from the first point of all, which never falls."""
    first: np.ndarray
    """For each pixel, the index of the nearest point."""
    end: np.ndarray
    """For each pixel, the index after its bundle's last point."""
    gap: np.ndarray
    """For each pixel, the distance to the nearest point."""


@lru_cache(maxsize=4)
def bundles(anatomy: Anatomy) -> list[np.ndarray]:
    """Each bundle from the disc outwards, in complex degrees on the retina, so y is superior."""
    start, radius = np.linspace(-180, 180, _BUNDLES)[:, None], np.linspace(0, _RADIUS, _POINTS)
    superior = start > 0
    bend = np.where(superior, np.tanh((start - 121) / 14), np.tanh((-start - 90) / 25))
    factor = np.where(superior, np.exp(-1.9 - 3.9 * bend), -np.exp(0.5 - 1.5 * bend))
    power = np.where(superior, 1.9 + 1.4 * bend, 1 + 0.5 * bend)
    from_disc = radius * np.exp(1j * np.radians(start + factor * radius**power))
    # A bundle ends at the raphe, the line between the upper and the lower fibres.
    before_raphe = np.logical_and.accumulate(from_disc.imag * np.sign(start) >= 0, axis=1)
    x = from_disc.real + anatomy.disc[0]
    y = from_disc.imag + anatomy.disc[1] * (x.clip(min=0) / anatomy.disc[0]) ** 2
    points = (-x if anatomy.eye == "left" else x) + 1j * y
    return [bundle[kept] for bundle, kept in zip(points, before_raphe, strict=True) if kept.sum() >= _FEWEST_POINTS]


@lru_cache(maxsize=4)
def paths(anatomy: Anatomy, field: VisualField, shape: Shape) -> Paths:
    """Each pixel's centre is a cell body, whose axon joins the nearest bundle and follows it to the disc."""
    near = [retina.micrometres(bundle[::-1]) for bundle in bundles(anatomy) if _meets(bundle.conj(), field)]
    if not near:
        raise PhosightError(f"the field lies beyond the modelled nerve fibres, {_RADIUS}° around the optic disc")
    points, ends = np.concatenate(near), np.cumsum([len(bundle) for bundle in near])
    row, column = np.indices(shape).reshape(2, -1) + 0.5
    seen = field.left + column * field.width / shape[1] + 1j * (field.top - row * field.height / shape[0])
    gap, first = KDTree(_pairs(points), balanced_tree=False).query(_pairs(retina.to_retina(seen)))
    along = np.abs(np.diff(points, prepend=points[0])).cumsum()
    return Paths(points, along, first, ends[np.searchsorted(ends, first, side="right")], gap)


def _meets(line: np.ndarray, field: VisualField) -> bool:
    x, y = line.real, line.imag
    return bool(x.max() >= field.left and x.min() <= field.right and y.max() >= field.bottom and y.min() <= field.top)


def _pairs(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])
