"""The simplest simulator: a fixed dot for each electrode."""

from collections.abc import Sequence

from torch import Tensor

from phosight.implant.field import Resolution, Shape
from phosight.implant.phosphene_map import PhospheneMap
from phosight.rendering.renderer import Renderer
from phosight.simulators.base import Simulator


class GaussianSimulator(Simulator):
    """Each electrode adds `stimulation * gain * exp(-d² / 2 sigma²)`. Nothing is clipped and nothing fades."""

    gain: Tensor

    def __init__(
        self,
        phosphenes: PhospheneMap,
        resolution: Resolution = 256,
        field: Sequence[float] | None = None,
        sampling: str | None = None,
    ) -> None:
        super().__init__(phosphenes, resolution, field, sampling)
        self.renderer = Renderer(phosphenes, self.field, self.shape, self.sampling)
        self.constant("gain", phosphenes.gain * ~phosphenes.dead)

    @property
    def white(self) -> float:
        return max(1.0, float(self.gain.detach().max()))

    def step(self, stimulation: Tensor, state: Tensor | None = None, dt: float | None = None) -> tuple[Tensor, Tensor]:
        return self.renderer(stimulation * self.gain), stimulation[:, :0]

    def coarser(self, shape: Shape) -> Simulator:
        if type(self) is not GaussianSimulator or self.shape <= shape:
            return self
        coarse = GaussianSimulator(self.map, shape, self.field, "area")
        coarse.load_state_dict(self.state_dict())
        return coarse.to(self.device)
