"""The one evaluation path: a model, its hard stimulation, and data that it has not seen."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import progress
from phosight.common.tables import write_frame
from phosight.data.letters import LetterSet
from phosight.data.sets import Batch, ImageSet
from phosight.evaluation.metrics import Roc, image_scores
from phosight.evaluation.observer import observer_accuracy
from phosight.evaluation.statistics import block_size
from phosight.evaluation.usage import Usage
from phosight.networks.model import Model, Output, State
from phosight.simulation.blur import Blur, correlation
from phosight.simulation.simulator import with_map_error
from phosight.training.assembly import Parts
from phosight.training.config import Config
from phosight.training.run_folder import Run

_EXAMPLES = 6
_PICTURES = "input", "target", "percept", "reconstruction"
_FRAMES_AT_ONCE = 16


@dataclass
class Evaluation:
    metrics: dict[str, Any]
    per_image: pd.DataFrame
    examples: dict[str, Tensor]
    """Input, target, percept and reconstruction of a few evenly spread images."""
    usage: Usage
    roc: Roc
    block: int
    """How many neighbouring rows of `per_image` count as one observation."""


@torch.no_grad()
def score(model: Model, config: Config, data: ImageSet, *, observe: bool = True, thorough: bool = True) -> Evaluation:
    """Score every example, in memory that does not grow with their number.

    `observe` adds the observer's accuracy on letters, and `thorough` adds SSIM and FSIM.
    """
    columns: dict[str, list[Any]] = defaultdict(list)
    usage, roc, blur, thumbnails, examples = Usage(model, config), Roc(), None, [], []
    length = getattr(data, "length", 1)
    shown = np.linspace(0, len(data) * length - 1, _EXAMPLES + 2)[1:-1].round()
    for batch, output, before in _outputs(model, config, data, len(data) * length):
        blur = blur or Blur(model.map.spacing, model.field, output.percept.shape[2:], config.shape)
        scores = _scores(output, batch.targets, blur, roc if config.task == "boundary" else None, thorough)
        if config.video:
            scores["flicker"] = _flicker(output.percept, before)
        if config.cortical:
            scores["charge"] = output.stimulation.sum(1).numpy() * config.pulse_width / 1000
        rows = torch.from_numpy(np.isin(len(columns["name"]) + np.arange(len(batch.names)), shown))
        examples.append([stack[rows] for stack in (batch.images, batch.targets, output.percept, output.reconstruction)])
        for name, values in ({"name": batch.names} | scores).items():
            columns[name].extend(values)
        usage.add(output.stimulation)
        thumbnails.append(nn.functional.adaptive_avg_pool2d(batch.images, 8).flatten(1).numpy())
    per_image = pd.DataFrame(columns)
    metrics: dict[str, Any] = per_image.drop(columns="name").mean().to_dict()
    if config.task == "boundary":
        metrics = roc.scores() | {name: value for name, value in metrics.items() if name != "auc"}
    if observe and isinstance(data, LetterSet):
        metrics["observer_accuracy"] = observer_accuracy(model, data, config)
    metrics = {name: float(value) if np.isfinite(value) else None for name, value in metrics.items()}
    stacked = dict(zip(_PICTURES, map(torch.cat, zip(*examples, strict=True)), strict=True))
    block = length if config.video else block_size(np.concatenate(thumbnails))
    return Evaluation(metrics | {"images": len(per_image)}, per_image, stacked, usage, roc, block)


def evaluate(
    run: files.PathLike,
    *,
    per_image: files.PathLike | None = None,
    overwrite: bool = False,
    encoder: nn.Module | None = None,
    simulator: nn.Module | None = None,
    decoder: nn.Module | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """A run's mean scores on its validation data, or with another `data`, `map`, cap or map error."""
    table = None if per_image is None else files.unused(per_image, overwrite)
    evaluation = score_run(Run(run), Parts(encoder, simulator, decoder), **changes)
    if table is not None:
        write_frame(Path(table), evaluation.per_image)
    return evaluation.metrics


def score_run(run: Run, parts: Parts | None = None, *, observe: bool = True, **changes: Any) -> Evaluation:
    model, config = run.open(parts, **changes)
    return score(model, config, config.source().for_scoring(run.manifest.data_fingerprint), observe=observe)


def _outputs(model: Model, config: Config, data: ImageSet, total: int) -> Iterator[tuple[Batch, Output, Tensor | None]]:
    """A few images at a time, what the model makes of them, and in a clip the percept just before them."""
    rng = np.random.default_rng(0)
    with progress("scoring", total, show=total > 1000) as advance:
        for whole in data.batches(size=4 if config.has_map_error else _FRAMES_AT_ONCE):
            simulator, state, before = with_map_error(model.simulator, config, rng), State(), None
            for start in range(0, len(whole.images), _FRAMES_AT_ONCE):
                part = slice(start, start + _FRAMES_AT_ONCE)
                batch = Batch(whole.images[part], whole.targets[part], whole.names[part])
                output = model.run(
                    batch.images.to(model.device), 1 if config.video else None, state, simulator=simulator
                )
                stimulation, drive, percept, reconstruction = (tensor.float().cpu() for tensor in output[:4])
                yield batch, Output(stimulation, drive, percept, reconstruction, output.state), before
                state, before = output.state, percept[-1:]
                advance(len(percept))


def _scores(output: Output, targets: Tensor, blur: Blur, roc: Roc | None, thorough: bool) -> dict[str, Any]:
    if not (output.drive.isfinite().all() and output.reconstruction.isfinite().all()):
        raise PhosightError("the model gives NaN or infinity, so it cannot be scored")
    scores: dict[str, Any]
    if roc is None:
        scores = image_scores(output.reconstruction, targets, thorough)
    else:
        singles = [Roc().add(*pair) for pair in zip(output.reconstruction, targets, strict=True)]
        roc.counts += sum(single.counts for single in singles)
        scores = {"auc": [single.scores()["auc"] for single in singles]}
    scores["active"] = (output.stimulation > 0).double().mean(1).numpy()
    return scores | {"readability": correlation(blur(output.percept), targets).double().numpy()}


def _flicker(percepts: Tensor, before: Tensor | None) -> np.ndarray:
    """The light that changed since the last frame, as a share of both frames' light."""
    previous = torch.cat([percepts[:1] * np.nan if before is None else before, percepts[:-1]])
    return ((percepts - previous).abs().sum((1, 2, 3)) / ((percepts + previous).sum((1, 2, 3)) + 1e-9)).double().numpy()
