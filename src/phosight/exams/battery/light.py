"""Where is the light?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phosight.encoders.sampling import Sites
from phosight.exams.battery.shapes import balanced, drawn
from phosight.exams.interface import EyeTest, Split, Trial, answers
from phosight.exams.judges.geometry import DIRECTIONS, HEADINGS, centre_of_light, nearest_direction, places
from phosight.exams.viewing import Seen

_SIDE, _DISTANCE, _SCATTER = 0.28, 0.33, 0.03


class Light(EyeTest):
    name = "light"
    description = (
        "A white square appears in one of eight directions from the middle of the field. The answer is the direction "
        "in which the percept's light lies. The score is the share answered rightly."
    )
    true_size = True

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        rng, pixels, trials = self.rng(split), places(sites.shape), []
        for direction in balanced(DIRECTIONS, count, rng):
            offset = pixels - _DISTANCE * HEADINGS[direction] - complex(*rng.uniform(-_SCATTER, _SCATTER, 2))
            depth = _SIDE / 2 - np.maximum(abs(offset.real), abs(offset.imag))
            trials.append(Trial(drawn(depth, sites.shape), direction))
        return trials

    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        return answers(trials, nearest_direction(centre_of_light(seen.blurred(blur)[:, 0])))

    def chance(self, trials: Sequence[Trial]) -> float:
        return 1 / len(DIRECTIONS)
