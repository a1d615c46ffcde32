"""What each score means, and which way is better, for the pages that show it."""

from collections.abc import Iterable

import pandas as pd

HIGHER, LOWER = "↑", "↓"
ARROWS = f"{HIGHER} means that higher is better, and {LOWER} that lower is."
_SCORES = {
    "mse": (LOWER, "Mean squared error of the decoder's picture. A decoder can read codes that no person could."),
    "ssim": (HIGHER, "Structural similarity of the decoder's picture to the target, up to 1."),
    "psnr": (HIGHER, "The mean squared error as a signal-to-noise ratio, in decibels."),
    "fsim": (HIGHER, "Feature similarity of the decoder's picture to the target, up to 1."),
    "ssim_paper": (HIGHER, "SSIM with the data range taken as 2, as in the 2022 paper. This inflates it."),
    "auc": (HIGHER, "Area under the decoder's ROC curve. Chance is 0.5."),
    "accuracy": (HIGHER, "The share of pixels that the decoder classes rightly."),
    "sensitivity": (HIGHER, "The share of boundary pixels that the decoder finds."),
    "specificity": (HIGHER, "The share of other pixels that the decoder leaves dark."),
    "precision": (HIGHER, "The share of the decoder's boundary pixels that are real."),
    "constant_iou": (HIGHER, "The most iou that any one fixed picture gets. An encoder must beat it to show any use."),
    "iou": (HIGHER, "Intersection over union of the lit electrodes and those that should be lit, up to 1."),
    "active": ("", "The share of electrodes that are on."),
    "readability": (HIGHER, "Correlation of the blurred percept with the target. Below 0, the code is inverted."),
    "observer_accuracy": (HIGHER, "Letters named by a small network that has seen only plain ones. Chance is 0.04."),
    "flicker": (LOWER, "The light that changes between frames, as a share of both frames' light."),
    "charge": (LOWER, "nC per phase, summed over the electrodes of a frame."),
    "images": ("", "How many pictures were scored."),
}


def with_direction(score: str) -> str:
    """A score's name, and an arrow in its better direction if it has one."""
    return f"{score}\N{NO-BREAK SPACE}{_SCORES.get(score, ('',))[0]}".strip()


def meaning(score: str) -> str:
    return _SCORES.get(score, ("", ""))[1]


def explained(scores: Iterable[str]) -> pd.DataFrame:
    rows = [(with_direction(score), meaning(score)) for score in scores if meaning(score)]
    return pd.DataFrame(rows, columns=["score", "meaning"])
