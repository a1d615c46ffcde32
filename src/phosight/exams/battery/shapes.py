"""White shapes on black, with smooth edges."""

from collections.abc import Sequence

import numpy as np

from phosight.implant.field import Shape


def drawn(depth: np.ndarray, shape: Shape) -> np.ndarray:
    """8-bit frames of a shape, from how far each pixel lies inside it as a share of the shorter side."""
    return np.round(255 * (depth * min(shape) + 0.5).clip(0, 1)).astype(np.uint8).reshape(-1, *shape)


def balanced(choices: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    """Each choice equally often, as far as `count` allows, in random order."""
    return rng.permutation(np.resize(rng.permutation(choices), count)).tolist()
