"""What every simulator offers: stills, clips, and one frame at a time."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.implant.field import Resolution
from phosight.implant.map_error import MapError
from phosight.implant.phosphene_map import PhospheneMap
from phosight.simulation.renderer import Renderer


class Simulator(nn.Module):
    """Stimulation (B, N) to percepts (B, 1, H, W), or clips (B, T, N) to (B, T, 1, H, W), starting from rest."""

    gain: Tensor

    def __init__(
        self,
        phosphenes: PhospheneMap,
        resolution: Resolution = 256,
        field: Sequence[float] | None = None,
        sampling: str | None = None,
    ) -> None:
        super().__init__()
        self.field = phosphenes.view(field)
        self.shape, self.sampling = self.field.shape(resolution), sampling or phosphenes.sampling
        self.map = phosphenes

    @property
    def white(self) -> float:
        """The brightness that pictures and videos show as white."""
        return 1.0

    def step(self, stimulation: Tensor, state: Tensor | None = None, dt: float | None = None) -> tuple[Tensor, Tensor]:
        """One frame lasting `dt` seconds, and the state after it. A state of None, or of zeros, is rest."""
        raise NotImplementedError

    def forward(self, stimulation: Tensor) -> Tensor:
        if stimulation.ndim not in (2, 3) or stimulation.shape[-1] != len(self.map):
            raise PhosightError(f"stimulation must be (batch, {len(self.map)}); got {tuple(stimulation.shape)}")
        if stimulation.ndim == 2:
            return self.step(stimulation)[0]
        percepts, state = [], None
        for frame in stimulation.unbind(1):
            percept, state = self.step(frame, state)
            percepts.append(percept)
        return torch.stack(percepts, 1)

    def on(self, true_map: PhospheneMap) -> Self:
        """The same patient, were their map really `true_map`."""
        return type(self)(true_map, self.shape, self.field, self.sampling).to(self.gain.device)

    def _constant(self, name: str, values: np.ndarray) -> None:
        self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)


class GaussianSimulator(Simulator):
    """Each electrode adds `stimulation * gain * exp(-d² / 2 sigma²)`. Nothing is clipped and nothing fades."""

    def __init__(
        self,
        phosphenes: PhospheneMap,
        resolution: Resolution = 256,
        field: Sequence[float] | None = None,
        sampling: str | None = None,
    ) -> None:
        super().__init__(phosphenes, resolution, field, sampling)
        self.renderer = Renderer(phosphenes, self.field, self.shape, self.sampling)
        self._constant("gain", phosphenes.gain * ~phosphenes.dead)

    @property
    def white(self) -> float:
        return max(1.0, float(self.gain.max()))

    def step(self, stimulation: Tensor, state: Tensor | None = None, dt: float | None = None) -> tuple[Tensor, Tensor]:
        return self.renderer(stimulation * self.gain), stimulation[:, :0]


def with_map_error(simulator: nn.Module, error: MapError, rng: np.random.Generator) -> nn.Module:
    """The simulator on one draw of the true map, or itself if there is no error."""
    if not error.has_map_error:
        return simulator
    if not isinstance(simulator, Simulator):
        raise PhosightError("map error needs a phosight simulator, which can be moved onto another map")
    return simulator.on(error.true_map(simulator.map, rng))
