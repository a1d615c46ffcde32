"""Setting a rule's dials on training data, by how well a quickly fitted linear decoder then does."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data import images
from phosight.data.photos import PhotoSet
from phosight.data.sets import Batch, Splits
from phosight.networks.hed import Hed
from phosight.networks.model import Model, see
from phosight.networks.rules import Dials, RuleEncoder
from phosight.training.assembly import show_map
from phosight.training.config import Config

_IMAGES, _CLIPS, _HED_IMAGES = 48, 2, 48
_NEIGHBOURHOOD = 7


@torch.no_grad()
def tune_rule(model: Model, splits: Splits) -> None:
    """Turn one dial at a time, twice over."""
    rule = model.encoder
    assert isinstance(rule, RuleEncoder)
    examples = list(splits.training.batches(_IMAGES))
    if examples[0].fresh is not None:
        examples = [splits.training.take(range(min(_CLIPS, len(splits.training))), None)]
    errors: dict[tuple[float, ...], float] = {}

    def error(dials: Dials) -> float:
        if (key := tuple(dials.values())) not in errors:
            rule.dials = dials
            errors[key] = _linear_decoding_error(model, examples)
        return errors[key]

    best = rule.dials
    for name, values in [*rule.options.items()] * 2:
        best = min((best | {name: value} for value in values), key=error)
    rule.dials = best


def _linear_decoding_error(model: Model, examples: list[Batch]) -> float:
    """Regress each block of the target on the percept's light in the cells around it."""
    shape = model.encoder.shape
    cells = 32 if len(model.map) > 400 else 16 if len(model.map) > 100 else 8
    grid = max(shape[0] * cells // max(shape), 1), max(shape[1] * cells // max(shape), 1)
    available = functional.adaptive_avg_pool2d(show_map(model), grid)
    light = torch.cat([_light(model, batch, grid) for batch in examples]) / (available + 0.2 * available.mean() + 1e-9)
    targets = functional.adaptive_avg_pool2d(
        torch.cat([batch.targets for batch in examples]), (4 * grid[0], 4 * grid[1])
    )
    chosen = slice(None, None, max(len(light) // _IMAGES, 1))
    inputs = functional.unfold(light[chosen], _NEIGHBOURHOOD, padding=_NEIGHBOURHOOD // 2).transpose(1, 2).flatten(0, 1)
    blocks = functional.pixel_unshuffle(targets[chosen], 4).permute(0, 2, 3, 1).flatten(0, 2)
    inputs, blocks = inputs - inputs.mean(0), blocks - blocks.mean(0)
    weights = torch.linalg.solve(inputs.T @ inputs + 1e-2 * torch.eye(inputs.shape[1]), inputs.T @ blocks)
    return float(((inputs @ weights + targets.mean()).clamp(0, 1) - targets.mean() - blocks).square().mean())


def _light(model: Model, batch: Batch, grid: tuple[int, int]) -> Tensor:
    light, sent, seen = [], None, None
    for frame in batch.images.split(len(batch.images if batch.fresh is None else batch.fresh)):
        stimulation, _, sent, _ = model.encoder.code(frame, sent)
        percept, seen = see(model.simulator, stimulation, seen)
        light.append(functional.adaptive_avg_pool2d(percept, grid))
    return torch.cat(light)


def fit_hed(hed: Hed, config: Config, splits: Splits) -> Splits:
    """Fit HED to the training labels, and give the training photos with its edges as their input.

    VGG-16 costs a hundred times a training step, so it sees each photo once instead of at every crop.
    """
    if config.data == "letters" or config.video:
        raise PhosightError("HED is fitted to boundary labels, so it needs a labelled folder of photos")
    identity = files.digest(config.data, splits.fingerprint, config.shape, config.vgg)
    labelled = config.changed(task="boundary").source().splits().training
    hed.fit((batch.images, batch.targets) for batch in labelled.batches(_HED_IMAGES, 4))
    identity = files.digest(identity, [weight.sum().item() for weight in hed.sides.parameters()])

    @torch.no_grad()
    def edges(picture: np.ndarray) -> np.ndarray:
        # Work at the scale of the centre view.
        photo = images.as_batch([picture])
        scale = max(side / stored for side, stored in zip(config.shape, picture.shape, strict=True))
        small = functional.interpolate(photo, scale_factor=scale, mode="bilinear", antialias=True)
        return images.as_bytes(functional.interpolate(hed(small), picture.shape, mode="bilinear"))[0]

    parts = {name: getattr(splits, name) for name in ("training", "fitting", "tuning")}
    assert all(isinstance(part, PhotoSet) for part in parts.values())
    return replace(splits, **{name: part.preprocessed(edges, identity) for name, part in parts.items()})
