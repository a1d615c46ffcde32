"""What an encoder knows of the person that it encodes for."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.encoders.limiter import Limiter
from phosight.encoders.sampling import Sites
from phosight.implant.limits import Budget
from phosight.simulators.base import Simulator


class Patient(nn.Module):
    """A map over the image, its limits, and the simulator that stands for its thresholds and habituation."""

    simulator: Simulator

    def __init__(self, sites: Sites, budget: Budget, simulator: Simulator) -> None:
        super().__init__()
        if not sites.usable.any():
            raise PhosightError("no live phosphene lies inside the field")
        self.sites, self.budget, self.top = sites, budget, budget.top_level
        # The model owns the simulator; as a child here it would be stored twice.
        self.__dict__["simulator"] = simulator
        # Round down to float32, so that the top level never passes its limit.
        step = np.float32(budget.step)
        while float(step * np.float32(self.top)) > budget.full_scale:
            step = np.nextafter(step, np.float32(0))
        self.step_size = float(step)
        # Current that has no effect would only pass charge.
        useless = simulator.least_useful()
        lowest_level = np.ones(1) if useless is None else useless.numpy(force=True) // budget.step + 1
        self.limiter = Limiter(budget, sites.usable, lowest_level)
        self._prepared = nn.ModuleDict()

    @property
    def device(self) -> torch.device:
        return self.limiter.usable.device

    def prepared[Prepared: nn.Module](self, name: str, build: Callable[[], Prepared]) -> Prepared:
        """Tables that an encoder works out once for this patient. They hold no weights, and move with the patient."""
        if name not in self._prepared:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                self._prepared[name] = build().to(self.device)
        return cast(Prepared, self._prepared[name])

    @torch.no_grad()
    def everything_on(self) -> Tensor:
        """The percept (1, 1, H, W) of every usable electrode at the top level, whatever the cap."""
        return self.simulator(self.limiter.usable[None] * self.budget.full_scale)

    def unlit(self) -> np.ndarray:
        """Which usable electrodes show nothing even at the top level."""
        least = self.simulator.least_visible()
        too_high = False if least is None else least[0].numpy(force=True) >= self.budget.full_scale
        return self.sites.usable & too_high
