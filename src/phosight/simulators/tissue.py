"""How cortex under one electrode answers current (van der Grinten et al., 2024). Currents are µA; time is seconds."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from phosight.common.gradients import with_gradient_of

_LEAK_BELOW_RHEOBASE = 0.2


class Response(NamedTuple):
    """Over one frame: the share of a quantity that is kept, and what it gains for each µA of effective current."""

    kept: Tensor
    gain: Tensor


@dataclass(frozen=True)
class Tissue:
    """The dynamics under one pulse train. The state is (B, 2, N): activation (µC), then the habituation trace (µA).

    The published model takes Euler steps, so what it shows depends on the frame rate. With `exact`, the same equations
    are solved in closed form, and a train has the same effect however it is cut into frames.
    """

    rheobase: Tensor
    activation_tau: Tensor
    trace_tau: Tensor
    trace_rate: Tensor
    duty: float | Tensor
    exact: bool

    def advance(
        self, amplitude: Tensor, state: Tensor | None, dt: float | Tensor, presence: Tensor | None = None
    ) -> Tensor:
        """The state after one frame of stimulation, or its mean if each electrode is on with chance `presence`."""
        excess = amplitude - self._ineffective(state)
        effective = excess.relu()
        if amplitude.requires_grad:
            effective = with_gradient_of(effective, torch.nn.functional.leaky_relu(excess, _LEAK_BELOW_RHEOBASE))
        if presence is not None:
            effective = effective * presence
        activation, trace = self._activation(dt), self._trace(dt)
        if state is None:
            return torch.stack([effective * activation.gain, effective * trace.gain], 1)
        after = [
            effective * each.gain + before * each.kept
            for each, before in zip((activation, trace), state.unbind(1), strict=True)
        ]
        return torch.stack(after, 1)

    def current_for(self, activation: Tensor, state: Tensor | None, dt: float) -> Tensor:
        """The amplitude beyond which one frame passes `activation`."""
        kept, gain = self._activation(dt)
        missing = activation if state is None else (activation - state[:, 0] * kept).relu()
        return self._ineffective(state) + missing / gain

    def seconds_to_peak(self) -> Tensor:
        """When, in a train from rest, habituation overtakes the rise of the activation."""
        wear, leak = self.trace_rate * self.duty, 1 / self.activation_tau
        return torch.log(leak / wear) / (leak - wear)

    def holding_current(self, state: Tensor) -> Tensor:
        """The amplitude that would keep the activation where it is."""
        return self._ineffective(state) + state[:, 0] / (self.duty * self.activation_tau)

    def _ineffective(self, state: Tensor | None) -> Tensor:
        return self.rheobase if state is None else self.rheobase + state[:, 1]

    def _activation(self, dt: float | Tensor) -> Response:
        if not self.exact:
            return _euler(dt, self.activation_tau, self.duty)
        # Within the frame, the growing trace wears the effective current down at this rate.
        wear, kept = self.trace_rate * self.duty, torch.exp(-dt / self.activation_tau)
        return Response(kept, self.duty * (torch.exp(-wear * dt) - kept) / (1 / self.activation_tau - wear))

    def _trace(self, dt: float | Tensor) -> Response:
        wear = self.trace_rate * self.duty
        if not self.exact:
            return _euler(dt, self.trace_tau, wear)
        return Response(torch.exp(-dt / self.trace_tau), 1 - torch.exp(-wear * dt))


def _euler(dt: float | Tensor, tau: Tensor, rate: float | Tensor) -> Response:
    """Euler steps no longer than tau, with an input that is held."""
    share = dt / tau
    steps = share.detach().ceil()
    kept = (1 - share / steps) ** steps
    # In float32, 1 - kept would lose most digits of a small share.
    return Response(kept, rate * tau * torch.where(steps > 1, 1 - kept, share))
