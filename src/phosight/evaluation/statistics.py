"""Confidence intervals and paired tests over images, or over blocks of them when neighbours are near copies."""

import numpy as np
from scipy import stats

_FRAMES_PER_BLOCK = 10
_FEWEST_BLOCKS = 5


def block_size(thumbnails: np.ndarray) -> int:
    """1 for independent images. More if each resembles the next, as the frames of a video do."""
    if len(thumbnails) < 2 * _FEWEST_BLOCKS:
        return 1
    to_next = np.square(np.diff(thumbnails, axis=0)).mean()
    to_any = 2 * thumbnails.var(axis=0).mean()
    return min(_FRAMES_PER_BLOCK, len(thumbnails) // _FEWEST_BLOCKS) if to_next < 0.7 * to_any else 1


def _block_means(values: np.ndarray, block: int) -> np.ndarray:
    values = values[np.isfinite(values)]
    return np.array([part.mean() for part in np.array_split(values, max(len(values) // block, 1)) if len(part)])


def confidence_margin(values: np.ndarray, block: int = 1) -> float:
    """Half the width of the mean's 95 % interval."""
    means = _block_means(values, block)
    return float(stats.t.ppf(0.975, len(means) - 1) * stats.sem(means)) if len(means) > 1 else np.nan


def paired_p(first: np.ndarray, second: np.ndarray, block: int = 1, comparisons: int = 1) -> float:
    """The two-sided p of a paired t-test, Bonferroni-corrected for the number of comparisons."""
    differences = _block_means(first - second, block)
    if len(differences) < 2:
        return np.nan
    if np.ptp(differences) < 1e-12:
        return float(abs(differences[0]) < 1e-12)
    return min(1.0, comparisons * float(stats.ttest_1samp(differences, 0).pvalue))
