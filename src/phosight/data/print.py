"""Generated camera pictures of letters, digits and short words, whose targets are the same text set plainly."""

from collections.abc import Sequence
from functools import cached_property
from random import Random

import numpy as np
import torch

from phosight.data.letters import TRAINING_FAMILIES, TUNING_FAMILIES, VALIDATION_FAMILIES
from phosight.data.sets import Batch, ImageSet, Splits
from phosight.data.signs.camera import photograph, pick_look
from phosight.data.signs.layout import lay_out
from phosight.data.signs.lettering import FAR, LINE, MORE_FAMILIES
from phosight.data.typesetting import Typesetter, to_codes
from phosight.implant.field import Shape

LESSON_SHAPE = 64, 64
_FITTING_FAMILIES = (*(family for family in TRAINING_FAMILIES if family not in TUNING_FAMILIES), *MORE_FAMILIES)
_TRAINING_SIGNS, _HELD_OUT_SIGNS = 4096, 512


class Lessons(ImageSet):
    """Small pictures of signs, as a frame of `shape` looks when shrunk, to teach a reader. Targets are the images.

    A row of labels is the text's codes, then its box: x, y, half width, half height and slope (see `Layout`).
    """

    def __init__(self, families: Sequence[str], shape: Shape, count: int = _TRAINING_SIGNS) -> None:
        self.families, self.count = families, count
        self.aspect, self.shape = shape[1] / shape[0], LESSON_SHAPE

    def __len__(self) -> int:
        return self.count

    def take(self, indices: Sequence[int], rng: np.random.Generator | None) -> Batch:
        """With `rng`, signs never seen before."""
        fixed = [f"{self.families}/{index}" for index in indices]
        seeds = fixed if rng is None else rng.integers(2**62, size=len(indices)).tolist()
        lines = np.full((len(indices), 1, *LINE), FAR, np.float32)
        signs, looks = [], []
        for random, line in zip(map(Random, seeds), lines, strict=True):
            signs.append(lay_out(random, self.families, self.aspect, line[0]))
            looks.append(pick_look(random, signs[-1]))
        with torch.autocast("cpu", enabled=False):
            images = photograph(torch.from_numpy(lines), [sign.layout for sign in signs], looks, self.shape)
        boxes = torch.tensor([sign.layout[:5] for sign in signs])
        labels = torch.cat([to_codes([sign.text for sign in signs]), boxes], 1)
        names = [f"{index}/{sign.text}" for index, sign in zip(indices, signs, strict=True)]
        return Batch(images, images, names, labels=labels)


class PrintSet(Lessons):
    """Pictures of signs at full size, with the true text as their targets. A name is a number, a slash and the text."""

    def __init__(self, families: Sequence[str], shape: Shape, count: int) -> None:
        super().__init__(families, shape, count)
        self.shape = shape

    @cached_property
    def typesetter(self) -> Typesetter:
        return Typesetter(self.shape)

    def take(self, indices: Sequence[int], rng: np.random.Generator | None) -> Batch:
        batch = super().take(indices, rng)
        batch.targets = self.typesetter.write([name.partition("/")[2] for name in batch.names])
        return batch


def print_lessons(shape: Shape) -> Lessons:
    return Lessons(_FITTING_FAMILIES, shape)


def print_splits(shape: Shape) -> Splits:
    training = PrintSet(_FITTING_FAMILIES, shape, _TRAINING_SIGNS)
    tuning, validation = (PrintSet(held, shape, _HELD_OUT_SIGNS) for held in (TUNING_FAMILIES, VALIDATION_FAMILIES))
    return Splits(training, training, tuning, validation, "print")
