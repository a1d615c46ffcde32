"""The overlap of lit electrodes with those that should be lit, as intersection over union (IoU)."""

import numpy as np


def best_constant_iou(times_wanted: np.ndarray, pictures: int) -> float:
    """The most that one fixed stimulation scores over so many pictures. It lights the electrodes wanted most often."""
    wanted = np.sort(times_wanted)[::-1]
    return float((wanted.cumsum() / (wanted.sum() + (pictures - wanted).cumsum())).max())
