"""The shape that every kind of data takes on its way to training and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass
class Batch:
    """Images and targets, (B, 1, H, W)."""

    images: Tensor
    targets: Tensor
    names: list[str] = field(default_factory=list)
    fresh: Tensor | None = None
    """For clips, whose B rows run frame by frame through `len(fresh)` streams: which streams start from rest."""
    labels: Tensor | None = None
    """Each pixel's label number, if the data is labelled; or whatever else a task's own network learns from."""

    def to(self, device: torch.device) -> Batch:
        moved: dict[str, Any] = {
            name: value.to(device) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, **moved)


class ImageSet(ABC):
    """Examples that can be drawn at random, or shown in a fixed way."""

    length = 1
    """The frames in each."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, indices: Sequence[int], rng: np.random.Generator | None) -> Batch:
        """Some examples: varied with `rng`, or always the same without one."""

    def draw(self, count: int, seed: Sequence[int], step: int) -> Batch:
        """The training batch of one step. It depends on its arguments alone, so a resumed run sees the same."""
        rng = np.random.default_rng([*seed, step])
        return self.take(rng.integers(len(self), size=count).tolist(), rng)

    def batches(self, most: int | None = None, size: int = 16) -> Iterator[Batch]:
        """Every example in order, or `most` of them evenly spread."""
        chosen = np.linspace(0, len(self) - 1, min(most or len(self), len(self))).round().astype(int).tolist()
        for start in range(0, len(chosen), size):
            yield self.take(chosen[start : start + size], None)


@dataclass(frozen=True)
class Splits:
    """All training data; the same cut into `fitting` and `tuning` for when choices are made; and validation."""

    training: ImageSet
    fitting: ImageSet
    tuning: ImageSet
    validation: ImageSet
    fingerprint: str
    trained_on: frozenset[str] = frozenset()
    """A mark of the content of each file in `training`."""


@dataclass(frozen=True)
class TrainedOn:
    """What a run knows of its training data, so that none of it is ever scored as held out."""

    data: str
    fingerprint: str
    pictures: frozenset[str] | None
    """None for generated data, and for runs that kept no list."""
