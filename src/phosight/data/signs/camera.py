"""Paints and photographs a batch of signs at once."""

import math
from collections.abc import Sequence
from random import Random
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from phosight.data.signs.layout import Layout, Sign
from phosight.data.signs.lettering import LINE
from phosight.data.signs.scenery import SIDE, grain, scenery
from phosight.implant.field import Shape

_MESH = 13


class Look(NamedTuple):
    """One picture's paint, light and lens. Greys are measured from the sign's ground (0) to its ink (1)."""

    # The picture's own grey for the ground, and the step from there to the ink.
    ground: float = 0
    contrast: float = 1
    # The lettering.
    ink: float = 1
    outline: float = 0
    outline_width: float = 0
    shadow: float = 0
    shadow_x: float = 0
    shadow_y: float = 0
    # Texture on the ground and on the ink, and what lies beyond the sign.
    clutter: float = 0
    stains: float = 0
    surround: float = 0
    surround_clutter: float = 0
    padded: float = 0
    # The light and the camera.
    shading: float = 0
    blur_x: float = 0
    blur_y: float = 0
    sharpen: float = 0
    noise: float = 0
    # Where texture and noise are cut from.
    scenery_x: float = 0
    scenery_y: float = 0
    scenery_zoom: float = 0
    scenery_turn: float = 0
    grain_row: float = 0
    grain_column: float = 0


def pick_look(random: Random, sign: Sign) -> Look:
    """Blurs and shadows are in the frame's units, and are kept in proportion to the lettering."""
    uniform, layout = random.uniform, sign.layout

    def sometimes(chance: float, low: float, high: float) -> float:
        return uniform(low, high) if random.random() < chance else 0

    contrast = uniform(0.6, 1) if sign.clean else 0.04 + 0.9 * random.random() ** 1.2
    darker = uniform(0, 1 - contrast)
    ground, contrast = (darker, contrast) if random.random() < 0.5 else (darker + contrast, -contrast)
    plain = Look(ground, contrast, grain_row=random.randrange(SIDE), grain_column=random.randrange(SIDE))
    if sign.clean:
        return plain._replace(noise=sometimes(0.3, 0, 0.02))
    letter = min(layout.half_height, 1.3 * layout.half_width / max(len(sign.text), 1) + 0.3 * (len(sign.text) == 1))
    blur = letter * (uniform(0.08, 0.2) if random.random() < 0.2 else uniform(0, 0.07))
    outline_width = sometimes(0.22, 0.6, 2.6)
    hollow = outline_width and layout.half_stroke > 1.8 and random.random() < 0.3
    busy = random.random() < (0.3 if sign.text else 0.9)
    # What lies around a faint sign need not be faint.
    beside = sometimes(0 if sign.cropped else 0.6 if sign.text else 0.25, 0.8, max(1, 0.45 / max(abs(contrast), 0.2)))
    embossed = not outline_width and random.random() < 0.05
    return plain._replace(
        ink=uniform(-0.2, 0.5) if hollow else uniform(0.1, 0.5) if embossed else 1,
        outline=1 if hollow else random.choice([uniform(-1, -0.2), uniform(-1, -0.2), uniform(1.2, 1.8)]),
        outline_width=min(outline_width, 1.2) if hollow else outline_width,
        shadow=-1 if embossed else sometimes(0.2, -0.9, 0.5),
        shadow_x=letter * uniform(-0.2, 0.2),
        shadow_y=letter * uniform(-0.1, 0.2),
        clutter=uniform(0.05, 0.28 if sign.text else 0.6) if busy else uniform(0, 0.05),
        stains=sometimes(0.3, -0.3, 0.3),
        surround=uniform(-0.8, 1.3) * beside,
        surround_clutter=uniform(0, 0.6) * beside,
        shading=sometimes(0.6, 0, 0.3),
        padded=sign.cropped,
        blur_x=blur * uniform(0.6, 1.3),
        blur_y=blur * uniform(0.6, 1.3),
        sharpen=sometimes(0.25, 0, 1.2),
        noise=uniform(0, 0.007) + abs(contrast) * sometimes(0.2, 0, 0.12),
        scenery_x=uniform(-0.85, 0.85),
        scenery_y=uniform(-0.85, 0.85),
        scenery_zoom=0.012 * 11 ** random.random(),
        scenery_turn=random.choice(range(4)) * math.pi / 2 + random.gauss(0, 0.15),
    )


