"""The biologically plausible simulator: current in, with thresholds, saturation and fading."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from phosight.implant import cortex
from phosight.implant.field import Resolution
from phosight.implant.phosphene_map import PhospheneMap
from phosight.simulation import tissue
from phosight.simulation.renderer import Renderer
from phosight.simulation.simulator import Simulator
from phosight.simulation.tissue import Tissue, with_gradient_of

_NEIGHBOURS = 128
_THRESHOLD_SOFTNESS = 0.02
_SMALLEST_CURRENT = 1e-6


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


class Visibility(nn.Module):
    """What an encoder knows of the patient's thresholds."""

    threshold: Tensor

    def __init__(self, simulator: "CorticalSimulator") -> None:
        super().__init__()
        self.tissue = simulator.tissue
        self.register_buffer("threshold", simulator.threshold[None].clone(), persistent=False)

    def least_current(self, state: Tensor | None, dt: float | None) -> Tensor:
        """Above this, in µA, a phosphene is seen. Without a state, in a first frame at the simulator's rate."""
        return self.tissue.current_for(self.threshold, state, None if state is None else dt)


class CorticalSimulator(Simulator):
    """Amplitudes in µA to percepts in [0, 1]. Size follows the current, so the map's `sigma` is not used.

    With `max_amplitude`, larger inputs are clipped, and no call waits for the device to learn the largest.
    """

    threshold: Tensor
    size: Tensor

    def __init__(
        self,
        phosphenes: PhospheneMap,
        resolution: Resolution = 256,
        field: Sequence[float] | None = None,
        sampling: str | None = None,
        *,
        thresholds: bool = True,
        fps: float = 35.0,
        pulse_width: float = 170.0,
        frequency: float = 300.0,
        crosstalk: bool = False,
        cortex_model: cortex.CortexModel = "dipole",
        max_amplitude: float | None = None,
        seed: int = 8,
    ) -> None:
        super().__init__(phosphenes, resolution, field, sampling)
        self._options: dict[str, Any] = {"thresholds": thresholds, "crosstalk": crosstalk, "seed": seed}
        self._options |= {"cortex_model": cortex_model, "max_amplitude": max_amplitude}
        self.tissue, self.max_amplitude = Tissue(pulse_width, frequency, fps), max_amplitude
        self.crosstalk = Neighbours(phosphenes, 100, cortex_model) if crosstalk else None
        drawn = np.random.default_rng([seed, 1]).normal(tissue.THRESHOLD_MEAN, tissue.THRESHOLD_SD, len(phosphenes))
        # A measured threshold is the amplitude that a long train, before any fading, just makes visible.
        measured = (phosphenes.threshold - tissue.RHEOBASE) * self.tissue.duty * tissue.ACTIVATION_TAU
        self._constant("threshold", np.where(np.isnan(measured), drawn, measured).clip(min=0) * thresholds)
        self._constant("gain", phosphenes.gain * ~phosphenes.dead)
        magnification = cortex.magnification(np.hypot(phosphenes.x, phosphenes.y), cortex_model)
        self._constant("size", 0.5 / np.sqrt(tissue.SPREAD) / magnification)
        self._plan(max_amplitude or 128.0)

    def step(
        self,
        stimulation: Tensor,
        state: Tensor | None = None,
        dt: float | None = None,
        *,
        pulse_width: float | Tensor | None = None,
        frequency: float | Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """One frame and the state after it. Pulse width (µs) and frequency (Hz) may differ by electrode."""
        amplitude = self._received(stimulation)
        train: dict[str, Any] = {"pulse_width": pulse_width, "frequency": frequency}
        dynamics = replace(self.tissue, **{key: value for key, value in train.items() if value is not None})
        state = dynamics.advance(amplitude, state, dt)
        activation = state[:, 0]
        visible = (activation > self.threshold).to(activation.dtype)
        root = amplitude.clamp(min=_SMALLEST_CURRENT).sqrt()
        lit = tissue.brightness(activation) * self.gain
        if activation.requires_grad:
            visible = with_gradient_of(visible, torch.sigmoid((activation - self.threshold) / _THRESHOLD_SOFTNESS))
            # An electrode at zero has no size, so its gradient is that of the smallest visible phosphene.
            dark = (visible.detach() == 0) & (amplitude < tissue.RHEOBASE)
            root = torch.where(dark, tissue.RHEOBASE**0.5, with_gradient_of(root, (amplitude + 1).sqrt()))
        percept = self.renderer(lit * visible, self.size * root)
        return percept.clamp(max=1), state

    def relaxed_step(self, stimulation: Tensor, presence: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """The mean frame and state, if each electrode gets its stimulation with chance `presence` and else none."""
        amplitude = self._received(stimulation, presence)
        activation = self.tissue.advance(amplitude, state)[:, 0]
        lit = tissue.brightness(activation) * self.gain * (activation > self.threshold) * presence
        percept = self.renderer(lit, self.size * amplitude.sqrt())
        return percept.clamp(max=1), self.tissue.advance(amplitude, state, presence=presence)

    def on(self, true_map: PhospheneMap) -> Self:
        options = self._options | vars(self.tissue)
        return type(self)(true_map, self.shape, self.field, self.sampling, **options).to(self.gain.device)

    def _received(self, stimulation: Tensor, presence: Tensor | float = 1.0) -> Tensor:
        """The current at each electrode, its neighbours' included."""
        amplitude = stimulation.to(self.gain.dtype).clamp(0.0, self.max_amplitude)
        if self.max_amplitude is None and self._planned < (largest := float(amplitude.detach().max())) < np.inf:
            self._plan(2 * largest)
        if self.crosstalk is None:
            return amplitude
        return amplitude + (amplitude > 0) * self.crosstalk(amplitude * presence)

    def _plan(self, amplitude: float) -> None:
        """Prepare the renderer for phosphenes up to the size that `amplitude` gives."""
        self._planned = amplitude
        reach = amplitude * (1 + self.crosstalk.weight.sum(1)) if self.crosstalk else torch.tensor(amplitude)
        largest = self.map.replace(sigma=(self.size * reach.sqrt()).numpy(force=True))
        self.renderer = Renderer(largest, self.field, self.shape, self.sampling, self.gain.dtype).to(self.gain.device)
