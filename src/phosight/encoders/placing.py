"""The levels whose percept, seen with some blur, is nearest a picture."""

from functools import partial

import numpy as np
from torch import Tensor, nn

from phosight.common.devices import full_precision
from phosight.data.images import as_batch
from phosight.data.strokes import draw_glyph
from phosight.encoders.descent import Descent
from phosight.encoders.footprints import Footprints
from phosight.encoders.patient import Patient
from phosight.implant.field import Shape
from phosight.rendering.blur import Blur

BLUR = 0.4
"""In mean spacings between phosphenes."""
_PICTURE_BLUR = 0.2
"""The picture is blurred less than the percept, so that the search sharpens what the eye will smooth."""
_DIMMEST_PEAK = 0.3
_BRIGHTNESSES, _TRIAL_GLYPHS, _TIE = (1, 0.85, 0.7, 0.55, 0.4), "SK", 0.01
_MARGIN, _MARGIN_ON_VIDEO = 0.01, 0.2
_MOST_CORRECTIONS = 6


class Placer(nn.Module):
    """Places pictures for one patient. Get it from `placer_for`, which measures each patient only once."""

    def __init__(self, patient: Patient) -> None:
        super().__init__()
        sites = patient.sites
        self.footprints = footprints = Footprints(patient, BLUR)
        self.descent = Descent(patient, footprints)
        self.shrink = Blur(_PICTURE_BLUR * sites.spacing, sites.field, sites.shape, footprints.shape)
        self.eye = Blur(BLUR * sites.spacing, sites.field, sites.shape, footprints.shape)
        self.background = footprints.simulated(np.zeros(len(sites), int))
        light = footprints.matrix.sum(1)
        self._weights = (1 / np.maximum(light, 1e-30)).astype(np.float32)
        self.white = float(np.median(self.local_mean(footprints.all_on - self.background)[light > 0]))
        self._covered = np.clip((footprints.all_on - self.background) / self.white, 0, 1)
        self._affordable = (patient.limiter.most_on or np.inf) * light[light > 0].mean()
        self.white *= self._best_brightness(sites.shape)

    def local_mean(self, view: np.ndarray) -> np.ndarray:
        """A view's mean under each electrode's light."""
        return self.footprints.matrix @ view * self._weights

    def targets(self, pictures: Tensor, brightness: float = 1) -> np.ndarray:
        """The views to aim for, of pictures (B, 1, H, W).

        Each one's brightest part becomes this patient's `white`, or what the limits can pay for if that is less.
        """
        with full_precision(pictures.device):
            views, peaks = (blur(pictures.float()).flatten(1).numpy(force=True) for blur in (self.shrink, self.eye))
        peaks = (peaks * self._covered).max(1, keepdims=True).clip(min=_DIMMEST_PEAK)
        views = views * (self.white / peaks)
        needed = (views @ self._covered)[:, None]
        return brightness * views * np.minimum(1, self._affordable / np.maximum(needed, 1e-30)).astype(np.float32)

    def place(
        self, target: np.ndarray, start: np.ndarray | None = None, choices: np.ndarray | None = None
    ) -> np.ndarray:
        """Levels (N,) from among `choices`. From the `start` of a frame before, only clear gains are taken."""
        footprints, margin = self.footprints, _MARGIN if start is None else _MARGIN_ON_VIDEO
        choices = footprints.levels if choices is None else choices
        levels = np.zeros(len(footprints.able), int) if start is None else start
        if footprints.adds_up:
            return self.descent.improve(levels, target - footprints.added(levels), choices, margin)
        # The sum of footprints only proposes; the simulator says what is left to mend, and whether it helped.
        residual = target + self.background - footprints.simulated(levels)
        for _ in range(_MOST_CORRECTIONS):
            proposed = self.descent.improve(levels, residual, choices, margin)
            if (proposed == levels).all():
                break
            left = target + self.background - footprints.simulated(proposed)
            if left @ left >= residual @ residual:
                break
            levels, residual = proposed, left
        return levels

    def likeness(self, levels: np.ndarray, target: np.ndarray) -> float:
        """The correlation between a target and the view of some levels, or 0 if either is blank."""
        view = self.footprints.simulated(levels) - self.background
        view, target = view - view.mean(), target - target.mean()
        return float(view @ target / (np.linalg.norm(view) * np.linalg.norm(target) + 1e-30))

    def _best_brightness(self, shape: Shape) -> float:
        """Where phosphenes overlap or lie unevenly, asking for all their light thickens strokes and flattens greys."""
        glyphs = [draw_glyph(each, 0.6 * shape[1], 0.7 * shape[0], 0.12 * min(shape), shape) for each in _TRIAL_GLYPHS]
        ripples = np.outer(*(np.sin(np.linspace(0, 3 * np.pi, side)) for side in shape))
        pictures, scores = as_batch([*glyphs, (160 + 95 * ripples).astype(np.uint8)]), []
        for brightness in _BRIGHTNESSES:
            targets = self.targets(pictures, brightness)
            scores.append(np.mean([self.likeness(self.place(target), target) for target in targets]))
        return next(each for each, score in zip(_BRIGHTNESSES, scores, strict=True) if score >= max(scores) - _TIE)


def placer_for(patient: Patient) -> Placer:
    # A user may swap the simulator of a model that has been used.
    return patient.prepared(f"placer {id(patient.simulator)}", partial(Placer, patient))
