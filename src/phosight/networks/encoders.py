"""Encoders: images (B, 1, H, W) in, and out the stimulation (B, N) that would be delivered."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.implant.field import Shape
from phosight.networks.limiter import Limiter
from phosight.simulation.tissue import Tissue, with_gradient_of


class Choice(NamedTuple):
    """Levels from 0 to the top one, and the drive behind them.

    In a relaxed sample of which electrodes are on, each has its level with a `presence` between 0 and 1.
    """

    levels: Tensor
    drive: Tensor
    presence: Tensor | None = None


class Code(NamedTuple):
    stimulation: Tensor
    drive: Tensor
    """What was wanted before rounding and limits, as a share of the largest amplitude."""
    state: Tensor | None
    presence: Tensor | None


class Encoder(nn.Module):
    """The stages that all encoders share: a wish, whole levels, the limits, and a memory of what was sent.

    With `tissue`, the encoder follows the activation and habituation that its own stimulation has caused.
    """

    def __init__(self, shape: Shape, limiter: Limiter, tissue: Tissue | None) -> None:
        super().__init__()
        self.shape, self.limiter, self.tissue, self.top = shape, limiter, tissue, limiter.budget.top_level
        # Round down to float32, so that the top level never passes its limit.
        step = np.float32(limiter.budget.step)
        while float(step * np.float32(self.top)) > limiter.budget.full_scale:
            step = np.nextafter(step, np.float32(0))
        self.step_size = float(step)

    def choose(self, images: Tensor, state: Tensor | None, dt: float | None, temperature: float) -> Choice:
        raise NotImplementedError

    def code(self, images: Tensor, state: Tensor | None, dt: float | None = None, temperature: float = 0) -> Code:
        """One frame, without waiting for the device. A frame with anything non-finite gives no stimulation."""
        if self.tissue is not None and state is None:
            state = images.new_zeros(images.shape[0], 2, self.limiter.electrodes)
        levels, drive, presence = self.choose(images, state, dt, temperature)
        if presence is None:
            finite = (drive.detach().sum(1) + levels.detach().sum(1) + images.sum((1, 2, 3))).isfinite()[:, None]
            levels = torch.where(finite, levels, 0)
            allowed = self.limiter(levels.detach(), torch.where(finite, drive, 0))
            levels = with_gradient_of(allowed, levels * self.limiter.usable)
        stimulation = levels * self.step_size
        after = self.tissue.advance(stimulation, state, dt, presence) if self.tissue else None
        return Code(stimulation, drive, after, presence)

    def step(
        self, images: Tensor, state: Tensor | None = None, dt: float | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """One frame lasting `dt` seconds, and the state to pass with the next. None is rest."""
        if images.shape[1:] != (1, *self.shape) or not images.is_floating_point():
            wanted = f"floats of shape (batch, 1, {self.shape[0]}, {self.shape[1]})"
            raise PhosightError(f"images must be {wanted}; got {images.dtype} {tuple(images.shape)}")
        if not images.sum().isfinite() or (state is not None and not state.sum().isfinite()):
            raise PhosightError("the input holds NaN or infinity, so no stimulation was made")
        code = self.code(images.float(), state, dt)
        weights = [weight.detach().sum() for weight in self.parameters()]
        if not torch.stack([code.drive.detach().sum(), *weights]).isfinite().all():
            raise PhosightError("the encoder's weights or output hold NaN or infinity, so no stimulation was made")
        return code.stimulation, code.state

    def forward(self, images: Tensor) -> Tensor:
        return self.step(images)[0]


class OwnEncoder(Encoder):
    """A user's module, which asks for stimulation in the simulator's units. Levels and limits still apply."""

    def __init__(self, shape: Shape, limiter: Limiter, network: nn.Module) -> None:
        super().__init__(shape, limiter, None)
        self.network = network

    def choose(self, images: Tensor, state: Tensor | None, dt: float | None, temperature: float) -> Choice:
        wanted = self.network(images).float().flatten(1) / self.step_size
        if wanted.shape[1] != self.limiter.electrodes:
            raise PhosightError(f"your encoder gives {wanted.shape[1]} values for {self.limiter.electrodes} electrodes")
        return Choice(with_gradient_of(wanted.clamp(0, self.top).round(), wanted), wanted / self.top)
