"""Setting a rule's dials on training data, by how well a quickly fitted linear decoder then does."""

import torch
from torch import Tensor
from torch.nn import functional

from phosight.data.sets import Batch, ImageSet
from phosight.model.model import Model
from phosight.tasks.base import Task

_IMAGES, _CLIPS = 48, 2
_NEIGHBOURHOOD = 7


@torch.no_grad()
def tune_rule(model: Model, task: Task, data: ImageSet) -> None:
    """Turn one dial at a time, twice over."""
    rule = model.encoder
    if not rule.options:
        return
    examples = list(data.batches(_IMAGES))
    if examples[0].fresh is not None:
        examples = [data.take(range(min(_CLIPS, len(data))), None)]
    errors: dict[tuple[float, ...], float] = {}

    def error(dials: dict[str, float]) -> float:
        if (key := tuple(dials.values())) not in errors:
            rule.dials = dials
            errors[key] = _linear_decoding_error(model, task, examples)
        return errors[key]

    best = rule.dials
    for name, values in [*rule.options.items()] * 2:
        best = min((best | {name: value} for value in values), key=error)
    rule.dials = best


def _linear_decoding_error(model: Model, task: Task, examples: list[Batch]) -> float:
    """Regress each block of the target on the percept's light in the cells around it."""
    shape = model.encoder.shape
    cells = 32 if len(model.map) > 400 else 16 if len(model.map) > 100 else 8
    grid = max(shape[0] * cells // max(shape), 1), max(shape[1] * cells // max(shape), 1)
    available = functional.adaptive_avg_pool2d(model.encoder.patient.everything_on(), grid)
    light = torch.cat([_light(model, batch, grid) for batch in examples]) / (available + 0.2 * available.mean() + 1e-9)
    targets = functional.adaptive_avg_pool2d(
        torch.cat([task.targets(batch) for batch in examples]), (4 * grid[0], 4 * grid[1])
    )
    chosen = slice(None, None, max(len(light) // _IMAGES, 1))
    inputs = functional.unfold(light[chosen], _NEIGHBOURHOOD, padding=_NEIGHBOURHOOD // 2).transpose(1, 2).flatten(0, 1)
    blocks = functional.pixel_unshuffle(targets[chosen], 4).permute(0, 2, 3, 1).flatten(0, 2)
    inputs, blocks = inputs - inputs.mean(0), blocks - blocks.mean(0)
    weights = torch.linalg.solve(inputs.T @ inputs + 1e-2 * torch.eye(inputs.shape[1]), inputs.T @ blocks)
    return float(((inputs @ weights + targets.mean()).clamp(0, 1) - targets.mean() - blocks).square().mean())


def _light(model: Model, batch: Batch, grid: tuple[int, int]) -> Tensor:
    streams = None if batch.fresh is None else len(batch.fresh)
    return functional.adaptive_avg_pool2d(model.perceive_batch(batch.images, streams, {}).percept, grid)
