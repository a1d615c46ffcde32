"""The biologically plausible simulator: current in, with thresholds, saturation and fading."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from phosight.common.gradients import with_gradient_of, within
from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.implant import cortex
from phosight.implant.field import Resolution
from phosight.implant.limits import Scale
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.pulses import MICROAMPS, Pulse
from phosight.rendering.renderer import Renderer
from phosight.simulators.base import USUAL_CURRENTS, Simulator, SimulatorSettings
from phosight.simulators.neighbours import Neighbours
from phosight.simulators.tissue import Tissue

THRESHOLD_MEAN, THRESHOLD_SD = 0.09141886, 0.06715878
_THRESHOLD_SOFTNESS = 0.02
_RHEOBASE_SHARE = 0.8
"""An electrode's rheobase is at most this share of its measured threshold, or a low one could not hold."""
_FADED = 0.005
"""Activation never decays to 0, so a phosphene without current ends here even if its threshold is lower."""
_TYPICAL_TRACE = 30


class Constants(Settings):
    """The values in the program of van der Grinten et al. (2024). Units are µA, mm, seconds and µC."""

    rheobase: float = Field(default=23.9, gt=0)
    spread: float = Field(default=675.0, gt=0)
    activation_tau: float = Field(default=-1 / math.log(1.2340980e-4), gt=0)
    trace_tau: float = Field(default=-1 / math.log(0.99949191), gt=0)
    trace_rate: float = Field(default=13.95528162, ge=0)
    brightness_slope: float = Field(default=19.1526425, gt=0)
    half_bright: float = Field(default=0.105763133, gt=0)


class Options(Constants, Pulse):
    thresholds: bool = True
    crosstalk: bool = False
    fps: float = Field(default=35, ge=1, le=1000)
    cortex_model: cortex.CortexModel = "dipole"
    map_seed: int = Field(default=8, ge=0, lt=2**32)


class CorticalSettings(SimulatorSettings, Options):
    pass


