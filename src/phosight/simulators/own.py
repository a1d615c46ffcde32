"""A user's plain module, given the whole simulator interface."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.common.settings import Settings
from phosight.implant.field import VisualField
from phosight.implant.limits import Scale
from phosight.implant.phosphene_map import PhospheneMap
from phosight.simulators.base import Frame, Simulator

_CONVERTED = 10
"""A module that turns a stimulation of 1 into more than this has converted it to other units."""


def inner_simulator(module: nn.Module) -> Simulator | None:
    """The module itself if it is a simulator, or else the first simulator that it holds."""
    return next((each for each in module.modules() if isinstance(each, Simulator)), None)


def as_simulator(module: nn.Module, phosphenes: PhospheneMap, field: VisualField) -> Simulator:
    """A simulator whose `step` does everything that calling `module` does."""
    if isinstance(module, Simulator) and type(module).forward is Simulator.forward:
        return module
    return OwnSimulator(module, phosphenes, field)


class OwnSimulator(Simulator):
    """Calls a module for each frame. A simulator within it lends it its state, units, pulse and thresholds."""

    Settings: ClassVar[type[Settings]] = Settings

    def __init__(self, module: nn.Module, phosphenes: PhospheneMap, field: VisualField) -> None:
        super().__init__(phosphenes, 1024, field)
        self.module, inner = module, inner_simulator(module)
        self.movable = inner is not None
        self.shape = self._percept_shape()
        self._shares_units = inner is not None and not self._converts_units(inner)
        if inner is not None:
            self.recipes, self.still_seconds = inner.recipes, inner.still_seconds
        if lender := self._lender:
            self.unit, self.pulse, self.habituates = lender.unit, lender.pulse, lender.habituates
        self.unit = getattr(module, "unit", self.unit)

    def step(
        self, stimulation: Tensor, state: Tensor | None = None, dt: float | None = None
    ) -> tuple[Tensor, Tensor | None]:
        inner, frame = inner_simulator(self.module), Frame(state, dt)
        if inner is None:
            return self.module(stimulation), None
        with inner.continuing(frame):
            return self.module(stimulation), frame.state

    def least_visible(self, state: Tensor | None = None, dt: float | None = None) -> Tensor | None:
        return self._lender.least_visible(state, dt) if self._lender else None

    def least_useful(self) -> Tensor | None:
        return self._lender.least_useful() if self._lender else None

    def threshold_feature(self) -> Tensor | None:
        return self._lender.threshold_feature() if self._lender else None

    def fatigue(self, state: Tensor) -> Tensor:
        return self._lender.fatigue(state) if self._lender else super().fatigue(state)

    def state_features(self, state: Tensor) -> Tensor:
        return self._lender.state_features(state) if self._lender else super().state_features(state)

    @property
    def scale(self) -> Scale:
        return self._lender.scale if self._lender and self._lender.unit == self.unit else super().scale

    @property
    def white(self) -> float:
        return getattr(self.module, "white", 1.0)

    def settings(self) -> dict[str, Any]:
        return {}

    def fibres(self) -> list[np.ndarray]:
        return inner.fibres() if (inner := inner_simulator(self.module)) else []

    def with_map(self, phosphenes: PhospheneMap) -> Self:
        if not self.movable:
            raise PhosightError(
                f"{type(self.module).__name__} cannot be moved to another map, which map error needs: "
                "make it a subclass of phosight.Simulator, or let it hold one"
            )
        phosphenes = phosphenes.replace(field=phosphenes.field or self.field)
        held = [self.module] if isinstance(self.module, Simulator) else self.module.modules()
        moved = {id(each): each.with_map(phosphenes) for each in held if isinstance(each, Simulator)}
        return type(self)(copy.deepcopy(self.module, moved), phosphenes, phosphenes.view())

    @property
    def _lender(self) -> Simulator | None:
        return inner_simulator(self.module) if self._shares_units else None

    @torch.no_grad()
    def _percept_shape(self) -> tuple[int, int]:
        try:
            percept = self.module(torch.zeros(1, len(self.map), device=self.device))
        except RuntimeError as error:
            raise PhosightError(
                f"the simulator does not take this map's {len(self.map)} electrodes: {error}"
            ) from error
        if not isinstance(percept, Tensor) or percept.ndim != 4 or percept.shape[1] != 1:
            got = tuple(percept.shape) if isinstance(percept, Tensor) else type(percept).__name__
            raise PhosightError(f"the simulator must give a tensor of (batch, 1, height, width), not {got}")
        return percept.shape[2], percept.shape[3]

    @torch.no_grad()
    def _converts_units(self, inner: Simulator) -> bool:
        received: list[Tensor] = []
        with inner.register_forward_pre_hook(lambda _, inputs: received.extend(inputs[:1])):
            self.module(torch.ones(1, len(self.map), device=self.device))
        return any(float(values.max()) > _CONVERTED for values in received)
