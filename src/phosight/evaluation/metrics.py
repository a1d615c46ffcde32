"""Scores for reconstructed images and for detected boundaries."""

import numpy as np
from skimage.metrics import structural_similarity
from torch import Tensor

from phosight.evaluation.fsim import fsim

_BINS = 2**16
_LOWEST_MSE = 1e-10


def image_scores(reconstructions: Tensor, targets: Tensor, thorough: bool = True) -> dict[str, np.ndarray]:
    """Per image. `ssim_paper` takes the data range as 2, as the 2022 paper did, which inflates it."""
    mse = (reconstructions - targets).square().mean((1, 2, 3)).double().numpy()
    if not thorough:
        return {"mse": mse}
    pairs = list(zip(reconstructions[:, 0].numpy(), targets[:, 0].numpy(), strict=True))
    return {
        "mse": mse,
        "ssim": np.array([structural_similarity(*pair, data_range=1) for pair in pairs], dtype=float),
        "psnr": -10 * np.log10(np.maximum(mse, _LOWEST_MSE)),
        "fsim": fsim(reconstructions, targets).double().numpy(),
        "ssim_paper": np.array([structural_similarity(*pair, data_range=2) for pair in pairs], dtype=float),
    }


class Roc:
    """Pixels counted by label and by predicted probability, so that any number of them pool in fixed memory."""

    def __init__(self) -> None:
        self.counts = np.zeros((2, _BINS), dtype=np.int64)

    def add(self, probabilities: Tensor, labels: Tensor) -> "Roc":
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
        (true_negative, false_positive), (false_negative, true_positive) = self.counts.reshape(2, 2, -1).sum(2)
        false_rate, true_rate = self.curve()
        return {
            "auc": float(np.trapezoid(true_rate, false_rate)),
            "accuracy": float((true_positive + true_negative) / self.counts.sum()),
            "sensitivity": float(true_positive / max(true_positive + false_negative, 1)),
            "specificity": float(true_negative / max(true_negative + false_positive, 1)),
            "precision": float(true_positive / max(true_positive + false_positive, 1)),
        }
