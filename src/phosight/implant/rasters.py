"""How a map is wired: each electrode's channel, and its raster group, which is the turn in which it fires."""

import numpy as np
from scipy.spatial import KDTree

from phosight.common.errors import PhosightError
from phosight.implant.phosphene_map import PhospheneMap

_MOST_NEIGHBOURS = 32
_LEAD = 3
"""How far one group may fill ahead of another. Without a bound, the last electrodes would all share one."""


def channel_numbers(phosphenes: PhospheneMap) -> np.ndarray:
    """The map's channels, or else 1 to N in its order. A dead electrode that has none gets -1."""
    channel = _stated(phosphenes, "channel")
    if channel is None:
        return np.arange(len(phosphenes)) + 1
    numbers, uses = np.unique(channel[~phosphenes.dead], return_counts=True)
    if (uses > 1).any():
        raise PhosightError(
            f"channel {numbers[uses.argmax()]} of the map drives several electrodes: "
            "number the channels of a second stimulator on from those of the first"
        )
    return channel


def stimulator_numbers(phosphenes: PhospheneMap, outputs: int) -> np.ndarray:
    """Which stimulator, from 0, drives each electrode. Channels count from 1, unless the map has a channel 0."""
    channel = channel_numbers(phosphenes)
    return (channel - (0 not in channel)).clip(min=0) // outputs


def stated_groups(phosphenes: PhospheneMap) -> np.ndarray | None:
    """The map's groups, renumbered from 0 in their order, or None if it has none."""
    group = _stated(phosphenes, "group")
    return None if group is None else np.searchsorted(np.unique(group[group >= 0]), group)


def chequerboard(phosphenes: PhospheneMap, groups: int, stimulator: np.ndarray) -> np.ndarray:
    """From the top left, put each electrode in the group whose nearest member is farthest from it.

    Sizes differ by at most one: in all, among the live electrodes, and among each stimulator's live ones.
    """
    # Dealing the electrodes out like cards settles how many each group takes from each stimulator.
    group = np.argsort(np.lexsort((stimulator, phosphenes.dead))) % groups
    live = np.flatnonzero(~phosphenes.dead)
    if groups == 1 or len(live) <= groups:
        return group
    room = np.zeros((stimulator.max() + 1, groups), np.int64)
    np.add.at(room, (stimulator[live], group[live]), 1)
    points = np.column_stack([phosphenes.x, -phosphenes.y]).round(6)
    live = live[np.lexsort(points[live].T)]
    distances, neighbours = _earlier_neighbours(points[live], min(4 * groups, _MOST_NEIGHBOURS))
    for electrode, distance, near in zip(live, distances, live[neighbours], strict=True):
        left, nearest = room[stimulator[electrode]], np.full(groups, np.inf)
        np.minimum.at(nearest, group[near], distance)
        nearest[left < max(left.max() - _LEAD, 1)] = -1
        group[electrode] = np.lexsort((-left, -nearest))[0]
        left[group[electrode]] -= 1
    return group


def _earlier_neighbours(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances to each point's nearest, and their indices. Those that do not come before it are infinitely far."""
    distances, neighbours = KDTree(points).query(points, k=min(count + 1, len(points)))
    distances = distances.round(5)
    # A saved run must always get the same groups, so ties for the last place, which the tree settles, do not count.
    unused = (neighbours >= np.arange(len(points))[:, None]) | (distances == distances[:, -1:])
    return np.where(unused, np.inf, distances), neighbours


def _stated(phosphenes: PhospheneMap, column: str) -> np.ndarray | None:
    values = getattr(phosphenes, column)
    if np.isnan(values).all():
        return None
    if (blank := np.isnan(values) & ~phosphenes.dead).any():
        raise PhosightError(
            f"electrode {phosphenes.names[blank.argmax()]!r} has no {column}, though others have: "
            "give it one, or mark it dead"
        )
    return np.nan_to_num(values, nan=-1).astype(np.int64)
