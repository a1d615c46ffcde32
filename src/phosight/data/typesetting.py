"""Short texts as plain, well-spaced bright capitals on black, as large as the picture allows."""

import functools
import io
import string
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.data.glyphs import font_file
from phosight.implant.field import Shape

CHARACTERS = " " + string.ascii_uppercase + string.digits + ".:"
"""A character's code is its place here. Code 0 is a space, and also fills a row of codes after the text's end."""
LONGEST = 8

_FONT, _FONT_SIZE = "DejaVuSans", 160
_FILL = 0.9
_INK = 0.76
"""The share of its cell's width that a glyph may take."""
_TALLEST = 2.2
"""A capital's greatest height, in cell widths."""
_THICKEN = 2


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
    height = _FILL * shape[0]
    cell = max(int(min(shape[1] / length, height / _INK)), 1)
    height = min(height, _TALLEST * cell)
    cells = []
    for character in CHARACTERS:
        glyph = _glyph(character)
        width = cell * _INK * min(glyph.width / _glyph("H").width, 1)
        glyph = glyph.resize((max(round(width), 1), max(round(height), 1)), Image.Resampling.BILINEAR)
        canvas = Image.new("L", (cell, shape[0]))
        canvas.paste(glyph, ((cell - glyph.width) // 2, (shape[0] - glyph.height) // 2))
        cells.append(np.asarray(canvas).T)
    return np.stack(cells)


@functools.cache
def _glyph(character: str) -> Image.Image:
    """A character's ink, over at least the height of a capital."""
    font = ImageFont.truetype(io.BytesIO(font_file(_FONT)), _FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
    picture = Image.new("L", (2 * _FONT_SIZE, 2 * _FONT_SIZE))
    ImageDraw.Draw(picture).text((_FONT_SIZE // 2, 0), character, 255, font, stroke_width=_THICKEN)
    _, top, _, bottom = map(int, font.getbbox("H", stroke_width=_THICKEN))
    left, ink_top, right, ink_bottom = picture.getbbox() or (0, top, 1, bottom)
    return picture.crop((left, min(top, ink_top), right, max(bottom, ink_bottom)))
