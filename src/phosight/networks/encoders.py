"""Encoders: images (B, 1, H, W) in, and out the stimulation (B, N) that would be delivered."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.implant.field import Shape
from phosight.networks.diffusion import PATTERNS, Diffusion
from phosight.networks.limiter import Limiter
from phosight.simulation.tissue import Tissue, with_gradient_of


class Code(NamedTuple):
    stimulation: Tensor
    drive: Tensor
    """What was wanted before rounding and limits, as a share of the largest amplitude."""
    state: Tensor | None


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

    def choose(self, images: Tensor, state: Tensor | None, temperature: float) -> tuple[Tensor, Tensor]:
        """Levels from 0 to `top`, and the drive behind them."""
        raise NotImplementedError

    def code(self, images: Tensor, state: Tensor | None, dt: float | None = None, temperature: float = 0) -> Code:
        """One frame, without waiting for the device. A frame with anything non-finite gives no stimulation."""
        if self.tissue is not None and state is None:
            state = images.new_zeros(images.shape[0], 2, self.limiter.electrodes)
        levels, drive = self.choose(images, state, temperature)
        if temperature and self.top == 1:
            levels = levels * self.limiter.usable
        else:
            finite = (drive.detach().sum(1) + levels.detach().sum(1) + images.sum((1, 2, 3))).isfinite()[:, None]
            levels = torch.where(finite, levels, 0)
            allowed = self.limiter(levels.detach(), torch.where(finite, drive, 0))
            levels = with_gradient_of(allowed, levels * self.limiter.usable)
        stimulation = levels * self.step_size
        return Code(stimulation, drive, self.tissue.advance(stimulation, state, dt) if self.tissue else None)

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


class LearnedEncoder(Encoder):
    """A network's logits, rounded by error diffusion or, without it, by the paper's straight-through step."""

    def __init__(
        self, shape: Shape, limiter: Limiter, tissue: Tissue | None, network: nn.Module, diffusion: Diffusion | None
    ) -> None:
        super().__init__(shape, limiter, tissue)
        self.network, self.diffusion = network, diffusion
        if diffusion is not None:
            self.feedback = nn.Parameter(1.5 * torch.eye(PATTERNS)[0])

    def choose(self, images: Tensor, state: Tensor | None, temperature: float) -> tuple[Tensor, Tensor]:
        logits, local_feedback = self.network(images, state)
        if self.diffusion is None:
            return straight_through(logits.sigmoid() * self.top), logits.sigmoid()
        drive = self.limiter.fit_logits(logits).sigmoid()
        feedback = self.feedback[:, None] + (0 * drive[:, None] if local_feedback is None else local_feedback)
        levels = self.diffusion(drive * self.top, self.top, feedback, temperature)
        return levels if temperature else self.limiter.top_up(levels, drive), drive


class OwnEncoder(Encoder):
    """A user's module, which asks for stimulation in the simulator's units. Levels and limits still apply."""

    def __init__(self, shape: Shape, limiter: Limiter, network: nn.Module) -> None:
        super().__init__(shape, limiter, None)
        self.network = network

    def choose(self, images: Tensor, state: Tensor | None, temperature: float) -> tuple[Tensor, Tensor]:
        wanted = self.network(images).float().flatten(1) / self.step_size
        if wanted.shape[1] != self.limiter.electrodes:
            raise PhosightError(f"your encoder gives {wanted.shape[1]} values for {self.limiter.electrodes} electrodes")
        return with_gradient_of(wanted.clamp(0, self.top).round(), wanted), wanted / self.top


def straight_through(levels: Tensor) -> Tensor:
    return with_gradient_of(levels.round(), levels)