def photograph(lines: Tensor, layouts: Sequence[Layout], looks: Sequence[Look], shape: Shape) -> Tensor:
    """Pictures, (B, 1, H, W), of the text on `lines`."""
    layout, look = _columns(layouts), _columns(looks)
    warps, shading = _grain(looks, (5, 5), 4).split(2, 1)
    across, down = _centres(shape[1]), _centres(shape[0])
    on_sign = _between(across, layout.left, layout.right) * _between(down, layout.top, layout.bottom).mT
    ink, outlined = (part * on_sign for part in _lettering(_distances(lines, layout, warps, shape), layout, look))
    picture = _paint(ink, outlined, on_sign, look)

    gain, glare = _enlarge(look.shading * shading[..., :3, :3], shape).split(1, 1)
    picture = picture * (1 + gain) + 0.7 * glare
    picture = _filter(picture, _lens(shape[0], look.blur_y, look.sharpen), _lens(shape[1], look.blur_x, look.sharpen))
    picture = (look.ground + look.contrast * picture + look.noise * _grain(looks, shape)).clamp_(0, 1)
    return _pad(picture, on_sign, ink, look.padded)


def _lettering(distances: Tensor, layout: SimpleNamespace, look: SimpleNamespace) -> tuple[Tensor, Tensor]:
    """How much of each pixel the ink covers, without its outline and with it."""
    pixel_width = 2 * layout.line_half_width / layout.half_width / distances.shape[3]
    pixel_height = 2 * layout.line_half_height / layout.half_height / distances.shape[2]
    pixel = (pixel_width * pixel_height).sqrt()
    depth = (0.5 + layout.thicken / pixel) - distances / pixel
    return depth.clamp(0, 1), (depth + look.outline_width / pixel).clamp_(0, 1)


def _paint(ink: Tensor, outlined: Tensor, on_sign: Tensor, look: SimpleNamespace) -> Tensor:
    """From back to front: the surroundings, the sign's ground, the shadow, the outline and the ink."""
    height, width = ink.shape[2:]
    # Mirrored, one piece of scenery serves three layers.
    clutter = _clutter(look, (height, width))
    shadow = _filter(outlined, _bell(height, look.blur_y, look.shadow_y), _bell(width, look.blur_x, look.shadow_x))
    picture = (look.surround + look.surround_clutter * clutter.flip(2)) * (1 - on_sign) + look.clutter * clutter
    picture.lerp_(look.shadow, shadow * (look.shadow != 0))
    picture.lerp_(look.outline, outlined - ink)
    return picture.lerp_(look.ink + look.stains * clutter.flip(3), ink)


def _columns(records: Sequence[NamedTuple]) -> SimpleNamespace:
    """The records' fields by name, each as a (B, 1, 1, 1) tensor."""
    columns = torch.tensor(records, dtype=torch.float32).T[..., None, None, None]
    return SimpleNamespace(**dict(zip(records[0]._fields, columns, strict=True)))


def _centres(count: int) -> Tensor:
    return (2 * torch.arange(count) + 1) / count - 1


