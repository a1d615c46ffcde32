"""Light the phosphenes whose cell holds enough of Canny's edges."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from phosight.encoders.rule import Rule


class Canny(Rule):
    DIALS: ClassVar = {
        "threshold": (0.05, 0.15, 0.25, 0.35),
        "sigma": (1.5, 1, 2.5),
        "edge": (0.3, 0.1, 0.2, 0.45, 0.6),
    }
    exportable = False

    def picture(self, images: Tensor) -> Tensor:
        from skimage.feature import canny

        sigma, edge = self.dials["sigma"], self.dials["edge"]
        edges = [canny(image, sigma, edge / 2, edge, mode="nearest") for image in images[:, 0].numpy(force=True)]
        return torch.from_numpy(np.stack(edges)[:, None]).to(images)
