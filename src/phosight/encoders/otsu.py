"""Split each frame into ink and paper by Otsu's method, light the ink, and optionally zoom to it."""

from typing import ClassVar

import torch
from torch import Tensor

from phosight.encoders.rule import Rule

_CUTS = 32
_LEAST_CONTRAST = 0.01
_STRAY_INK = 0.01
_MOST_MAGNIFICATION = 8


class Otsu(Rule):
    """`zoom` is the share of the field that the ink is made to fill. At 0, everything stays where the camera saw it.

    `trim` is the share of the ink that may be dropped at each side, if a gap parts it from the rest.
    """

    DIALS: ClassVar = {"zoom": (0, 0.85, 0.95, 1), "threshold": (0.5, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8), "trim": (0, 0.2)}

    def picture(self, images: Tensor) -> Tensor:
        ink = _ink(images.float())
        if trim := self.dials["trim"]:
            ink = ink * _kept(ink.sum((1, 3)), trim)[:, None, :, None]
            ink = ink * _kept(ink.sum((1, 2)), trim)[:, None, None]
        return _zoomed(ink, self.dials["zoom"]) if self.dials["zoom"] else ink


def _ink(images: Tensor) -> Tensor:
    """1 for ink and 0 for paper, which is the tone that holds most of the rim. A plain frame is all paper."""
    dark, light = _tones(images)
    bright = (images > (dark + light) / 2).float()
    rim = torch.cat([bright[..., 0, :], bright[..., -1, :], bright[..., 0], bright[..., -1]], 2)
    paper = (rim.mean(2)[..., None, None] > 0.5).float()
    return (bright - paper).abs() * (light - dark > _LEAST_CONTRAST)


def _tones(images: Tensor) -> tuple[Tensor, Tensor]:
    """The mean grey below and above the cut that leaves the most variance between the two."""
    values = images[..., ::2, ::2].flatten(2)
    low, high = values.amin(2, keepdim=True), values.amax(2, keepdim=True)
    cuts = low + (high - low) * (torch.arange(_CUTS, device=images.device)[:, None] + 0.5) / _CUTS
    above = (values > cuts).float()
    share = above.mean(2)
    light = (above * values).mean(2) / share.clamp(min=1e-9)
    dark = (values.mean(2) - light * share) / (1 - share).clamp(min=1e-9)
    best = (share * (1 - share) * (light - dark).square()).argmax(1, keepdim=True)
    return dark.gather(1, best)[..., None, None], light.gather(1, best)[..., None, None]


def _kept(profile: Tensor, trim: float) -> Tensor:
    """Along one axis, 0 for scraps beyond a gap, such as the sign's rim or a part of the next letter."""
    passed, gap = _passed(profile), profile == 0
    first = torch.where(gap & (passed < trim), passed, 0).amax(1, keepdim=True)
    last = torch.where(gap & (passed > 1 - trim), passed, 1).amin(1, keepdim=True)
    return ((passed > first) & (passed <= last)).float()


def _passed(profile: Tensor) -> Tensor:
    """The share of the ink up to and including each row or column."""
    return profile.cumsum(1) / profile.sum(1, keepdim=True).clamp(min=1)


def _zoomed(ink: Tensor, fill: float) -> Tensor:
    height, width = ink.shape[2:]
    (row, rows), (column, columns) = _extent(ink.sum((1, 3))), _extent(ink.sum((1, 2)))
    step = (torch.maximum(rows / height, columns / width) / fill).clamp(min=1 / _MOST_MAGNIFICATION)
    return _resampling(height, row, step) @ ink @ _resampling(width, column, step).transpose(2, 3)


def _extent(profile: Tensor) -> tuple[Tensor, Tensor]:
    """The middle and the length of the ink along one axis, leaving out specks at either end."""
    passed = _passed(profile)
    start, end = (passed <= _STRAY_INK).float().sum(1), (passed < 1 - _STRAY_INK).float().sum(1) + 1
    return (start + end) / 2, end - start


def _resampling(side: int, middle: Tensor, step: Tensor) -> Tensor:
    """Matrices (B, 1, side, side) that interpolate linearly at `side` points, `step` pixels apart, around `middle`."""
    pixels = torch.arange(side, device=middle.device) + 0.5
    points = middle[:, None] + (pixels - side / 2) * step[:, None]
    return (1 - (points[..., None] - pixels).abs()).relu()[:, None]
