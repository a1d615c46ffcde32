"""Finds a short text in a camera picture, recognises it, and sets it plainly.

A window is five numbers: x, y, log half width, log half height and slope, in a frame that runs from -1 to 1.
"""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from phosight.data.print import print_lessons
from phosight.data.sets import Batch, ImageSet
from phosight.data.typesetting import CHARACTERS, LONGEST, Typesetter, to_texts
from phosight.implant.field import Shape
from phosight.networks import ctc
from phosight.networks.head import Head
from phosight.networks.layers import Residual, conv_layer

_GLANCE = 32, 32
_WINDOW = 24, 64
_HEIGHT_FILL = 0.72
_WIDTH_FILL = 1, 0.36, 0.55, 0.74, 0.84, 0.88, 0.9, 0.9, 0.9
"""The share of the window's width that a text of each length takes, so that letters are always of much one size."""
_VIEWS = (0, 0, 0.12, 0.1, 0), (0, 0, -0.08, 0, 0), (0, 0, 0.02, 0, 0)
"""Changes to the windows through which a text is read, so that their errors differ."""
_SURE = 0.35
"""A single character is shown if its chance is above this. Longer texts are allowed more doubt."""


class Reader(Head):
    """Grey pictures, (B, 1, H, W), to their text in bright capitals on black, or to black if it reads none.

    A locator glances at the whole picture and proposes a window. A recogniser scores every character at each step
    across that window.
    """

    recipe: ClassVar[dict[str, float]] = {"batch": 96, "lr": 0.012}
    width_fill: Tensor
    views: Tensor
    cells: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.typesetter = shape, Typesetter(shape)
        self.locator = nn.Sequential(
            *(
                conv_layer(1, 16, 4, 2),
                conv_layer(16, 32, 3, 2),
                Residual(conv_layer(32, 32)),
                conv_layer(32, 48, 3, 2),
            ),
            *(Residual(conv_layer(48, 48)), Residual(conv_layer(48, 48)), nn.Conv2d(48, 6, 1)),
        )
        self.recogniser = nn.Sequential(
            *(conv_layer(1, 32, 4, 2), conv_layer(32, 64, 3, 2), Residual(conv_layer(64, 64))),
            *(
                conv_layer(64, 96, 3, (2, 1)),
                Residual(conv_layer(96, 96)),
                conv_layer(96, 128, (3, 1), 1, 0),
                _Context(128),
            ),
            *(Residual(conv_layer(128, 128, (1, 3), 1, (0, 1))) for _ in range(2)),
            nn.Conv2d(128, len(CHARACTERS), 1),
        )
        self.register_buffer("width_fill", torch.tensor(_WIDTH_FILL), persistent=False)
        self.register_buffer("views", torch.tensor(_VIEWS), persistent=False)
        y, x = torch.cartesian_prod(*[torch.linspace(-0.6, 0.6, 4)] * 2).T
        self.register_buffer("cells", functional.pad(torch.stack([x, y]), (0, 0, 0, 3)), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.typesetter(self.codes(images))

    def read(self, images: Tensor) -> list[str]:
        """The text in each picture, in capitals, or an empty string."""
        return to_texts(self.codes(images))

    def codes(self, images: Tensor) -> Tensor:
        """The text in each picture as a row of the typesetter's codes."""
        codes, sureness = self.guess(images)
        return codes * (sureness > _SURE)[:, None]

    @torch.no_grad()
    def guess(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each view proposes a text. The one that all views together find likeliest, and how sure they are."""
        images = _from_border(images)
        first = self._locate(images)
        second = self._look_closer(images, first)
        windows = torch.stack([first, (first + second) / 2, second], 1) + self.views
        chances = self._scores(images, windows).softmax(2)
        texts = ctc.likeliest_path(chances, LONGEST)
        chance, best = ctc.text_chances(chances, texts).mean(2).max(1)
        codes = texts.gather(1, best[:, None, None].expand(-1, 1, LONGEST))[:, 0]
        return codes, chance ** (codes > 0).sum(1).clamp(min=1).float().rsqrt()

    def lessons(self, data: ImageSet, targets: Callable[[Batch], Tensor]) -> ImageSet:
        return print_lessons(self.shape)

    def loss(self, batch: Batch) -> Tensor:
        """For a batch of `data.print.Lessons`."""
        assert batch.labels is not None
        images, codes = _from_border(batch.images), batch.labels[:, :LONGEST].long()
        lengths = (codes > 0).sum(1)
        wanted, found = self._best_window(batch.labels[:, LONGEST:], lengths), self._locate(images)
        units, has_text = _error_units(wanted), (lengths > 0)[:, None]
        misses = (found - wanted) / units * has_text
        locating = functional.smooth_l1_loss(misses, torch.zeros_like(misses), beta=0.05)

        # The recogniser learns to bear the locator's own errors, but not those that would lose the text.
        errors = 0.7 * misses.detach().clamp(-0.2, 0.2) + 0.07 * torch.randn_like(misses)
        windows = torch.where(has_text, wanted + errors * units, found.detach())
        scores = self._scores(images, windows[:, None])[:, 0]
        return _reading_loss(scores, codes) + 2 * locating

    def _best_window(self, boxes: Tensor, lengths: Tensor) -> Tensor:
        x, y, half_width, half_height, slope = boxes.unbind(1)
        half_width = torch.where(lengths == 1, half_width.maximum(0.7 * half_height), half_width)
        sizes = half_width / self.width_fill[lengths], half_height / _HEIGHT_FILL
        return torch.stack([x, y, sizes[0].log(), sizes[1].log(), slope], 1)

    def _locate(self, images: Tensor) -> Tensor:
        whole = images.new_zeros(images.shape[0], 1, 5)
        return self._locate_in(_cut(images, whole, _GLANCE))

    def _locate_in(self, glances: Tensor) -> Tensor:
        """Each cell of a coarse grid proposes a window, and says how much its proposal should count."""
        weights, proposals = self.locator(_standardise(glances, glances)).float().flatten(2).split([1, 5], 1)
        return ((self.cells + 0.3 * proposals) * weights.softmax(2)).sum(2)

    def _look_closer(self, images: Tensor, windows: Tensor) -> Tensor:
        """Locate again within a square around each window, which is more exact for small text."""
        centre, size = windows[:, :2], (windows[:, 2:4].amax(1, keepdim=True) + 0.05).clamp(max=0)
        square = torch.cat([centre, size, size, 0 * size], 1)
        within = self._locate_in(_from_border(_cut(images, square[:, None], _GLANCE)))
        return square + torch.cat([within[:, :2] * size.exp(), within[:, 2:]], 1)

    def _scores(self, images: Tensor, windows: Tensor) -> Tensor:
        """Logits, (B, views, characters, steps), for windows (B, views, 5)."""
        seen = _cut(images, windows, _WINDOW)
        seen = seen - seen.mean((2, 3), keepdim=True)
        scores = self.recogniser(_standardise(seen, seen[:, :, 5:-5, 8:-8]))
        return scores[:, :, 0].float().unflatten(0, (-1, windows.shape[1]))


class _Context(nn.Module):
    """Tells every step what the whole window holds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(features.mean(3, keepdim=True))


def _error_units(windows: Tensor) -> Tensor:
    """Changes to each of a window's numbers that harm reading about equally."""
    half_width, half_height = windows[:, 2:4].exp().unbind(1)
    log_size = torch.full_like(half_width, 1.2)
    return torch.stack([0.6 * half_width, half_height, log_size, log_size, half_height / half_width], 1)


def _reading_loss(scores: Tensor, codes: Tensor) -> Tensor:
    # Not every accelerator has this loss, and it costs little on the CPU.
    chances, codes = scores.log_softmax(1).permute(2, 0, 1).cpu(), codes.cpu()
    steps, lengths = torch.full((len(codes),), len(chances)), (codes > 0).sum(1)
    losses = functional.ctc_loss(chances, codes, steps, lengths, reduction="none")
    return (losses / lengths.clamp(min=1).sqrt()).mean().to(scores.device)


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
    """What windows (B, views, 5) show, (B x views, 1, *size), sampled finely enough not to miss thin strokes."""
    fine = [max(round(have / (2 * want) + 0.1), 1) for have, want in zip(images.shape[2:], size, strict=True)]
    rows, columns = fine[0] * size[0], fine[1] * size[1]
    x, y, log_width, log_height, slope = windows[..., None, None].unbind(2)
    across = log_width.exp() * ((2 * torch.arange(columns, device=images.device) + 1) / columns - 1)
    down = log_height.exp() * ((2 * torch.arange(rows, device=images.device)[:, None] + 1) / rows - 1)
    grid = torch.stack([(x + across).expand(-1, -1, rows, -1), y + slope * across + down], -1)
    samples = functional.grid_sample(images, grid.flatten(1, 2), align_corners=False)
    return functional.avg_pool2d(samples.view(-1, 1, rows, columns), fine)
