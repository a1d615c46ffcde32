"""Do the lit electrodes cover the chosen classes?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from phosight.data import images
from phosight.data.folders import Photo, find_photos
from phosight.encoders.sampling import LocalMean, Sites
from phosight.exams.interface import EyeTest, Split, Trial
from phosight.exams.material import Folder, spread_out
from phosight.exams.viewing import Seen
from phosight.implant.field import Shape
from phosight.metrics.overlap import best_constant_iou

_SAMPLED, _NEARLY_ALL = 20, 0.95


class Masks(EyeTest):
    name = "masks"
    description = (
        "An electrode should be lit if the chosen classes cover most of its patch of the photo. The score is the "
        "intersection over union (IoU) of those that are lit and those that should be, pooled over your photos."
    )
    unit = "IoU"
    blurs = (0,)
    true_size = True

    def __init__(self, folder: Folder, classes: Sequence[int] | None) -> None:
        photos = find_photos(folder.path, labelled=True)
        self.photos, self.classes = folder.dealt(photos), classes

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        local_mean, trials = LocalMean(sites), []
        for photo in spread_out(self.photos[split], count):
            picture = images.fit(images.open_grey(photo.path, max(sites.shape)), sites.shape)
            cover = local_mean(torch.from_numpy(self._mask(photo, sites.shape)).float()[None, None])[0].numpy()
            trials.append(Trial(picture[None], photo.name, (cover > 0.5) & sites.usable))
        return trials

    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        percepts = seen.percepts[:, 0].numpy()
        row, column = (seen.sites.position.T / seen.sites.shape * percepts.shape[1:]).astype(int).T
        # Current that stays under an electrode's threshold shows nothing.
        lit = (seen.stimulation[:, 0].numpy() > 0) & (percepts[:, row, column] > 0)
        wanted = np.array([trial.truth for trial in trials])
        both, either = (lit & wanted).sum(1), (lit | wanted).sum(1)
        pooled = both.sum() / max(either.sum(), 1)
        names = [trial.answer for trial in trials]
        return pd.DataFrame({"answer": names, "intersection": both, "union": either, "merit": pooled})

    def chance(self, trials: Sequence[Trial]) -> None:
        return None

    def score(self, marks: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        return weights @ marks["intersection"].to_numpy() / (weights @ marks["union"].to_numpy()).clip(min=1)

    def constant(self, sites: Sites, trials: Sequence[Trial]) -> float:
        return best_constant_iou(np.array([trial.truth for trial in trials]).sum(0), len(trials))

    def remarks(self, marks: pd.DataFrame) -> dict[str, float]:
        counted = marks[marks["union"] > 0]
        return {"iou_per_photo": float((counted["intersection"] / counted["union"]).mean())} if len(counted) else {}

    def obstacle(self) -> str | None:
        photos = self.photos["tuning"] + self.photos["validation"]
        if not any(self._mask(photo, (64, 64)).any() for photo in photos):
            return "no photo has any of these classes: choose others with --classes"
        if np.mean([self._mask(photo, (64, 64)) for photo in spread_out(photos, _SAMPLED)]) > _NEARLY_ALL:
            return "these labels cover nearly all of every photo: choose some with --classes"
        return None

    def _mask(self, photo: Photo, shape: Shape) -> np.ndarray:
        assert photo.labels is not None
        labels = images.fit(images.open_labels(photo.labels), shape)
        return labels != 0 if self.classes is None else np.isin(labels, self.classes)
