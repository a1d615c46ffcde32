"""What training minimises."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from phosight.networks.model import Model, Output
from phosight.networks.sampling import Sites
from phosight.networks.vgg import MODULES_AT_DEPTH, standardise, vgg_features
from phosight.simulation.blur import Blur, correlation
from phosight.simulation.cortical import Neighbours
from phosight.training.assembly import Parts
from phosight.training.config import Config, need

_PATCH = 32
_COARSE = 4
_PIXEL_SHARE = 0.25
_EASING_STEPS = 100


def weighted_cross_entropy(probabilities: Tensor, labels: Tensor, weight: float) -> Tensor:
    """The mean over all pixels, with `weight` on boundaries and the rest on the background."""
    likelihood = torch.where(labels > 0.5, probabilities, 1 - probabilities)
    return -(torch.where(labels > 0.5, weight, 1 - weight) * (likelihood + 1e-7).log()).mean()


class PerceptualLoss(nn.Module):
    """The mean squared difference of VGG-16 features. Training estimates it on one random patch of each image."""

    def __init__(self, depth: int, vgg: str | None, on_patches: bool) -> None:
        super().__init__()
        self.features, self.on_patches = vgg_features(MODULES_AT_DEPTH[depth], vgg), on_patches

    def forward(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        if self.on_patches and min(targets.shape[2:]) > _PATCH:
            rows, columns = map(_random_span, targets.shape[2:])
            reconstructions, targets = reconstructions[:, :, rows, columns], targets[:, :, rows, columns]
        difference = self.features(standardise(reconstructions)) - self.features(standardise(targets))
        return difference.float().square().mean()


def _random_span(side: int) -> slice:
    # A patch that hangs over the edge is moved in, so that borders are seen about as often as the rest.
    start = min(max(int(torch.randint(side, ())) - _PATCH // 2, 0), side - _PATCH)
    return slice(start, start + _PATCH)


class Objective(nn.Module):
    """The paper's `(1 - κ) task + κ activity`, and the penalties.

    The default recipe takes the logarithm of that sum: the minimum is the same, and gradients keep their size.
    """

    centres: Tensor

    def __init__(self, config: Config, model: Model, parts: Parts, percept_shape: tuple[int, int]) -> None:
        super().__init__()
        self.config, self.penalties = config, list(parts.penalties)
        self.logarithmic = config.recipe == "default" and parts.loss is None
        self.task = parts.loss or _task_loss(config)
        sites = Sites(model.map, model.field, config.shape)
        coarse = config.shape[0] // _COARSE, config.shape[1] // _COARSE
        self.blur = Blur(model.map.spacing, model.field, percept_shape, coarse)
        self.neighbours = Neighbours(model.map, 1, config.cortex_model) if config.costimulation else None
        self.full_scale = model.encoder.limiter.budget.full_scale
        # The paper reads the target at each centre; the default recipe looks for a boundary anywhere near it.
        self.reach = 1 if config.recipe == "paper" or config.task != "boundary" else _COARSE
        columns = -(-config.shape[1] // self.reach)
        self.register_buffer("centres", torch.tensor(sites.pixel_index(self.reach, columns)))

    def fidelity(self, output: Output, targets: Tensor, step: float) -> Tensor:
        kappa, task = need(self.config.sparsity), self.task(output.reconstruction, targets)
        if self.config.recipe == "paper" and self.config.networks == "fast":
            # Without batch norm, κ would switch a random code off for good before the decoder has learned to read it.
            kappa *= min(step / _EASING_STEPS, 1) ** 2
        if self.config.task == "perceptual" and self.logarithmic:
            # A patch says nothing of the rest of the picture, so pixels keep the whole of it in place.
            task = task ** (1 - _PIXEL_SHARE) * nn.functional.mse_loss(output.reconstruction, targets) ** _PIXEL_SHARE
        return (1 - kappa) * task + kappa * output.drive.mean()

    def forward(self, output: Output, targets: Tensor, step: float = math.inf) -> tuple[Tensor, Tensor]:
        """The total, and its first term as the paper defines it. Only an update gives its `step`."""
        config, fidelity = self.config, self.fidelity(output, targets, step)
        total = (fidelity + 1e-9).log() if self.logarithmic else fidelity
        if config.encoder != "learned":
            return total, fidelity
        if "encoder" in output.state:
            # Habituation outlasts the frames that gradients pass through, so its later cost is charged now.
            total = total + config.wear * (output.state["encoder"][:, 1] / self.full_scale).mean()
        if config.readability:
            blurred = self.blur(output.percept).float()
            likeness = correlation(blurred, nn.functional.adaptive_avg_pool2d(targets, blurred.shape[2:]))
            total = total + config.readability * (1 - likeness.mean())
        if config.spatial:
            wanted = nn.functional.max_pool2d(targets, self.reach, ceil_mode=True).flatten(1)[:, self.centres]
            drive = output.drive.clamp(0, 1)
            agreement = wanted * (drive + 1e-7).log() + (1 - wanted) * (1 - drive + 1e-7).log()
            total = total - config.spatial * agreement.mean()
        if self.neighbours is not None:
            share = output.stimulation / self.full_scale
            total = total + config.costimulation * (share * self.neighbours(share)).mean()
        return sum((penalty(output) for penalty in self.penalties), total), fidelity


def _task_loss(config: Config) -> Callable[[Tensor, Tensor], Tensor]:
    if config.task == "boundary":
        return partial(weighted_cross_entropy, weight=config.boundary_weight)
    if config.task == "perceptual":
        return PerceptualLoss(config.depth, config.vgg, on_patches="paper" not in (config.networks, config.decoder))
    return nn.functional.mse_loss