class CorticalSimulator(Simulator):
    """Amplitudes in µA to percepts in [0, 1]. Keywords are the fields of `Options`; `seed` draws the thresholds.

    With `max_amplitude`, larger inputs are clipped.
    """

    Settings: ClassVar[type[Settings]] = CorticalSettings
    recipes = (
        Recipe({"map": "foveal:1000", "wide_view": True}),
        Recipe({"memory": True}, when={"video": True}),
        Recipe({"readability": 0.7, "temperature": 0.7}, when={"viewer": "learned"}),
        Recipe({"sparsity": 0.0018, "steps": 2500}, when={"viewer": "learned", "data": "letters"}),
    )
    unit, habituates = MICROAMPS, True
    rheobase: Tensor
    spread: Tensor
    activation_tau: Tensor
    trace_tau: Tensor
    trace_rate: Tensor
    brightness_slope: Tensor
    half_bright: Tensor
    gain: Tensor
    threshold: Tensor
    highest_rheobase: Tensor
    modelled_size: Tensor
    measured_size: Tensor
    planned_sigma: Tensor

    def __init__(
        self,
        phosphenes: PhospheneMap,
        resolution: Resolution = 256,
        field: Sequence[float] | None = None,
        sampling: str | None = None,
        *,
        max_amplitude: float | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(phosphenes, resolution, field, sampling)
        self.options = given = Options.parse({"map_seed": seed} | options)
        self.pulse, self.max_amplitude = Pulse.select(given.model_dump()), max_amplitude
        self.crosstalk = Neighbours(phosphenes, 100, given.cortex_model) if given.crosstalk else None
        for name in Constants.model_fields:
            self.constant(name, getattr(given, name))
        self.constant("gain", phosphenes.gain * ~phosphenes.dead)
        self._set_thresholds()
        self._set_sizes()
        self.expect(self.scale.largest)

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
        tissue, amplitude = self.tissue(pulse_width, frequency), self._received(stimulation)
        state = tissue.advance(amplitude, state, dt or 1 / self.options.fps)
        return self._render(*self._phosphenes(tissue, amplitude, state)), state

    def relaxed_step(
        self, stimulation: Tensor, presence: Tensor, state: Tensor | None, dt: float | None
    ) -> tuple[Tensor, Tensor | None]:
        if type(self).step is not CorticalSimulator.step:
            return super().relaxed_step(stimulation, presence, state, dt)
        tissue, amplitude, dt = self.tissue(), self._received(stimulation, presence), dt or 1 / self.options.fps
        lit, current = self._phosphenes(tissue, amplitude, tissue.advance(amplitude, state, dt), smooth=False)
        lit = lit * presence
        if state is not None:
            # Switched off, a phosphene still fades. One dot with the light of both cases stands for the two.
            none = torch.zeros_like(amplitude)
            fading, fading_current = self._phosphenes(tissue, none, tissue.advance(none, state, dt), smooth=False)
            fading = fading * (1 - presence)
            current = current + (fading_current - current) * fading / (lit + fading + 1e-6)
            lit = lit + fading
        return self._render(lit, current), tissue.advance(amplitude, state, dt, presence)

    def advance(self, stimulation: Tensor, state: Tensor | None, dt: float | None, presence: Tensor | None) -> Tensor:
        return self.tissue().advance(stimulation, state, dt or 1 / self.options.fps, presence)

    def tissue(self, pulse_width: float | Tensor | None = None, frequency: float | Tensor | None = None) -> Tissue:
        """The dynamics for these pulses, by default the simulator's own."""
        train: dict[str, Any] = {"pulse_width": pulse_width, "frequency": frequency}
        if numbers := {key: value for key, value in train.items() if isinstance(value, int | float)}:
            self.options.changed(**numbers)
        width, rate = (getattr(self.options, key) if value is None else value for key, value in train.items())
        constants = self._rheobase(), self.activation_tau, self.trace_tau, self.trace_rate
        return Tissue(*constants, width * rate * 1e-6, exact=self.still_seconds is not None)

    def brightness(self, activation: Tensor) -> Tensor:
        """Saturating brightness, before the test of visibility."""
        return torch.sigmoid(self.brightness_slope * (activation - self.half_bright))

    def least_visible(self, state: Tensor | None = None, dt: float | None = None) -> Tensor:
        # A phosphene gets a fixed time to appear, or faster video would leave ever fewer electrodes able to.
        tissue, allowed = self.tissue(), self.still_seconds or 1 / self.options.fps
        least = tissue.current_for(self.threshold[None], state, allowed)
        if state is None or self.still_seconds is not None or (dt or 0) <= allowed:
            return least
        return torch.maximum(least, tissue.current_for(self.threshold[None], state, dt or allowed))

    def least_useful(self) -> Tensor | None:
        return None if self.crosstalk else self._rheobase()

    def threshold_feature(self) -> Tensor:
        ordered = self.threshold.sort().values
        median = (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
        return (self.threshold - median) / THRESHOLD_SD

    def fatigue(self, state: Tensor) -> Tensor:
        return state[:, 1]

    def state_features(self, state: Tensor) -> Tensor:
        return torch.stack([state[:, 0] / self.half_bright, state[:, 1] / _TYPICAL_TRACE], -1)

    @property
    def scale(self) -> Scale:
        return USUAL_CURRENTS._replace(largest=self.max_amplitude or USUAL_CURRENTS.largest)

    def settings(self) -> dict[str, Any]:
        return super().settings() | self.options.model_dump()

    def notices(self) -> list[str]:
        drawn = (np.isnan(self.map.threshold) & ~self.map.dead).sum() * self.options.thresholds
        guess = (
            f"{drawn} electrodes have no measured threshold, so theirs are drawn at random and are not the patient's"
        )
        return super().notices() + [guess] * bool(drawn)

    def expect(self, largest: float) -> None:
        reach = largest * (1 + self.crosstalk.weight.sum(1)) if self.crosstalk else self.gain.new_tensor(largest)
        self._plan(self._sigma(reach))

    def _set_thresholds(self) -> None:
        """A measured threshold becomes the activation that its train reaches. The others are drawn."""
        phosphenes = self.map
        measured = np.isfinite(phosphenes.threshold) & self.options.thresholds
        highest = np.where(measured, _RHEOBASE_SHARE * phosphenes.threshold, np.inf)
        self.register_buffer("highest_rheobase", torch.tensor(highest).float(), persistent=False)
        thresholds = np.random.default_rng([self.options.map_seed, 1]).normal(
            THRESHOLD_MEAN, THRESHOLD_SD, len(measured)
        )
        if measured.any():
            train = phosphenes.threshold_pulse_width, phosphenes.threshold_frequency, phosphenes.threshold_duration
            width, rate, milliseconds = map(torch.tensor, train)
            tissue = replace(self.tissue(width, rate), exact=True)
            # A long train is seen at its peak, before habituation sets in.
            seconds = torch.minimum(milliseconds / 1000, tissue.seconds_to_peak())
            reached = tissue.advance(torch.tensor(phosphenes.threshold)[None], None, seconds)[0, 0]
            thresholds = np.where(measured, reached.numpy(), thresholds)
            self.still_seconds = float(seconds.numpy()[measured].max())
        self.constant("threshold", thresholds.clip(min=0) * self.options.thresholds)

    def _set_sizes(self) -> None:
        """Sigma grows with the root of the current: from a measured size, or by current spread and magnification."""
        phosphenes, measured = self.map, self.map.sigma_current > 0
        magnification = cortex.magnification(np.hypot(phosphenes.x, phosphenes.y), self.options.cortex_model)
        sizes = {
            "modelled_size": 0.5 / magnification * ~measured,
            "measured_size": phosphenes.sigma / np.sqrt(np.where(measured, phosphenes.sigma_current, np.inf)),
        }
        for name, values in sizes.items():
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def _rheobase(self) -> Tensor:
        return torch.minimum(self.rheobase, self.highest_rheobase)

    def _received(self, stimulation: Tensor, presence: Tensor | float = 1.0) -> Tensor:
        """The current at each electrode, its neighbours' included."""
        amplitude = within(stimulation.to(self.gain.dtype), 0.0, self.max_amplitude)
        if self.crosstalk is None:
            return amplitude
        return amplitude + (amplitude > 0) * self.crosstalk(amplitude * presence)

    def _phosphenes(
        self, tissue: Tissue, amplitude: Tensor, state: Tensor, smooth: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Each phosphene's brightness, and the current that sets its size."""
        activation, driven = state[:, 0], amplitude > tissue.rheobase
        visible = ((activation > self.threshold) & (driven | (activation > _FADED))).to(activation.dtype)
        if smooth and (activation.requires_grad or self.threshold.requires_grad):
            visible = with_gradient_of(visible, torch.sigmoid((activation - self.threshold) / _THRESHOLD_SOFTNESS))
        # When its current stops, a phosphene fades at the size of the current that would hold its activation.
        current = torch.where(driven, amplitude, tissue.holding_current(state).detach() + 1e-6)
        return self.brightness(activation) * self.gain * visible, current

    def _sigma(self, current: Tensor) -> Tensor:
        return (self.modelled_size * self.spread.rsqrt() + self.measured_size) * current.sqrt()

    def _render(self, brightness: Tensor, current: Tensor) -> Tensor:
        sigma = self._sigma(current)
        # An exported graph cannot look at values, so it goes by `expect`.
        if not (sigma.is_meta or torch.compiler.is_exporting()) and (sigma > self.planned_sigma).any():
            self._plan(torch.maximum(self.planned_sigma, 1.4 * sigma.detach().nan_to_num(0, 0).amax(0)))
        # This clips as `clamp` does, with a far cheaper backward pass.
        return torch.nn.functional.hardtanh(self.renderer(brightness, sigma), -1, 1)

    def _plan(self, sigma: Tensor) -> None:
        """Prepare the renderer for phosphenes up to these sizes."""
        sigma = 1.001 * sigma.detach()
        self.register_buffer("planned_sigma", sigma, persistent=False)
        largest = self.map.replace(sigma=sigma.numpy(force=True))
        self.renderer = Renderer(largest, self.field, self.shape, self.sampling, self.gain.dtype).to(self.gain.device)