def _between(places: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return (torch.minimum(places - low, high - places) * places.shape[-1] / 2 + 0.5).clamp(0, 1)


def _grain(looks: Sequence[Look], shape: Shape, planes: int = 1) -> Tensor:
    """Each picture's own white noise, (B, planes, H, W)."""
    noise, count = grain().flatten(), planes * shape[0] * shape[1]
    noise = noise.repeat(1 + count // len(noise)) if count >= len(noise) else noise
    starts = [int(look.grain_row * SIDE + look.grain_column) % (len(noise) - count) for look in looks]
    return torch.stack([noise[start : start + count] for start in starts]).view(-1, planes, *shape)


def _distances(lines: Tensor, layout: SimpleNamespace, warps: Tensor, shape: Shape) -> Tensor:
    """Each pixel's distance to the ink. The smooth part of the mapping is worked out on a coarse mesh."""
    mesh = torch.linspace(-1, 1, _MESH)
    x, y = mesh - layout.x, mesh[:, None] - layout.y
    down = y - layout.slope * x
    along, down = (x - layout.skew * down) / layout.half_width, down / layout.half_height
    taper, arch, lean = (layout.bend * warps[:, :1, :1, index, None] for index in range(3))
    near = along.clamp(-1.5, 1.5)
    down = down * (1 + 0.07 * taper * near) + 0.05 * layout.bend * arch * (near**2 - 0.4)
    along = along * (1 + 0.02 * lean * down.clamp(-1.5, 1.5))
    wobble = 0.55 * layout.bend * _enlarge(1.2 * warps, (_MESH, _MESH))
    places = torch.cat([along * layout.line_half_width, down * layout.line_half_height], 1) + wobble
    along, down = _enlarge(places, shape).split(1, 1)

    # The rows above and below repeat the line, moved sideways.
    pitch = layout.row_pitch * layout.line_half_height
    row = (down / pitch).round_()
    along, down = along + 17 * row, down - row * pitch + layout.line_y
    grid = torch.stack([along[:, 0] * (2 / LINE[1]), down[:, 0] * (2 / LINE[0]) - 1], -1)
    return functional.grid_sample(lines, grid, padding_mode="border", align_corners=False)


def _clutter(look: SimpleNamespace, shape: Shape) -> Tensor:
    y, x = _centres(shape[0])[:, None], _centres(shape[1])
    cos, sin = look.scenery_zoom * look.scenery_turn.cos(), look.scenery_zoom * look.scenery_turn.sin()
    grid = torch.stack([look.scenery_x + cos * x - sin * y, look.scenery_y + sin * x + cos * y], -1)[:, 0]
    return functional.grid_sample(scenery().expand(len(grid), -1, -1, -1), grid, align_corners=False)


def _enlarge(mesh: Tensor, shape: Shape) -> Tensor:
    """Bilinear interpolation from a square mesh that spans the frame. Matrix products do it fastest."""
    nodes = torch.linspace(-1, 1, mesh.shape[-1])
    rows, columns = ((1 - (_centres(n)[:, None] - nodes).abs() / (nodes[1] - nodes[0])).clamp(min=0) for n in shape)
    return rows @ (mesh @ columns.T)


def _bell(count: int, sigma: Tensor, shift: Tensor | float = 0) -> Tensor:
    """Blurring weights, (B, 1, 1, 2 count - 1), for every offset between two of `count` pixels."""
    offsets = (torch.arange(1 - count, count) * (2 / count) + shift) / (sigma + 0.5 / count)
    weights = (1 - offsets**2 / 7).clamp(min=0) ** 2
    return weights / weights.sum(-1, keepdim=True)


def _lens(count: int, sigma: Tensor, sharpen: Tensor) -> Tensor:
    """A blur, with the halo that a camera's sharpening leaves."""
    return _bell(count, sigma).lerp(_bell(count, 1.5 * sigma + 0.03), -sharpen)


def _filter(pictures: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Convolve each picture with its own weights for either axis."""
    rows, columns = (w[:, :, 0].unfold(-1, w.shape[-1] // 2 + 1, 1).flip(2) for w in (down, across))
    return rows @ pictures @ columns.mT / (rows.sum(-1, keepdim=True) * columns.sum(-1)[:, :, None]).clamp_(min=0.1)


def _pad(picture: Tensor, on_sign: Tensor, ink: Tensor, padded: Tensor) -> Tensor:
    """Around a crop, the even grey of its ground."""
    ground = on_sign - ink + 1e-6
    grey = (picture * ground).sum((2, 3), keepdim=True) / ground.sum((2, 3), keepdim=True)
    return picture.lerp_(grey, (1 - on_sign) * padded)
