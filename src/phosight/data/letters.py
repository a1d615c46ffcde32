"""White letters on black, placed at random as in the paper, and split by font family."""

import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import max_pool2d

from phosight.data.glyphs import ALPHABET, FAMILIES, Glyph, family_glyphs
from phosight.data.images import as_batch
from phosight.data.sets import Batch, ImageSet, Splits
from phosight.implant.field import Shape

SIDE = 128
_SPARE_LETTERS = 24
VALIDATION_FAMILIES = ("STIXGeneral", "FiraGO", "Fira Mono")
TUNING_FAMILIES = ("DejaVu Serif", "Noto Sans")
TRAINING_FAMILIES = tuple(family for family in FAMILIES if family not in VALIDATION_FAMILIES)


class LetterSet(ImageSet):
    """Every letter in the fonts of some families."""

    def __init__(self, families: Sequence[str], shape: Shape) -> None:
        self.families, self.shape = families, shape

    @cached_property
    def glyphs(self) -> list[Glyph]:
        return [glyph for family in self.families for glyph in family_glyphs(family)]

    def __len__(self) -> int:
        return len(ALPHABET) * sum(len(FAMILIES[family].split()) for family in self.families)

    def take(self, indices: Sequence[int], rng: np.random.Generator | None) -> Batch:
        glyphs = [self.glyphs[index] for index in indices]
        places = [(rng or np.random.default_rng(zlib.crc32(glyph.name.encode()))).random(2) for glyph in glyphs]
        images = as_batch([self.picture(glyph, *place) for glyph, place in zip(glyphs, places, strict=True)])
        return Batch(images, images, [glyph.name for glyph in glyphs])

    def picture(self, glyph: Glyph, across: float, down: float) -> np.ndarray:
        """The letter at a share of the way through the paper's range of positions."""
        height, width = (round(side * SIDE / min(self.shape)) for side in self.shape)
        x, y = across * (width - glyph.width + 6), down * (height - glyph.height + 20) - 20
        canvas = Image.new("L", (width, height))
        canvas.paste(Image.fromarray(glyph.ink), (round(x) + glyph.left, round(y) + glyph.top))
        return np.asarray(canvas.resize(self.shape[::-1], Image.Resampling.BILINEAR))


class LetterPairs(LetterSet):
    """Training batches get a second letter wherever one fits, since an empty background teaches nothing."""

    def draw(self, count: int, seed: Sequence[int], step: int) -> Batch:
        batch = super().draw(count + _SPARE_LETTERS, seed, step)
        (images, spare), cells = batch.images.split([count, _SPARE_LETTERS]), max(min(self.shape) // 16, 1)
        surroundings = max_pool2d(max_pool2d(images, cells), 3, 1, 1)
        overlap, best = (surroundings.flatten(1) @ max_pool2d(spare, cells).flatten(1).T).min(1)
        images = torch.maximum(images, spare[best] * (overlap < 1).view(-1, 1, 1, 1))
        return Batch(images, images, batch.names[:count])


def letter_splits(shape: Shape, pairs: bool = False) -> Splits:
    fitting = [family for family in TRAINING_FAMILIES if family not in TUNING_FAMILIES]
    parts = TRAINING_FAMILIES, fitting, TUNING_FAMILIES, VALIDATION_FAMILIES
    training, fitted, tuning, validation = (
        (LetterPairs if pairs else LetterSet)(families, shape) for families in parts
    )
    return Splits(training, fitted, tuning, validation, "letters")
