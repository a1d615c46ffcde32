"""A reader of percepts: an off-the-shelf text recogniser, shown the lit part of the blurred percept."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phosight.exams.viewing import adapted
from phosight.networks.ocr import recogniser

_LIT, _MARGIN = 0.35, 0.2


def read(views: np.ndarray, texts: Sequence[str], alphabet: str) -> pd.DataFrame:
    """For each blurred percept (H, W): the `response`, its `confidence`, and the `belief` in the true text.

    The reader is told only whether to expect one character or a word. A dark percept gets no response.
    """
    lines = {index: _lit_part(view) for index, view in enumerate(adapted(views)) if view.max() > _LIT}
    rows = [("", 0.0, 0.0)] * len(views)
    for index, reading in zip(lines, recogniser().read(list(lines.values()), alphabet), strict=True):
        text = texts[index]
        rows[index] = (*(reading.character() if len(text) == 1 else reading.line()), reading.probability_of(text))
    return pd.DataFrame(rows, columns=["response", "confidence", "belief"])


def _lit_part(view: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(view > _LIT)
    margin = round(_MARGIN * (np.ptp(rows) + 1))
    return np.pad(view, margin)[
        rows.min() : rows.max() + 1 + 2 * margin, columns.min() : columns.max() + 1 + 2 * margin
    ]
