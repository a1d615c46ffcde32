"""The exam's own pictures of text. They share no code with those that encoders train on, apart from the fonts."""

import functools
import io
import string
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from phosight.data.glyphs import FAMILIES, font_file
from phosight.exams.judges.geometry import places
from phosight.implant.field import Shape

_FONT_SIZE = 96
_CLEAN_FILL = 0.9


def clean(text: str, families: Sequence[str], shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Upright bold text, white on black, across the picture."""
    bold = [font for font in _fonts(families) if font.getname()[1] == "Bold"]
    ink = _typeset(text, bold[rng.integers(len(bold))], shape, _CLEAN_FILL, 0)
    return np.asarray(ink.rotate(0, translate=tuple((rng.uniform(-0.03, 0.03, 2) * shape[::-1]).round())))


def photographed(text: str, families: Sequence[str], shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """A sign with this text, or a scene with none, as a hand-held camera sees it."""
    paper, contrast = rng.uniform(0.55, 0.95), rng.uniform(0.25, 0.55)
    subject = _print(text, families, shape, rng) if text else _things(shape, rng)
    marks = np.maximum(subject, _clutter(shape, rng))
    sign = paper - contrast * marks + 0.025 * _mottle(shape, rng)
    if rng.random() < 0.4:
        sign = 1.05 - sign
    picture = gaussian_filter(sign * _lighting(shape, rng), rng.uniform(0.003, 0.012) * min(shape))
    picture += rng.normal(0, rng.uniform(0.005, 0.03), shape)
    return np.round(255 * picture.clip(0, 1)).astype(np.uint8)


def _print(text: str, families: Sequence[str], shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Where the ink is, from 0 to 1."""
    fonts, single = _fonts(families), len(text) == 1
    neighbours = rng.choice(list(string.ascii_uppercase), 2).tolist() if single and rng.random() < 0.4 else ["", ""]
    fill = rng.uniform(0.65, 0.88) if single else rng.uniform(0.78, 0.94)
    # A wide field would show a letter's neighbours whole, and a right reading of all three would be marked wrong.
    room = (shape[0], min(shape)) if single else shape
    ink = _typeset(text, fonts[rng.integers(len(fonts))], room, fill, int(rng.integers(3)), *neighbours)
    left = (room[1] - shape[1]) // 2
    ink = ink.crop((left, 0, left + shape[1], shape[0]))
    shift = rng.uniform(-0.03, 0.03, 2) * shape[::-1]
    return np.asarray(ink.rotate(rng.normal(0, 3), Image.Resampling.BILINEAR, translate=tuple(shift))) / 255


def _things(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """What is in view when there is no text: a bare wall, patches such as leaves, or slats."""
    slats = np.sin(rng.uniform(8, 60) * (places(shape) * np.exp(2j * np.pi * rng.random())).real + rng.uniform(0, 7))
    pattern = (np.full(shape, -9.0), _mottle(shape, rng), slats)[rng.integers(3)]
    return rng.uniform(0.4, 1) * expit((pattern - rng.uniform(0, 0.8)) / 0.15)


def _typeset(
    text: str, font: ImageFont.FreeTypeFont, shape: Shape, fill: float, spread: int, before: str = "", after: str = ""
) -> Image.Image:
    """Text that fills a share of the picture, with its ink spread by some pixels, between two other texts."""
    left, top, right, bottom = font.getbbox(text, stroke_width=spread)
    scale = max((right - left) / shape[1], (bottom - top) / shape[0]) / fill
    page = Image.new("L", (round(shape[1] * scale), round(shape[0] * scale)))
    corner = (page.width - left - right) / 2 - font.getlength(before), (page.height - top - bottom) / 2
    ImageDraw.Draw(page).text(corner, before + text + after, fill=255, font=font, stroke_width=spread)
    return page.resize(shape[::-1], Image.Resampling.BILINEAR)


def _clutter(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Near the top or the bottom, now and then the sign's rim or what lies beyond it."""
    heading = np.exp(1j * (rng.choice([-1, 1]) * np.pi / 2 + rng.normal(0, 0.06)))
    beyond = (places(shape) / heading).real - rng.uniform(0.42, 0.48) * shape[0] / min(shape)
    return (rng.random() < 0.35) * rng.uniform(0.4, 1) * ((beyond > 0) & (beyond < rng.uniform(0.015, 0.1)))


def _mottle(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    coarse = rng.normal(size=rng.integers(3, 20, 2).tolist()).astype(np.float32)
    return np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC))


def _lighting(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Light that falls off to one side, and now and then the edge of a shadow."""
    slope, across = ((places(shape) * np.exp(2j * np.pi * turn)).real for turn in rng.random(2))
    shadow = (rng.random() < 0.25) * rng.uniform(0.1, 0.35) * expit((across - rng.uniform(-0.3, 0.3)) / 0.03)
    return rng.uniform(0.7, 1) * (1 + rng.uniform(0, 0.3) * slope) * (1 - shadow)


def _fonts(families: Sequence[str]) -> list[ImageFont.FreeTypeFont]:
    return [_font(name) for family in families for name in FAMILIES[family].split()]


@functools.cache
def _font(name: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(io.BytesIO(font_file(name)), _FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
