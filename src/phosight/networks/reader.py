"""Finds a short text in a camera picture, recognises it, and sets it plainly."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from phosight.data.sets import Batch
from phosight.data.typesetting import CHARACTERS, LONGEST, Typesetter, to_texts
from phosight.implant.field import Shape

_GLANCE = 32
_WINDOW = 24, 64
_STEPS = _WINDOW[1] // 4
_HEIGHT_FILL = 0.72
_WIDTH_FILL = 1, 0.36, 0.55, 0.74, 0.84, 0.88, 0.9, 0.9, 0.9
"""The share of the window's width that a text of each length takes, so that letters are always of much one size."""
_SURE = 0.25


def _layer(
    inputs: int, outputs: int, kernel: int | Shape = 3, stride: int | Shape = 1, pad: int | Shape = 1
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, pad, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class _Context(nn.Module):
    """Tells every step what the whole window holds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(features.mean(3, keepdim=True))


class Reader(nn.Module):
    """Grey pictures, (B, 1, H, W), to their text in bright capitals on black, or to black if it reads none.

    A locator glances at the whole picture and proposes a window: x, y, log half width, log half height and slope.
    A recogniser scores every character at each step across that window, and is trained by connectionist temporal
    classification (CTC; Graves et al., 2006).
    """

    recipe: ClassVar[dict[str, float]] = {"steps": 5000, "batch": 64, "lr": 0.006}
    width_fill: Tensor
    slots: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.typesetter = Typesetter(shape)
        self.locator = nn.Sequential(
            *(_layer(1, 16, 4, 2), _layer(16, 32, 3, 2), _Residual(_layer(32, 32)), _layer(32, 48, 3, 2)),
            *(_layer(48, 64, 4, 1, 0), nn.Flatten(), nn.Linear(64, 5)),
        )
        self.recogniser = nn.Sequential(
            *(_layer(1, 32, 4, 2), _layer(32, 64, 3, 2), _Residual(_layer(64, 64))),
            *(_layer(64, 96, 3, (2, 1)), _Residual(_layer(96, 96)), _layer(96, 128, (3, 1), 1, 0), _Context(128)),
            *(_Residual(_layer(128, 128, (1, 3), 1, (0, 1))) for _ in range(2)),
            nn.Conv2d(128, len(CHARACTERS), 1),
        )
        self.register_buffer("width_fill", torch.tensor(_WIDTH_FILL), persistent=False)
        self.register_buffer("slots", torch.arange(1, LONGEST + 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.typesetter(self.codes(images))

    @torch.no_grad()
    def read(self, images: Tensor) -> list[str]:
        """The text in each picture, in capitals, or an empty string."""
        return to_texts(self.codes(images))

    def codes(self, images: Tensor) -> Tensor:
        images = _from_border(images)
        return self._decode(self._scores(images, self._locate(images)).softmax(1))

    def loss(self, batch: Batch) -> Tensor:
        """For a batch of `data.print.Lessons`."""
        assert batch.labels is not None
        images, codes = _from_border(batch.images), batch.labels[:, :LONGEST].long()
        lengths = (codes > 0).sum(1)
        wanted, found = self._window(batch.labels[:, LONGEST:], lengths), self._locate(images)
        sizes = wanted[:, 2:4].exp()
        units = torch.cat(
            [
                sizes * sizes.new_tensor([0.6, 1]),
                sizes.new_tensor([1.2, 1.2]).expand(len(sizes), 2),
                sizes[:, 1:] / sizes[:, :1],
            ],
            1,
        )
        has_text = (lengths > 0)[:, None]
        misses = (found - wanted) / units * has_text
        # The recogniser learns to bear the locator's own errors, but not those that would lose the text.
        errors = (misses.detach().clamp(-0.2, 0.2) * 0.7 + 0.07 * torch.randn_like(misses)) * units
        scores = self._scores(images, torch.where(has_text, wanted + errors, found.detach()))
        # CTC is not implemented on every accelerator, and is cheap.
        chances = scores.log_softmax(1).permute(2, 0, 1).cpu()
        steps = torch.full((len(codes),), _STEPS)
        reading = functional.ctc_loss(chances, codes.cpu(), steps, lengths.cpu(), reduction="none", zero_infinity=True)
        reading = reading / lengths.cpu().clamp(min=1).sqrt()
        return reading.mean().to(images.device) + 2 * functional.smooth_l1_loss(misses, 0 * misses.detach(), beta=0.05)

    def _window(self, boxes: Tensor, lengths: Tensor) -> Tensor:
        """The window through which text in these boxes is best seen."""
        x, y, half_width, half_height, slope = boxes.unbind(1)
        half_width = torch.where(lengths == 1, half_width.maximum(0.7 * half_height), half_width)
        sizes = half_width / self.width_fill[lengths], half_height / _HEIGHT_FILL
        return torch.stack([x, y, sizes[0].log(), sizes[1].log(), slope], 1)

    def _locate(self, images: Tensor) -> Tensor:
        glance = functional.avg_pool2d(functional.interpolate(images, 2 * _GLANCE, mode="bilinear"), 2)
        return 0.3 * self.locator(_standardise(glance, glance)).float()

    def _scores(self, images: Tensor, windows: Tensor) -> Tensor:
        """Logits, (B, characters, steps)."""
        seen = _cut(images, windows, _WINDOW)
        seen = seen - seen.mean((2, 3), keepdim=True)
        return self.recogniser(_standardise(seen, seen[:, :, 5:-5, 8:-8]))[:, :, 0].float()

    def _decode(self, chances: Tensor) -> Tensor:
        """The likeliest character at each step, without blanks and repeats, moved to the start of a row of codes."""
        sureness, best = chances.max(1)
        starts = (best > 0) & (best != functional.pad(best[:, :-1], (1, 0)))
        in_slot = (starts.long().cumsum(1)[:, None] == self.slots[:, None]) & starts[:, None]
        shown = (sureness.amin(1) > _SURE) & (starts.sum(1) <= LONGEST)
        return (in_slot * best[:, None]).sum(2) * shown[:, None]


def _from_border(images: Tensor) -> Tensor:
    """Pictures less the mean of their borders, so that what lies beyond the frame is a plain zero."""
    border = torch.cat([images[:, :, 0], images[:, :, -1], images[:, :, :, 0], images[:, :, :, -1]], 2)
    return images - border.mean(2)[:, :, None, None]


def _standardise(pictures: Tensor, inked: Tensor) -> Tensor:
    """Equal contrast, and the sign that makes the part with most ink bright."""
    centred = pictures - pictures.mean((2, 3), keepdim=True)
    sign = torch.where(inked.mean((2, 3), keepdim=True) < 0, -1.0, 1.0)
    return centred * (sign / (centred.square().mean((2, 3), keepdim=True).sqrt() + 0.004))


def _cut(images: Tensor, windows: Tensor, size: Shape) -> Tensor:
    """What each window shows, sampled finely enough not to miss thin strokes."""
    fine = max(round(max(images.shape[2:]) / 64), 1)
    rows, columns = 2 * fine * size[0], fine * size[1]
    x, y, log_width, log_height, slope = windows[:, :, None, None].unbind(1)
    across = log_width.exp() * ((2 * torch.arange(columns, device=images.device) + 1) / columns - 1)
    down = log_height.exp() * ((2 * torch.arange(rows, device=images.device)[:, None] + 1) / rows - 1)
    grid = torch.stack([(x + across).expand(-1, rows, -1), y + slope * across + down], -1)
    return functional.avg_pool2d(functional.grid_sample(images, grid, align_corners=False), (2 * fine, fine))
