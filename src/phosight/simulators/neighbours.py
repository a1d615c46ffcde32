"""Which electrodes lie near each other on cortex."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from phosight.implant import cortex
from phosight.implant.phosphene_map import PhospheneMap

_NEIGHBOURS = 128


class Neighbours(nn.Module):
    """Sums over each electrode's nearest others of `value / (1 + falloff * mm²)`."""

    index: Tensor
    weight: Tensor

    def __init__(self, phosphenes: PhospheneMap, falloff: float, model: cortex.CortexModel = "dipole") -> None:
        super().__init__()
        site = phosphenes.cortex_x + 1j * phosphenes.cortex_y
        site = np.where(np.isnan(site), cortex.to_cortex(phosphenes.x + 1j * phosphenes.y, model), site)
        # The third coordinate keeps the two hemispheres apart.
        points = np.column_stack([site.real, site.imag, 1e3 * (phosphenes.x < 0)])
        distance, index = KDTree(points).query(points, k=range(1, min(_NEIGHBOURS + 1, len(points)) + 1))
        weight = (index != np.arange(len(points))[:, None]) / (1 + falloff * distance**2)
        self.register_buffer("index", torch.tensor(index), persistent=False)
        self.register_buffer("weight", torch.tensor(weight, dtype=torch.float32), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return (values.index_select(1, self.index.flatten()).unflatten(1, self.index.shape) * self.weight).sum(-1)
