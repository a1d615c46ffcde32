"""Large made-up pictures with no text in them, from which backgrounds, stains and noise are cut."""

import functools
import math
from random import Random

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional

SIDE = 1024


@functools.cache
def grain() -> Tensor:
    """White noise, (SIDE, SIDE)."""
    return torch.randn(SIDE, SIDE, generator=torch.Generator().manual_seed(0))


@functools.cache
def scenery() -> Tensor:
    """Overlapping shapes of every size under uneven light and texture: (1, 1, 2 SIDE, 2 SIDE), of deviation 1."""
    random, picture = Random(0), Image.new("L", (2 * SIDE, 2 * SIDE), 128)
    draw = ImageDraw.Draw(picture)
    sizes = [5 / random.uniform(0.0006, 1) ** 0.6 for _ in range(16000)]
    # Large shapes mostly lie beneath, or they would hide the rest.
    for size in sorted(sizes, key=lambda size: -size * random.lognormvariate(0, 1.2)):
        _add_shape(draw, random, size)
    for _ in range(24):
        _add_stripes(picture, random)
    shapes = torch.from_numpy(np.asarray(picture) / np.float32(64) - 2)[None, None]
    texture = sum(_clouds(cell) for cell in (2, 4, 8, 16)) * (0.25 * _clouds(90) + 0.1).clamp(min=0.02)
    whole = shapes * (0.8 + 0.3 * _clouds(120)) + texture + 0.25 * _clouds(40)
    return (whole - whole.mean()) / whole.std()


def _clouds(cell: int) -> Tensor:
    """Smooth noise that changes over about `cell` pixels."""
    coarse = grain().roll(cell * 7, 0)[None, None, : 2 * SIDE // cell, : 2 * SIDE // cell]
    return functional.interpolate(coarse, (2 * SIDE, 2 * SIDE), mode="bilinear")


def _add_stripes(picture: Image.Image, random: Random) -> None:
    """A patch of blinds, planks or a fence."""
    angle, period = random.choice([0, random.uniform(0, math.pi)]), random.uniform(6, 30)
    y, x = np.indices((120, 120))
    dark = (x * math.cos(angle) + y * math.sin(angle)) / period % 1 < random.uniform(0.25, 0.75)
    patch = np.where(dark, random.randrange(100), random.randrange(156, 256)).astype(np.uint8)
    picture.paste(Image.fromarray(patch), (random.randrange(2 * SIDE), random.randrange(2 * SIDE)))


def _add_shape(draw: ImageDraw.ImageDraw, random: Random, size: float) -> None:
    x, y = (random.uniform(-50, 2 * SIDE) for _ in range(2))
    width, height = (size * random.lognormvariate(0, 0.5) for _ in range(2))
    grey, kind = random.randrange(256), random.random()
    if kind < 0.25:
        draw.rectangle((x, y, x + width, y + height), grey)
    elif kind < 0.45:
        draw.ellipse((x, y, x + width, y + height), grey)
    elif kind < 0.85:
        turns = sorted(random.uniform(0, math.tau) for _ in range(random.randint(3, 12)))
        reaches = [(turn, random.uniform(0.3, 1)) for turn in turns]
        draw.polygon([(x + width * far * math.cos(a), y + height * far * math.sin(a)) for a, far in reaches], grey)
    elif kind < 0.95:
        angle = random.choice([0, math.pi / 2, random.uniform(0, math.pi)])
        draw.line((x, y, x + 5 * size * math.cos(angle), y + 5 * size * math.sin(angle)), grey, random.randint(1, 4))
    else:
        # Windows, railings or bricks.
        step, tall = size / 2 + 2, random.uniform(0.3, 0.9) * height
        for row in range(random.randint(1, 4)):
            for column in range(random.randint(3, 8)):
                left, top = x + column * step, y + row * height
                draw.rectangle((left, top, left + step / 2, top + tall), grey)
