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
_WORTH_A_FRESH_START = 0.1
_MOST_CORRECTIONS = 6
_LEAST_WANTED = 0.8
"""The share of its light that the most wanted electrode is asked for. Under a half, it would stay off."""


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
        pictures = pictures.to(self.eye.rows)
        with full_precision(pictures.device):
            views, peaks = (blur(pictures).flatten(1).numpy(force=True) for blur in (self.shrink, self.eye))
        peaks = (peaks * self._covered).max(1, keepdims=True).clip(min=_DIMMEST_PEAK)
        views = views * (self.white / peaks)
        return brightness * np.stack([view * self._dimming(view) for view in views])

    def _dimming(self, view: np.ndarray) -> float:
        """What spreads the limits' light over the whole view, short of leaving no electrode worth lighting."""
        needed = float(view @ self._covered)
        if needed <= self._affordable:
            return 1
        pull, energy = self.footprints.matrix @ view, np.maximum(self.descent.energy, 1e-30)
        best = np.argmax(pull**2 / energy)
        return float(min(max(self._affordable / needed, _LEAST_WANTED * energy[best] / pull[best]), 1))

    def place(
        self, target: np.ndarray, start: np.ndarray | None = None, choices: np.ndarray | None = None
    ) -> np.ndarray:
        """Levels (N,) from among `choices`. From the `start` of a frame before, only clear gains are taken."""
        choices = self.footprints.levels if choices is None else choices
        dark = np.zeros(len(self.footprints.able), int)
        if start is None:
            return self._improved(dark, target, choices, _MARGIN)
        levels = self._improved(start, target, choices, _MARGIN_ON_VIDEO)
        if not self.descent.quotas:
            return levels
        # What is lit may hold all that the limits allow, and no small move hands that to something new.
        fresh = self._improved(dark, target, choices, _MARGIN)
        nothing, kept, renewed = (np.square(self._residual(each, target)).sum() for each in (dark, levels, fresh))
        return fresh if kept - renewed > _WORTH_A_FRESH_START * (nothing - renewed) else levels

    def _residual(self, levels: np.ndarray, target: np.ndarray) -> np.ndarray:
        if self.footprints.adds_up:
            return target - self.footprints.added(levels)
        return target + self.background - self.footprints.simulated(levels)

    def _improved(self, levels: np.ndarray, target: np.ndarray, choices: np.ndarray, margin: float) -> np.ndarray:
        residual = self._residual(levels, target)
        if self.footprints.adds_up:
            return self.descent.improve(levels, residual, choices, margin)
        # The sum of footprints only proposes; the simulator says what is left to mend, and whether it helped.
        for _ in range(_MOST_CORRECTIONS):
            proposed = self.descent.improve(levels, residual, choices, margin)
            if (proposed == levels).all():
                break
            left = self._residual(proposed, target)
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
