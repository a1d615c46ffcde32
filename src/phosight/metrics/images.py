"""Scores of reconstructed images."""

import numpy as np
from torch import Tensor

from phosight.metrics.fsim import fsim

_LOWEST_MSE = 1e-10


def image_scores(reconstructions: Tensor, targets: Tensor, thorough: bool = True) -> dict[str, np.ndarray]:
    """Per image. `ssim_paper` takes the data range as 2, as the 2022 paper did, which inflates it."""
    mse = (reconstructions - targets).square().mean((1, 2, 3)).double().numpy()
    if not thorough:
        return {"mse": mse}
    from skimage.metrics import structural_similarity

    pairs = list(zip(reconstructions[:, 0].numpy(), targets[:, 0].numpy(), strict=True))
    return {
        "mse": mse,
        "ssim": np.array([structural_similarity(*pair, data_range=1) for pair in pairs], dtype=float),
        "psnr": -10 * np.log10(np.maximum(mse, _LOWEST_MSE)),
        "fsim": fsim(reconstructions, targets).double().numpy(),
        "ssim_paper": np.array([structural_similarity(*pair, data_range=2) for pair in pairs], dtype=float),
    }
