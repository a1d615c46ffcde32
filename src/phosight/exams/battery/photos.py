"""Which photo is it?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data import images
from phosight.data.folders import find_photos
from phosight.encoders.sampling import Sites
from phosight.exams.interface import BLOCK, EyeTest, Split, Trial
from phosight.exams.judges import matcher
from phosight.exams.material import Folder, spread_out
from phosight.exams.viewing import Seen, blurred


class Photos(EyeTest):
    name = "photos"
    description = (
        f"Which of up to {BLOCK} of your photos, blurred alike, does the percept show? DINOv2-small, a vision network "
        "that has never seen phosphenes, picks the nearest. The score is the share matched."
    )
    blurs = (0.8, 1.1)
    modules = matcher.MODULES

    def __init__(self, folder: Folder) -> None:
        photos = find_photos(folder.path, labelled=False)
        self.photos = folder.dealt(photos)
        self._originals: dict[str, np.ndarray] = {}

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        count = min(count, len(self.photos[split]))
        # Whole blocks only, so that every photo has as many rivals.
        chosen = spread_out(self.photos[split], count // BLOCK * BLOCK or count)
        pictures = [images.fit(images.open_grey(photo.path, max(sites.shape)), sites.shape) for photo in chosen]
        return [Trial(picture[None], photo.name) for picture, photo in zip(pictures, chosen, strict=True)]

    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        names, sites = [trial.answer for trial in trials], seen.sites
        key = files.digest(names, sites.shape, sites.field, blur * sites.spacing)
        if key not in self._originals:
            originals = images.as_batch([trial.frames[0] for trial in trials])[:, 0]
            self._originals[key] = matcher.embed(blurred(originals, sites, blur))
        rank = matcher.ranks(matcher.embed(seen.blurred(blur)[:, 0]), self._originals[key])
        return pd.DataFrame({"answer": names, "rank": rank, "right": rank == 1, "merit": 1 / rank})

    def chance(self, trials: Sequence[Trial]) -> float:
        return 1 / min(len(trials), BLOCK)

    def obstacle(self) -> str | None:
        if missing := super().obstacle():
            return missing
        try:
            matcher.network()
        except PhosightError as error:
            return str(error)
        return None
