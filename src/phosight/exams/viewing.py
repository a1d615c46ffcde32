"""From pictures to percepts, and to what someone sees of them who cannot resolve single phosphenes."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from phosight.data.images import as_batch
from phosight.encoders.sampling import Sites
from phosight.model.model import Model, State
from phosight.rendering.blur import Blur

FRAME_SECONDS = 0.1
_AT_ONCE = 20
_SIDE, _PIXELS_PER_SPACING = 128, 4


@dataclass(frozen=True)
class Seen:
    """The stimulation (B, T, N) that some trials gave on a map, and their percepts (B, T, H, W)."""

    sites: Sites
    stimulation: Tensor
    percepts: Tensor

    def blurred(self, blur: float) -> np.ndarray:
        return blurred(self.percepts, self.sites, blur)


def sites_of(model: Model) -> Sites:
    return model.encoder.patient.sites


def blurred(pictures: Tensor, sites: Sites, blur: float) -> np.ndarray:
    """Pictures (..., H, W) of the field, under a Gaussian whose sigma is `blur` mean spacings."""
    height, width = pictures.shape[-2:]
    return Blur(blur * sites.spacing, sites.field, (height, width), (height, width))(pictures).numpy()


def adapted(views: np.ndarray) -> np.ndarray:
    """Each view (..., H, W) with its 99.5th percentile made white, as an eye adapts to its brightness."""
    white = np.percentile(views, 99.5, axis=(-2, -1), keepdims=True)
    return (views / np.maximum(white, 1e-9)).clip(0, 1).astype(np.float32)


@torch.no_grad()
def show(model: Model, clips: list[np.ndarray]) -> Seen:
    """Play each 8-bit clip (T, H, W) to the patient, starting from rest."""
    sites = sites_of(model)
    # Percepts are about to be blurred, so they can be kept small.
    side = max(_SIDE, math.ceil(_PIXELS_PER_SPACING * max(sites.field.width, sites.field.height) / sites.spacing))
    played = [_play(model, np.stack(clips[start : start + _AT_ONCE]), side) for start in range(0, len(clips), _AT_ONCE)]
    stimulation, percepts = (torch.cat(parts) for parts in zip(*played, strict=True))
    return Seen(sites, stimulation, percepts)


def _play(model: Model, clips: np.ndarray, side: int) -> tuple[Tensor, Tensor]:
    sent, percepts, state = [], [], State()
    for frame in clips.swapaxes(0, 1):
        images = as_batch(frame).to(model.device)
        stimulation, _, percept, state = (
            model.frame(images, state, FRAME_SECONDS) if clips.shape[1] > 1 else model.still(images)
        )
        if max(percept.shape[2:]) > side:
            percept = nn.functional.adaptive_avg_pool2d(percept, model.field.shape(side))
        sent.append(stimulation.cpu())
        percepts.append(percept[:, 0].float().cpu())
    return torch.stack(sent, 1), torch.stack(percepts, 1)
