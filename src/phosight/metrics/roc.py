"""Scores of detected pixels, from the receiver operating characteristic."""

import numpy as np
from torch import Tensor

_BINS = 2**16


class Roc:
    """Pixels counted by label and by predicted probability, so that any number of them pool in fixed memory."""

    def __init__(self) -> None:
        self.counts = np.zeros((2, _BINS), dtype=np.int64)

    def add(self, probabilities: Tensor, labels: Tensor) -> Roc:
        # Bins of equal log-odds keep confident predictions apart.
        bins = ((probabilities.logit(1e-7) / 34 + 0.5) * _BINS).long() + _BINS * labels.long()
        self.counts += bins.flatten().bincount(minlength=2 * _BINS).view(2, -1).numpy()
        return self

    def curve(self) -> np.ndarray:
        """False and true positive rates, as the threshold falls. NaN if one kind of pixel is absent."""
        above = np.pad(self.counts[:, ::-1].cumsum(1), [(0, 0), (1, 0)])
        with np.errstate(invalid="ignore"):
            return above / above[:, -1:]

    def scores(self) -> dict[str, float]:
        """AUC, and the scores of a threshold at 0.5."""
        true_negative, false_positive, false_negative, true_positive = self.counts.reshape(4, -1).sum(1).tolist()
        false_rate, true_rate = self.curve()
        return {
            "auc": float(np.trapezoid(true_rate, false_rate)),
            "accuracy": float((true_positive + true_negative) / self.counts.sum()),
            "sensitivity": true_positive / max(true_positive + false_negative, 1),
            "specificity": true_negative / max(true_negative + false_positive, 1),
            "precision": true_positive / max(true_positive + false_positive, 1),
        }
