"""From settings and a map to a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.data.sets import Batch
from phosight.implant.limits import Budget
from phosight.implant.phosphene_map import PhospheneMap
from phosight.networks.diffusion import Diffusion
from phosight.networks.encoders import Encoder, OwnEncoder
from phosight.networks.fast import FastDecoder, FastEncoder
from phosight.networks.hed import Hed
from phosight.networks.learned import LearnedEncoder
from phosight.networks.limiter import Limiter
from phosight.networks.model import Decoder, Model, Output
from phosight.networks.paper import PaperDecoder, PaperEncoder
from phosight.networks.rules import RuleEncoder
from phosight.networks.sampling import Sites
from phosight.simulation.cortical import CorticalSimulator, Visibility
from phosight.simulation.simulator import GaussianSimulator, Simulator
from phosight.simulation.tissue import RHEOBASE
from phosight.training.config import Config, need
from phosight.training.hardware import private_randomness, seed_torch


@dataclass(frozen=True)
class Parts:
    """A user's own pieces, in place of ours."""

    encoder: nn.Module | None = None
    simulator: nn.Module | None = None
    decoder: nn.Module | None = None
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    penalties: Sequence[Callable[[Output], Tensor]] = ()

    def names(self) -> dict[str, str]:
        """What a run folder records of them: names, never code."""
        given = {role: part for role, part in vars(self).items() if part is not None and part != ()}
        return {role: getattr(part, "__name__", type(part).__name__) for role, part in given.items()}


def build_simulator(config: Config, phosphenes: PhospheneMap, max_amplitude: float | None = None) -> Simulator:
    if not config.cortical:
        return GaussianSimulator(phosphenes, need(config.resolution), config.field, config.sampling)
    options = config.model_dump(include={"thresholds", "fps", "pulse_width", "frequency", "crosstalk", "cortex_model"})
    options |= {"max_amplitude": max_amplitude, "seed": config.map_seed}
    return CorticalSimulator(phosphenes, need(config.resolution), config.field, config.sampling, **options)


def build_model(config: Config, phosphenes: PhospheneMap, parts: Parts | None = None, seed: int = 0) -> Model:
    """An untrained model for resolved settings."""
    parts, sites = parts or Parts(), Sites(phosphenes, need(config.field), config.shape)
    if not sites.usable.any():
        raise PhosightError("no live phosphene lies inside the field")
    budget = config.budget(len(phosphenes), in_microamps=config.cortical)
    simulator = parts.simulator or build_simulator(config, phosphenes, budget.full_scale)
    lowest_level = 1
    if isinstance(simulator, CorticalSimulator):
        _require_something_visible(simulator, budget, sites, config.video)
        # Current under the rheobase would pass charge and show nothing.
        lowest_level = 1 if config.crosstalk else int(RHEOBASE // budget.step) + 1
    with private_randomness():
        # The decoder comes first, so that every encoder starts against the same one.
        seed_torch(seed)
        decoder = parts.decoder or _decoder(config)
        encoder = _encoder(config, sites, Limiter(budget, sites.usable, lowest_level), simulator, parts.encoder)
    return Model(encoder, simulator, decoder, phosphenes, sites.field).eval()


@torch.no_grad()
def show_map(model: Model) -> Tensor:
    """The percept of every electrode at once, which the default decoder then keeps."""
    everything_on = model.encoder.limiter.usable[None] * model.encoder.limiter.budget.full_scale
    try:
        brightest = model.simulator(everything_on)
    except RuntimeError as error:
        raise PhosightError(f"the simulator does not take this map's {len(model.map)} electrodes: {error}") from error
    if brightest.ndim != 4 or brightest.shape[1] != 1:
        raise PhosightError(f"the simulator must give (batch, 1, height, width), not {tuple(brightest.shape)}")
    if isinstance(model.decoder, Decoder) and isinstance(model.decoder.network, FastDecoder):
        model.decoder.network.everything_on.copy_(model.decoder.resized(brightest))
    return brightest


@torch.no_grad()
def calibrate(model: Model, config: Config, batch: Batch) -> None:
    """Check that the parts fit together, and scale the default networks to the data and the percepts."""
    if (shape := model.decoder(show_map(model)).shape[1:]) != batch.targets.shape[1:]:
        raise PhosightError(f"the decoder gives {tuple(shape)}, but targets are {tuple(batch.targets.shape[1:])}")
    boundary = config.task == "boundary"
    for module in model.modules():
        if isinstance(module, FastEncoder):
            module.background.copy_(batch.images.median())
            if boundary and config.recipe == "default":
                module.output.bias[0] = -0.4
        elif isinstance(module, FastDecoder):
            two_toned = not boundary and bool(((batch.targets - 0.5).abs() > 0.45).float().mean() > 0.9)
            module.calibrate(torch.tensor(0.5) if boundary else batch.targets.mean(), two_toned)


def _decoder(config: Config) -> Decoder:
    if config.decoder == "paper":
        return Decoder(PaperDecoder(), config.shape)
    return Decoder(FastDecoder(config.shape, config.width, need(config.scales), config.knows_map), config.shape)


def _encoder(config: Config, sites: Sites, limiter: Limiter, simulator: nn.Module, own: nn.Module | None) -> Encoder:
    if own is not None:
        return OwnEncoder(sites.shape, limiter, own)
    cortical = simulator if isinstance(simulator, CorticalSimulator) else None
    tissue = cortical.tissue if cortical and config.memory else None
    if config.encoder != "learned":
        return RuleEncoder(config.encoder, sites, limiter, tissue, Hed(config.vgg) if config.encoder == "hed" else None)
    relaxed = config.estimator == "relaxed"
    visibility = Visibility(cortical) if cortical and relaxed and config.knows_thresholds else None
    network: nn.Module
    if config.networks == "paper":
        network = PaperEncoder(sites.shape, len(sites) if config.linear_head else None)
    else:
        thresholds = cortical.threshold.numpy(force=True) if cortical else np.zeros(len(sites))
        options = config.width * 3 // 4, need(config.scales), need(config.prior), need(config.slopes)
        network = FastEncoder(sites, thresholds, *options, graded=visibility is not None)
        if config.recipe == "paper":
            # The paper starts from a random code.
            network.output.reset_parameters()
    diffusion = Diffusion.interleaved(sites, config.diffusion_phases) if relaxed else None
    return LearnedEncoder(sites.shape, limiter, tissue, network, diffusion, visibility, config.knows_cap)


def _require_something_visible(simulator: CorticalSimulator, budget: Budget, sites: Sites, video: bool) -> None:
    held_for = 1.0 if video else None
    reached = simulator.tissue.advance(torch.tensor([[budget.full_scale]]), None, held_for)[0, 0, 0]
    if not (reached > simulator.threshold.cpu()[sites.usable]).any():
        strongest = f"the strongest allowed pulse, {budget.full_scale:.4g} µA,"
        cause = "is under the rheobase of 23.9 µA" if reached == 0 else "reaches no electrode's threshold"
        raise PhosightError(f"nothing can be seen under these limits: {strongest} {cause}")
