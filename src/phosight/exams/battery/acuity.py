"""How small a gap can be seen in a ring?"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from phosight.encoders.sampling import Sites
from phosight.exams.battery.shapes import balanced, drawn
from phosight.exams.interface import EyeTest, Split, Trial, answers
from phosight.exams.judges.geometry import HEADINGS, SIDES, open_side, places, spread
from phosight.exams.viewing import Seen, blurred

_LARGEST_GAP = 0.19
_SMALLEST_GAP_IN_SPACINGS = 0.15
_RINGS_PER_TRIAL = 3
_GUESS, _LAPSE = 1 / len(SIDES), 0.02
_LEAST_EVIDENCE = 4
"""The log of how much likelier than guessing a curve must make the answers."""
_WIDTHS = (0.03, 0.05, 0.08, 0.12, 0.2)


class Acuity(EyeTest):
    name = "acuity"
    description = (
        "A Landolt C, a ring with a gap on one of four sides, is shown at its true visual angle where the phosphenes "
        "are densest. The answer is the side that is darkest in the percept. The score is the gap that is found in "
        "62.5 % of trials, in logMAR: the logarithm of its minutes of arc. Normal sight is 0. Rules may not zoom, and "
        "a magnified ring earns nothing. There is no score if even the largest ring that fits is not seen."
    )
    unit = "logMAR"
    lower_is_better = True
    true_size = True

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        rng, pixels, spots = self.rng(split), places(sites.shape), _densest_places(sites)
        spacing, count = sites.spacing / _side(sites), _RINGS_PER_TRIAL * count
        gaps = rng.permutation(np.geomspace(_LARGEST_GAP, _SMALLEST_GAP_IN_SPACINGS * min(spacing, 0.2), count))
        trials = []
        for side, gap in zip(balanced(SIDES, count, rng), gaps, strict=True):
            spot = rng.choice(spots) + spacing * complex(*rng.uniform(-0.5, 0.5, 2))
            room = np.array(sites.shape[::-1]) / min(sites.shape) / 2 - 2.5 * gap
            x, y = np.clip([spot.real, spot.imag], -room, room)
            offset = (pixels - complex(x, y)) / HEADINGS[side]
            ring, slot = gap / 2 - abs(abs(offset) - 2 * gap), np.minimum(offset.real, gap / 2 - abs(offset.imag))
            trials.append(Trial(drawn(np.minimum(ring, -slot), sites.shape), side, np.array([x, y, gap])))
        return trials

    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        x, y, gap = np.array([trial.truth for trial in trials]).T
        views = seen.blurred(blur)[:, 0]
        rings = blurred(torch.tensor(np.stack([trial.frames[0] for trial in trials])).float(), seen.sites, blur)
        marks = answers(trials, [open_side(*trial) for trial in zip(views, x + 1j * y, gap, strict=True)])
        return marks.assign(
            logmar=[gap_logmar(trial, seen.sites) for trial in trials],
            magnification=[spread(view) / spread(ring) or np.nan for view, ring in zip(views, rings, strict=True)],
        )

    def chance(self, trials: Sequence[Trial]) -> None:
        return None

    def score(self, marks: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        """The midpoint of the likeliest logistic curve. Past the largest ring, or by mere luck, it is infinite."""
        sizes, right = marks["logmar"].to_numpy(), marks["right"].to_numpy()
        midpoints = np.arange(sizes.min(), sizes.max() + 0.5, 0.01)
        steepness = (sizes - midpoints[:, None, None]) / np.array(_WIDTHS)[:, None]
        share = _GUESS + (1 - _GUESS - _LAPSE) * expit(steepness).reshape(-1, len(sizes))
        evidence = weights @ np.log(np.where(right, share / _GUESS, (1 - share) / (1 - _GUESS))).T
        best = midpoints[evidence.argmax(1) // len(_WIDTHS)]
        return np.where((best > sizes.max()) | (evidence.max(1) < _LEAST_EVIDENCE), math.inf, best)

    def remarks(self, marks: pd.DataFrame) -> dict[str, float]:
        shown = marks["magnification"].dropna()
        return {"magnification": float(shown.median())} if len(shown) else {}


def gap_logmar(trial: Trial, sites: Sites) -> float:
    """The size of a trial's gap."""
    assert trial.truth is not None
    return math.log10(60 * trial.truth[2] * _side(sites))


def _side(sites: Sites) -> float:
    """Of the picture, in degrees."""
    return min(sites.field.width, sites.field.height)


def _densest_places(sites: Sites) -> np.ndarray:
    """The most crowded quarter of the phosphenes, to which a patient would turn the camera."""
    field, crowding = sites.field, sites.map.neighbour_distance(8)[sites.usable]
    offsets = sites.map.x - (field.left + field.right) / 2 + 1j * (sites.map.y - (field.bottom + field.top) / 2)
    return offsets[sites.usable][crowding <= np.quantile(crowding, 0.25)] / _side(sites)
