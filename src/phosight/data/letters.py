"""White letters on black, placed at random as in the paper, and split by font family."""

import math
import zlib
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import max_pool2d

from phosight.data.glyphs import ALPHABET, FAMILIES, Glyph, family_glyphs
from phosight.data.images import as_batch
from phosight.data.sets import Batch, ImageSet, Splits
from phosight.implant.field import Shape

SIDE = 128
_SPARE_LETTERS = 24
_SMALL_SCALES = 0.27, 0.33, 0.4, 0.47, 0.53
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
        canvas = self._canvas()
        x, y = across * (canvas.width - glyph.width + 6), down * (canvas.height - glyph.height + 20) - 20
        canvas.paste(Image.fromarray(glyph.ink), (round(x) + glyph.left, round(y) + glyph.top))
        return self._fitted(canvas)

    def _canvas(self) -> Image.Image:
        """A black picture at the scale at which the glyphs are drawn."""
        height, width = (round(side * SIDE / min(self.shape)) for side in self.shape)
        return Image.new("L", (width, height))

    def _fitted(self, canvas: Image.Image) -> np.ndarray:
        return np.asarray(canvas.resize(self.shape[::-1], Image.Resampling.BILINEAR))


class BusyLetters(LetterSet):
    """Training batches with more in them than one large letter, since an empty background teaches nothing.

    With `pairs`, a letter gets a second beside it where one fits. With `lines`, half of the pictures are lines of small
    letters, whose narrow gaps an encoder must learn to keep open.
    """

    def __init__(self, families: Sequence[str], shape: Shape, pairs: bool, lines: bool) -> None:
        super().__init__(families, shape)
        self.pairs, self.lines = pairs, lines
        self._small_ink = cache(self._shrink_ink)

    def draw(self, count: int, seed: Sequence[int], step: int) -> Batch:
        small = count // 2 * self.lines
        large = super().draw(count - small + _SPARE_LETTERS * self.pairs, seed, step)
        images = self._paired(*large.images.split([count - small, _SPARE_LETTERS])) if self.pairs else large.images
        if small:
            rng = np.random.default_rng([*seed, step, 1])
            images = torch.cat([images, as_batch([self._lines(rng) for _ in range(small)])])
        return Batch(images, images)

    def _paired(self, images: Tensor, spare: Tensor) -> Tensor:
        cells = max(min(self.shape) // 16, 1)
        surroundings = max_pool2d(max_pool2d(images, cells), 3, 1, 1)
        overlap, best = (surroundings.flatten(1) @ max_pool2d(spare, cells).flatten(1).T).min(1)
        return torch.maximum(images, spare[best] * (overlap < 1).view(-1, 1, 1, 1))

    def _lines(self, rng: np.random.Generator) -> np.ndarray:
        canvas, top = np.array(self._canvas()), 0
        height, width = canvas.shape
        # No letter and its gap are narrower than this, so that many fill a line.
        most = width // 3 + 1
        while top < 0.85 * height:
            scale, left, tallest = _SMALL_SCALES[rng.integers(len(_SMALL_SCALES))], int(rng.integers(8)), 0
            for index, gap in rng.integers((0, 2), (len(self.glyphs), 8), (most, 2)).tolist():
                if left >= 0.95 * width:
                    break
                ink = self._small_ink(index, scale)
                canvas[top : top + len(ink), left : left + ink.shape[1]] = ink[: height - top, : width - left]
                left, tallest = left + ink.shape[1] + gap, max(tallest, len(ink))
            top += tallest + int(rng.integers(6, 30))
        return self._fitted(Image.fromarray(canvas))

    def _shrink_ink(self, index: int, scale: float) -> np.ndarray:
        ink = Image.fromarray(self.glyphs[index].ink)
        size = math.ceil(scale * ink.width), math.ceil(scale * ink.height)
        return np.asarray(ink.resize(size, Image.Resampling.BILINEAR))


def letter_splits(shape: Shape, pairs: bool = False, lines: bool = False) -> Splits:
    fitting = [family for family in TRAINING_FAMILIES if family not in TUNING_FAMILIES]
    parts = TRAINING_FAMILIES, fitting, TUNING_FAMILIES, VALIDATION_FAMILIES
    training, fitted, tuning, validation = (BusyLetters(families, shape, pairs, lines) for families in parts)
    return Splits(training, fitted, tuning, validation, "letters")
