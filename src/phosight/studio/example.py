"""The picture that the studio opens on: a sign on an unevenly lit wall."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from phosight.data.images import as_bytes
from phosight.data.typesetting import Typesetter

_WIDTH, _HEIGHT = 800, 600
_ARROW = [(230, 408), (450, 408), (450, 350), (580, 432), (450, 514), (450, 456), (230, 456)]


def write_example(path: Path) -> None:
    scene = Image.new("L", (_WIDTH, _HEIGHT), 150)
    draw = ImageDraw.Draw(scene)
    for row, top in enumerate(range(0, _HEIGHT, 50)):
        for left in range(-60 * (row % 2), _WIDTH, 120):
            draw.rectangle((left, top, left + 120, top + 50), outline=115, width=2)
    draw.rounded_rectangle((96, 30, 704, 570), 28, fill=22)
    draw.polygon(_ARROW, fill=255)
    scene.paste(255, (120, 90), Image.fromarray(as_bytes(Typesetter((220, 560)).write(["EXIT"]))[0]))
    light = np.linspace(1, 0.6, _WIDTH) * np.linspace(1, 0.85, _HEIGHT)[:, None]
    noise = np.random.default_rng(0).normal(0, 2, light.shape)
    seen = np.asarray(scene.filter(ImageFilter.GaussianBlur(1.5))) * light + noise
    Image.fromarray(seen.clip(0, 255).astype(np.uint8)).save(path, compress_level=1)
