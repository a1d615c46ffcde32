"""Which Gaussians touch which square tiles of the picture: the renderer's plan of work."""

from dataclasses import dataclass

import numpy as np

from phosight.common import bounds
from phosight.implant.field import Shape

# A Gaussian has fallen to 4e-5 of its peak at this many sigmas.
REACH = 4.5
_TILE_SIDES = (16, 32, 64, 128)
_SLOT_COUNTS = (2, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256, 512)


@dataclass(frozen=True)
class Tiling:
    """Equal-sized groups of slots. The first groups are the tiles in order; later ones hold crowded tiles' overflow."""

    side: int
    grid: Shape
    group_tile: np.ndarray
    """(groups,): the tile that each group draws on."""
    member: np.ndarray
    """(groups, slots): the Gaussian in each slot, or -1."""


def plan_tiles(centre: np.ndarray, sigma: np.ndarray, shape: Shape) -> Tiling:
    """Assign Gaussians to tiles. `centre` and `sigma` are (2, n) in pixels, rows first."""
    extent = np.array(shape)[:, None]
    low, high = np.clip(centre - REACH * sigma, 0, extent), np.clip(centre + REACH * sigma, 0, extent)
    seen = np.flatnonzero((high > low).all(axis=0))
    low, high = low[:, seen], high[:, seen]
    bounds.check((high - low).prod(axis=0).sum(), bounds.RENDERED_PIXELS, "pixels covered, summed over phosphenes")

    def spans(side: int) -> np.ndarray:
        return (np.ceil(high / side) - low // side).astype(np.int64)

    # A pair costs a side of memory traffic, and a side squared of far cheaper multiply-adds.
    side = min(_TILE_SIDES, key=lambda side: spans(side).prod(axis=0).sum() * side * (1 + side / 32))
    grid = -(-shape[0] // side), -(-shape[1] // side)
    span, first = spans(side), (low // side).astype(np.int64)
    gaussian, nth = enumerate_repeats(span.prod(axis=0))
    down, across = np.divmod(nth, span[1, gaussian])
    tile = (first[0, gaussian] + down) * grid[1] + first[1, gaussian] + across
    gaussian = seen[gaussian[np.argsort(tile, kind="stable")]]

    crowd = np.bincount(tile, minlength=grid[0] * grid[1])

    def overflow(slots: int) -> np.ndarray:
        return np.maximum(crowd - 1, 0) // slots

    def cost(slots: int) -> float:
        extra = overflow(slots).sum()
        return (len(crowd) + extra) * slots + extra * side / 2 + (len(crowd) * side / 4 if extra else 0)

    slots = min((*_SLOT_COUNTS, max(int(crowd.max()), 1)), key=cost)
    extra = overflow(slots)
    tile, rank = enumerate_repeats(crowd)
    layer, slot = np.divmod(rank, slots)
    group = np.where(layer == 0, tile, len(crowd) + (np.cumsum(extra) - extra)[tile] + layer - 1)
    group_tile = np.concatenate([np.arange(len(crowd)), enumerate_repeats(extra)[0]])
    member = np.full((len(group_tile), slots), -1)
    member[group, slot] = gaussian
    return Tiling(side, grid, group_tile, member)


def enumerate_repeats(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For counts (2, 3): the owners (0, 0, 1, 1, 1) and their running numbers (0, 1, 0, 1, 2)."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
