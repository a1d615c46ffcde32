"""The learned encoder: from a network's logits to whole levels."""

from functools import partial

import torch
from torch import Tensor, nn

from phosight.implant.field import Shape
from phosight.networks.diffusion import PATTERNS, Diffusion
from phosight.networks.encoders import Choice, Encoder
from phosight.networks.limiter import Limiter
from phosight.networks.rounding import Switchboard, nearest_level, straight_through
from phosight.simulation.cortical import Visibility
from phosight.simulation.tissue import Tissue

_MARGIN_UA = 0.01
_NEVER = 30.0


class LearnedEncoder(Encoder):
    """Rounds by error diffusion or, without it, by the paper's straight-through step.

    With `visibility`, diffusion decides which electrodes are on, and each then gets a current that the patient sees.
    """

    def __init__(
        self,
        shape: Shape,
        limiter: Limiter,
        tissue: Tissue | None,
        network: nn.Module,
        diffusion: Diffusion | None,
        visibility: Visibility | None,
        knows_cap: bool,
    ) -> None:
        super().__init__(shape, limiter, tissue)
        self.network, self.diffusion, self.visibility, self.knows_cap = network, diffusion, visibility, knows_cap
        if diffusion is not None:
            self.feedback = nn.Parameter(1.5 * torch.eye(PATTERNS)[0])

    def choose(self, images: Tensor, state: Tensor | None, dt: float | None, temperature: float) -> Choice:
        logits, local_feedback, strength = self.network(images, state)
        if self.diffusion is None:
            return Choice(straight_through(logits.sigmoid() * self.top), logits.sigmoid())
        feedback = self.feedback[:, None] + (0 * logits[:, None] if local_feedback is None else local_feedback)
        if self.visibility is None and self.top > 1:
            decide = partial(nearest_level, top=self.top, temperature=temperature)
            return Choice(self.diffusion(logits.sigmoid() * self.top, decide, feedback), logits.sigmoid())
        levels, able = torch.ones_like(logits), self.limiter.usable[None] > 0
        if self.visibility is not None:
            least = ((self.visibility.least_current(state, dt).detach() + _MARGIN_UA) / self.step_size).ceil()
            able, least = able & (least <= self.top), least.clamp(max=self.top)
            levels = least + straight_through((logits if strength is None else strength).sigmoid() * (self.top - least))
            logits = logits - _NEVER * ~able
        chance = self.limiter.fit_logits(logits).sigmoid()
        ranks = self.diffusion.split(torch.where(able, self.limiter.tie_break, -1))
        switchboard = Switchboard(ranks, chance, self.limiter.most_on if self.knows_cap else None, temperature)
        on, drive = self.diffusion(chance, switchboard, feedback), chance * levels / self.top
        if temperature:
            return Choice(levels, drive, on)
        return Choice(levels * (on if self.knows_cap else self.limiter.top_up(on, chance)), drive)
