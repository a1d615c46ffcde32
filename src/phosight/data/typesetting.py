"""Short texts as plain, well-spaced bright capitals on black, as large as the picture allows."""

import string
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.data.strokes import draw_glyph
from phosight.implant.field import Shape

CHARACTERS = " " + string.ascii_uppercase + string.digits + ".:"
"""A character's code is its place here. Code 0 is a space, and also fills a row of codes after the text's end."""
LONGEST = 8

# Sizes are shares of a character's cell, measured between the middles of strokes.
_WIDTH, _WIDE, _PEN = 0.58, 0.77, 0.18
_ALONE, _ALONE_PEN = 0.8, 0.15
"""With no neighbour to keep clear of, a character opens its counters: it is wider, and its pen is finer."""
_WIDEST = 1.4
"""In a wide picture, a lone character's cell grows to this many heights, and so uses more of the electrodes."""
_TALLEST, _HEIGHT = 1.5, 0.82
"""The most that a character may take of its cell's width, and of the picture's height."""


def to_codes(texts: Sequence[str]) -> Tensor:
    """(B, LONGEST) codes, in either case."""
    rows = []
    for text in texts:
        capitals = text.upper()
        if len(capitals) > LONGEST or not set(capitals) <= set(CHARACTERS):
            raise PhosightError(f"cannot show {text!r}: use at most {LONGEST} of A to Z, 0 to 9, '.', ':' and space")
        rows.append([CHARACTERS.index(character) for character in capitals.ljust(LONGEST)])
    return torch.tensor(rows, dtype=torch.long).view(-1, LONGEST)


def to_texts(codes: Tensor) -> list[str]:
    return ["".join(CHARACTERS[code] for code in row).rstrip() for row in codes.tolist()]


class Typesetter(nn.Module):
    """Rows of codes to pictures, (B, 1, H, W). It only looks up columns of pixels, so it exports to ONNX."""

    columns: Tensor
    slots: Tensor
    counts: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        columns, slots, starts, strides = [np.zeros((1, shape[0]), np.uint8)], [], [], []
        for length in range(LONGEST + 1):
            cells = _cells(shape, max(length, 1))
            width = cells.shape[1]
            slot, within = np.divmod(np.arange(shape[1]) - (shape[1] - length * width) // 2, width)
            used = (slot >= 0) & (slot < length)
            slots.append(slot * used)
            starts.append((sum(map(len, columns)) + within) * used)
            strides.append(width * used)
            columns.append(cells.reshape(-1, shape[0])[: None if length else 0])
        self.register_buffer("columns", torch.tensor(np.concatenate(columns)), persistent=False)
        # For each length of text and each column: whose column it is, and where that character's columns are kept.
        self.register_buffer("slots", torch.tensor(np.stack([slots, starts, strides], 1)), persistent=False)
        self.register_buffer("counts", torch.arange(1, LONGEST + 1), persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        lengths = ((codes > 0) * self.counts).amax(1)
        slot, start, stride = self.slots[lengths].unbind(1)
        columns = nn.functional.embedding(start + stride * codes.gather(1, slot), self.columns)
        return columns.transpose(1, 2).contiguous()[:, None].float() / 255

    def write(self, texts: Sequence[str]) -> Tensor:
        return self(to_codes(texts).to(self.columns.device))


def _cells(shape: Shape, length: int) -> np.ndarray:
    """Every character as it looks in a text of this length, column by column: (characters, cell width, H)."""
    cell = max(min(shape[1] // length, int(shape[0] * (_WIDEST if length == 1 else 1))), 1)
    height = min(_TALLEST * cell, _HEIGHT * shape[0])
    usual, wide, pen = cell * np.array((_ALONE, _ALONE, _ALONE_PEN) if length == 1 else (_WIDTH, _WIDE, _PEN))
    widths = [wide if character in "MW" else usual for character in CHARACTERS]
    glyphs = [draw_glyph(*each, height, pen, (shape[0], cell)) for each in zip(CHARACTERS, widths, strict=True)]
    return np.stack(glyphs).transpose(0, 2, 1)
