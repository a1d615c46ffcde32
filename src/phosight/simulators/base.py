"""What every simulator offers: stills, clips and single frames, its units, and what an encoder may know of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import Field
from torch import Tensor, nn

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.implant.field import Resolution, Shape
from phosight.implant.limits import Scale
from phosight.implant.map_error import MapError
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.pulses import MICROAMPS, Pulse

USUAL_CURRENTS = Scale(MICROAMPS, 128.0, 10)
"""Those of van der Grinten et al. (2024)."""


class SimulatorSettings(Settings):
    resolution: int = Field(ge=16, le=bounds.RESOLUTION)
    sampling: Literal["area", "point"]


@dataclass
class Frame:
    """The state that a call of a simulator starts from and leaves behind, and how long it lasts."""

    state: Tensor | None
    dt: float | None


class Simulator(nn.Module):
    """Stimulation (B, N) to percepts (B, 1, H, W), or clips (B, T, N) to (B, T, 1, H, W), starting from rest.

    A subclass needs only `step`. The other members have defaults that suit dots without thresholds or habituation.
    """

    Settings: ClassVar[type[Settings]] = SimulatorSettings
    recipes: Sequence[Recipe] = ()
    unit: str = ""
    """Of the stimulation: "µA", or "" for a share of full brightness."""
    pulse: Pulse | None = None
    """The pulse that it assumes, if any. Limits on charge are counted with it."""
    still_seconds: float | None = None
    """How long a still picture is shown. None is one frame."""
    habituates: bool = False
    """Whether it offers `fatigue` and `state_features`, so that an encoder can make up for habituation."""
    movable: bool = True
    """Whether it offers `with_map`."""
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _frame: Frame | None = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # `with_map` builds a subclass again with its own arguments, whatever they are.
        simulator = super().__new__(cls)
        simulator.__dict__["_arguments"] = arguments, keywords
        return simulator

    def __init__(
        self,
        phosphenes: PhospheneMap,
        resolution: Resolution = 256,
        field: Sequence[float] | None = None,
        sampling: str | None = None,
    ) -> None:
        super().__init__()
        self.map, self.field = phosphenes, phosphenes.view(field)
        self.shape, self.sampling = self.field.shape(resolution), sampling or phosphenes.sampling
        self.per_electrode: list[str] = []

    def constant(self, name: str, value: ArrayLike) -> None:
        """Declare one number, or one for each electrode, as a tensor that runs store and that can take gradients."""
        tensor = torch.tensor(np.asarray(value), dtype=torch.float32)
        self.register_parameter(name, nn.Parameter(tensor, requires_grad=False))
        if tensor.ndim:
            self.per_electrode.append(name)

    def step(
        self, stimulation: Tensor, state: Tensor | None = None, dt: float | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """One frame lasting `dt` seconds, and the state after it: a tensor, batch first. None or zeros is rest."""
        raise NotImplementedError

    def forward(self, stimulation: Tensor) -> Tensor:
        if stimulation.ndim not in (2, 3) or stimulation.shape[-1] != len(self.map):
            raise PhosightError(f"stimulation must be (batch, {len(self.map)}); got {tuple(stimulation.shape)}")
        if stimulation.ndim == 2:
            frame = self._frame or Frame(None, self.still_seconds)
            percept, frame.state = self.step(stimulation, frame.state, frame.dt)
            return percept
        percepts, state = [], None
        for values in stimulation.unbind(1):
            percept, state = self.step(values, state)
            percepts.append(percept)
        return torch.stack(percepts, 1)

    @contextmanager
    def continuing(self, frame: Frame) -> Iterator[None]:
        """Let a plain call, made by a module that knows nothing of state, be the next frame of a clip."""
        self._frame = frame
        try:
            yield
        finally:
            self._frame = None

    def relaxed_step(
        self, stimulation: Tensor, presence: Tensor, state: Tensor | None, dt: float | None
    ) -> tuple[Tensor, Tensor | None]:
        """The mean frame and state, if each electrode gets its stimulation with chance `presence` and else none."""
        return self.step(stimulation * presence, state, dt)

    def advance(
        self, stimulation: Tensor, state: Tensor | None, dt: float | None, presence: Tensor | None
    ) -> Tensor | None:
        """The state after a frame, for an encoder that follows it and has no use for the picture."""
        return self.step(stimulation if presence is None else stimulation * presence, state, dt)[1]

    def rest(self, batch: int) -> Tensor | None:
        """The state before any stimulation, or None if nothing carries over from frame to frame."""
        with torch.no_grad():
            state = self.advance(torch.zeros(1, len(self.map), device=self.device), None, None, None)
        return None if state is None or not state.numel() else state.new_zeros(batch, *state.shape[1:])

    def least_visible(self, state: Tensor | None = None, dt: float | None = None) -> Tensor | None:
        """(1 or B, N): above this stimulation a phosphene is seen. None if any is."""
        return None

    def least_useful(self) -> Tensor | None:
        """(N,): up to this, stimulation has no effect however long it lasts. None if any has."""
        return None

    def threshold_feature(self) -> Tensor | None:
        """(N,): each threshold against the usual one, on a scale of about 1, for a network."""
        return None

    def fatigue(self, state: Tensor) -> Tensor:
        """(B, N): the stimulation that habituation now takes away."""
        raise NotImplementedError

    def state_features(self, state: Tensor) -> Tensor:
        """(B, N, 2): how lit and how tired each electrode is, on a scale of about 1, for a network."""
        raise NotImplementedError

    @property
    def scale(self) -> Scale:
        return USUAL_CURRENTS if self.unit == MICROAMPS else Scale(self.unit)

    @property
    def white(self) -> float:
        """The brightness that pictures and videos show as white."""
        return 1.0

    @property
    def device(self) -> torch.device:
        return next((tensor.device for tensor in (*self.parameters(), *self.buffers())), torch.device("cpu"))

    def settings(self) -> dict[str, Any]:
        """The values of `Settings` that would build this simulator again."""
        return {"resolution": max(self.shape), "sampling": self.sampling}

    def expect(self, largest: float) -> None:
        """Learn the largest stimulation that will be sent, and prepare for it."""

    def fibres(self) -> list[np.ndarray]:
        """The nerve fibres that it models, for a plot of the map: lines of complex degrees in the visual field."""
        return []

    def notices(self) -> list[str]:
        """What a user should know of how it treats this map."""
        ignores = np.isfinite(self.map.threshold).any() and self.least_visible() is None
        return ["this simulator has no thresholds, so the map's are not used"] * int(ignores)

    def coarser(self, shape: Shape) -> Simulator:
        """One that gives the same percepts averaged down to `shape`, if that is quicker, and else this one."""
        return self

    def with_map(self, phosphenes: PhospheneMap) -> Self:
        """The same model, arguments and constants for another map. A map without a field of its own keeps this one."""
        phosphenes = phosphenes.replace(field=phosphenes.field or self.field)
        arguments, keywords = self._arguments
        if not any(isinstance(value, PhospheneMap) for value in (*arguments, *keywords.values())):
            raise PhosightError(f"{type(self).__name__} cannot be moved to another map: its constructor takes none")

        def swapped(value: Any) -> Any:
            return phosphenes if isinstance(value, PhospheneMap) else value

        moved = type(self)(*map(swapped, arguments), **{key: swapped(value) for key, value in keywords.items()})
        moved.__dict__.update({key: value for key, value in vars(self).items() if isinstance(value, int | float | str)})
        tied = map_constants(self)
        moved.load_state_dict({key: value for key, value in self.named_parameters() if key not in tied}, strict=False)
        return moved.to(self.device)

    def with_map_error(self, error: MapError, rng: np.random.Generator) -> Simulator:
        """This patient on one draw of their true map, or this simulator itself if there is no error."""
        if not error.has_map_error:
            return self
        true_map = error.true_map(self.map, rng)
        moved, drift = self.with_map(true_map), true_map.gain / np.maximum(self.map.gain, 1e-30)
        with torch.no_grad():
            # Values that were set or fitted for an electrode stay with it.
            for name in map_constants(self):
                ours = self.get_parameter(name)
                moved.get_parameter(name).copy_(ours * ours.new_tensor(drift) if name.endswith("gain") else ours)
        return moved


def map_constants(module: nn.Module) -> set[str]:
    """The stored values, in a module or any simulator within it, that belong to the electrodes of one map."""
    simulators = {prefix: each for prefix, each in module.named_modules() if isinstance(each, Simulator)}
    return {f"{prefix}.{name}".lstrip(".") for prefix, each in simulators.items() for name in each.per_electrode}
