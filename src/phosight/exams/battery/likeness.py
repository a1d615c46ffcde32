"""How like its target is the percept? This stands in where no outside judge applies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from phosight.data.images import as_bytes
from phosight.data.sets import Splits
from phosight.encoders.sampling import Sites
from phosight.exams.interface import EyeTest, Split, Trial
from phosight.exams.material import spread_out
from phosight.exams.viewing import Seen
from phosight.rendering.blur import correlation
from phosight.rendering.resizing import resize
from phosight.tasks.base import Task

_CLIPS = 2


class Likeness(EyeTest):
    name = "likeness"
    description = "The score is the correlation of the blurred percept with what should be shown, on still pictures."
    unit = "r"

    def __init__(self, splits: Splits, task: Task) -> None:
        self.pictures, self.task = {"tuning": splits.tuning, "validation": splits.validation}, task

    @torch.no_grad()
    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        pictures, trials = self.pictures[split], []
        for batch in pictures.batches(_CLIPS if pictures.length > 1 else count):
            wanted = self.task.picture(self.task.targets(batch)).float().numpy()
            trials += [
                Trial(image[None], "", target) for image, target in zip(as_bytes(batch.images), wanted, strict=True)
            ]
        return spread_out(trials, count)

    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        views = resize(torch.from_numpy(seen.blurred(blur)), seen.sites.shape)
        return pd.DataFrame({"right": correlation(views, torch.tensor(np.array([trial.truth for trial in trials])))})

    def chance(self, trials: Sequence[Trial]) -> float:
        return 0
