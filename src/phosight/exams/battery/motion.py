"""Which way does the bar move?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phosight.encoders.sampling import Sites
from phosight.exams.battery.shapes import balanced, drawn
from phosight.exams.interface import EyeTest, Split, Trial, answers
from phosight.exams.judges.geometry import DIRECTIONS, HEADINGS, drift, nearest_direction, places
from phosight.exams.viewing import Seen

_WIDTH, _SCATTER = 0.22, 0.06
_PATH = np.linspace(-0.36, 0.36, 5)


class Motion(EyeTest):
    name = "motion"
    description = (
        "A white bar crosses the field in half a second, in one of eight directions. The answer is the direction in "
        "which the percept's light drifts. The score is the share answered rightly. The pictures below lay the frames "
        "over each other, with earlier ones fainter."
    )
    true_size = True

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        rng, pixels, trials = self.rng(split), places(sites.shape), []
        for direction in balanced(DIRECTIONS, count, rng):
            along = (pixels / HEADINGS[direction]).real - rng.uniform(-_SCATTER, _SCATTER)
            trials.append(Trial(drawn(_WIDTH / 2 - abs(along - _PATH[:, None, None]), sites.shape), direction))
        return trials

    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        return answers(trials, nearest_direction(drift(seen.blurred(blur))))

    def chance(self, trials: Sequence[Trial]) -> float:
        return 1 / len(DIRECTIONS)
