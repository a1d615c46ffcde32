"""Who sees what, and in which order."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


def orders(conditions: int) -> list[list[int]]:
    """A Williams design: each condition comes equally often in each place, and equally often after each other one."""
    first = [(place + 1) // 2 if place % 2 else -place // 2 for place in range(conditions)]
    square = [[(start + each) % conditions for each in first] for start in range(conditions)]
    return square + [order[::-1] for order in square] if conditions % 2 and conditions > 1 else square


def matched_sets(kinds: Sequence[Any], count: int) -> list[list[int]]:
    """Deal items into sets like sorted cards, so that each gets its share of every answer or size."""
    ranked = sorted(range(len(kinds)), key=kinds.__getitem__)
    return [ranked[start::count] for start in range(count)]


def blocks_of(participant: int, sets: list[list[int]], rng: np.random.Generator) -> Iterator[tuple[int, list[int]]]:
    """Each block's condition and items. Nobody meets an item twice, and over all orders each meets every condition."""
    every_order = orders(len(sets))
    for condition, items in zip(every_order[participant % len(every_order)], sets, strict=True):
        yield condition, rng.permutation(items).tolist()
