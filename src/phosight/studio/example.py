"""The picture that the studio opens on: a sign on an unevenly lit wall."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from phosight.data.images import as_bytes
from phosight.data.typesetting import Typesetter

_WIDTH, _HEIGHT = 800, 600
_ARROW = [(190, 420), (450, 420), (450, 340), (620, 450), (450, 560), (450, 480), (190, 480)]


def write_example(path: Path) -> None:
    scene = Image.new("L", (_WIDTH, _HEIGHT), 110)
    draw = ImageDraw.Draw(scene)
    for row, top in enumerate(range(0, _HEIGHT, 50)):
        for left in range(-60 * (row % 2), _WIDTH, 120):
            draw.rectangle((left, top, left + 120, top + 50), outline=80, width=2)
    draw.rounded_rectangle((84, -40, 716, 640), 28, fill=10)
    draw.polygon(_ARROW, fill=255)
    word = Image.fromarray(as_bytes(Typesetter((250, 570)).write(["EXIT"]))[0])
    scene.paste(255, (115, 56), word.filter(ImageFilter.MaxFilter(15)))
    light = np.linspace(1, 0.8, _WIDTH) * np.linspace(1, 0.9, _HEIGHT)[:, None]
    noise = np.random.default_rng(0).normal(0, 2, light.shape)
    seen = np.asarray(scene.filter(ImageFilter.GaussianBlur(1.5))) * light + noise
    Image.fromarray(seen.clip(0, 255).astype(np.uint8)).save(path, compress_level=1)
