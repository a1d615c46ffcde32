"""Light the phosphenes whose cell is steep enough."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from phosight.encoders.rule import Rule


class Sobel(Rule):
    DIALS: ClassVar = {"threshold": (0.1, 0.02, 0.04, 0.06, 0.08, 0.14, 0.2, 0.3)}

    def picture(self, images: Tensor) -> Tensor:
        kernel = images.new_tensor([[1, 0, -1], [2, 0, -2], [1, 0, -1]]) / 4
        padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
        slopes = functional.conv2d(padded, torch.stack([kernel, kernel.T])[:, None])
        return (slopes.float().square().sum(1, keepdim=True) + 1e-20).sqrt()
