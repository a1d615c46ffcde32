"""How cortex under one electrode answers current (van der Grinten et al., 2024). Currents are µA; time is seconds."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

RHEOBASE = 23.9
SPREAD = 675.0
"""µA per mm² of activated cortex."""
ACTIVATION_TAU = -1 / math.log(1.2340980e-4)
TRACE_TAU = -1 / math.log(0.99949191)
TRACE_RATE = 13.95528162
BRIGHTNESS_SLOPE = 19.1526425
HALF_BRIGHT = 0.105763133
THRESHOLD_MEAN = 0.09141886
THRESHOLD_SD = 0.06715878
_LEAK_BELOW_RHEOBASE = 0.2


def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """Exactly `value` going forward, and `surrogate` going back."""
    return value.detach() + (surrogate - surrogate.detach()) if surrogate.requires_grad else value


@dataclass(frozen=True)
class Tissue:
    """The dynamics for one pulse train. The state is (B, 2, N): activation (µC), then the habituation trace (µA)."""

    pulse_width: float | Tensor = 170.0
    frequency: float | Tensor = 300.0
    fps: float = 35.0

    @property
    def duty(self) -> float | Tensor:
        return self.pulse_width * self.frequency * 1e-6

    def advance(
        self, amplitude: Tensor, state: Tensor | None, dt: float | None = None, presence: Tensor | None = None
    ) -> Tensor:
        """The state after one frame of stimulation, or its mean if each electrode is on with chance `presence`."""
        dt = 1 / self.fps if dt is None else dt
        excess = amplitude - RHEOBASE if state is None else amplitude - RHEOBASE - state[:, 1]
        effective = excess.relu()
        if excess.requires_grad:
            effective = with_gradient_of(effective, torch.nn.functional.leaky_relu(excess, _LEAK_BELOW_RHEOBASE))
        effective = effective * (self.duty if presence is None else self.duty * presence)
        (activation_kept, activation_gain), (trace_kept, trace_gain) = _euler(dt, ACTIVATION_TAU), _euler(dt, TRACE_TAU)
        activation, trace = effective * activation_gain, effective * (TRACE_RATE * trace_gain)
        if state is not None:
            activation, trace = activation + state[:, 0] * activation_kept, trace + state[:, 1] * trace_kept
        return torch.stack([activation, trace], 1)

    def current_for(self, activation: Tensor, state: Tensor | None, dt: float | None = None) -> Tensor:
        """The amplitude beyond which one frame passes `activation`."""
        kept, gain = _euler(1 / self.fps if dt is None else dt, ACTIVATION_TAU)
        if state is None:
            return RHEOBASE + activation / (gain * self.duty)
        return RHEOBASE + state[:, 1] + (activation - state[:, 0] * kept).relu() / (gain * self.duty)


def brightness(activation: Tensor) -> Tensor:
    """Saturating brightness, before the test of visibility."""
    return torch.sigmoid(BRIGHTNESS_SLOPE * (activation - HALF_BRIGHT))


def _euler(dt: float, tau: float) -> tuple[float, float]:
    """What is kept of the state, and gained of a constant input, over Euler steps no longer than tau."""
    steps = max(math.ceil(dt / tau), 1)
    kept = (1 - dt / steps / tau) ** steps
    return kept, tau * (1 - kept)
