"""The one evaluation path: a model, its hard stimulation, and data that it has not seen."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log, progress
from phosight.common.tables import write_frame
from phosight.data.letters import LetterSet
from phosight.data.sets import ImageSet
from phosight.evaluation.observer import observer_accuracy
from phosight.evaluation.statistics import block_size
from phosight.implant.usage import Usage
from phosight.model.assembly import build_task
from phosight.model.groups import OWN
from phosight.model.model import Model, State
from phosight.rendering.blur import Blur, correlation
from phosight.rendering.resizing import resize
from phosight.runs.loading import ModelSource, open_model, run_files
from phosight.tasks.base import Outcome, Scorer, Task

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
    scorer: Scorer
    block: int
    """How many neighbouring rows of `per_image` count as one observation."""


class _Shown(NamedTuple):
    """A few images and what became of them, on the CPU."""

    names: list[str]
    images: Tensor
    percepts: Tensor
    outcome: Outcome
    before: Tensor | None
    """In a clip, the percept just before them."""


def evaluate(
    run: ModelSource, *, per_image: files.PathLike | None = None, overwrite: bool = False, **changes: Any
) -> dict[str, Any]:
    """A run's mean scores on its validation data, or with another `data`, `map`, limits or map error."""
    if per_image is not None:
        files.protect_inputs([Path(per_image).expanduser()], [changes.get("map"), *run_files(run)])
    table = None if per_image is None else files.unused(per_image, overwrite)
    model = open_model(run, changes)
    if model.trained_on is None:
        log.info(f"{model.name} has no decoder of its own, so its reconstructions are what the fixed eye sees")
    evaluation = score(model)
    if table is not None:
        write_frame(table, evaluation.per_image)
    return evaluation.metrics


def held_out(model: Model) -> ImageSet:
    """The part of the model's data that it has not trained on."""
    for role, name in (("task", model.config.choices.task), ("data", model.config.dataset.data)):
        if name == OWN and role not in model.setup.parts.given():
            raise PhosightError(f"{model.name} was trained with your own {role}: to score it, pass {role}= too")
    return model.setup.source().for_scoring(model.trained_on)


@torch.no_grad()
def score(model: Model, data: ImageSet | None = None, *, observe: bool = True, thorough: bool = True) -> Evaluation:
    """Score every example, in memory that does not grow with their number.

    `observe` adds the observer's accuracy on letters, and `thorough` adds the scores that are slow to compute.
    """
    data = held_out(model) if data is None else data
    task, patient, is_video = build_task(model.setup), model.encoder.patient, model.config.dataset.video
    scorer, usage = task.Scorer(patient.sites, thorough), Usage(patient.budget, patient.sites.usable)
    blur = Blur(model.map.spacing, model.field, model.simulator.shape, model.encoder.shape)
    columns: dict[str, list[Any]] = defaultdict(list)
    length = data.length
    chosen, thumbnails, examples = np.linspace(0, len(data) * length - 1, _EXAMPLES + 2)[1:-1].round(), [], []
    for names, images, percepts, outcome, before in _show(model, task, data, len(data) * length):
        stimulation, reconstructions, targets = outcome
        scores = scorer.add(outcome) | {"active": (stimulation > 0).double().mean(1).numpy()}
        scores["readability"] = correlation(blur(percepts), targets).double().numpy()
        if is_video:
            scores["flicker"] = flicker(percepts, before)
        if patient.budget.has_current:
            scores["charge"] = stimulation.sum(1).numpy() * patient.budget.limits.charge(1)
        rows = torch.from_numpy(np.isin(usage.frames + np.arange(len(names)), chosen))
        examples.append([stack[rows] for stack in (images, targets, percepts, reconstructions)])
        columns["name"].extend(names)
        for name, values in scores.items():
            columns[name].extend(values)
        usage.add(stimulation.numpy(), names)
        thumbnails.append(resize(images, (8, 8)).flatten(1).numpy())
    per_image, pooled = pd.DataFrame(columns), scorer.pooled()
    metrics: dict[str, Any] = pooled | per_image.drop(columns="name").mean().to_dict() | pooled
    if observe and isinstance(data, LetterSet):
        metrics["observer_accuracy"] = observer_accuracy(model, data)
    metrics = {name: float(value) if np.isfinite(value) else None for name, value in metrics.items()}
    stacked = dict(zip(_PICTURES, map(torch.cat, zip(*examples, strict=True)), strict=True))
    block = length if is_video else block_size(np.concatenate(thumbnails))
    return Evaluation(metrics | {"images": len(per_image)}, per_image, stacked, usage, scorer, block)


def flicker(percepts: Tensor, before: Tensor | None) -> np.ndarray:
    """The light that changed since the last frame, as a share of both frames' light."""
    previous = torch.cat([percepts[:1] * np.nan if before is None else before, percepts[:-1]])
    return ((percepts - previous).abs().sum((1, 2, 3)) / ((percepts + previous).sum((1, 2, 3)) + 1e-9)).double().numpy()


def _show(model: Model, task: Task, data: ImageSet, total: int) -> Iterator[_Shown]:
    rng, has_error = np.random.default_rng(0), model.config.map_error.has_map_error
    streams = 1 if model.config.dataset.video else None
    with progress("scoring", total, show=total > 1000) as advance:
        for batch in data.batches(size=4 if has_error else _FRAMES_AT_ONCE):
            simulator = model.draw_true_map(rng) if has_error else model.simulator
            targets, state, before = task.targets(batch), State(), None
            for start in range(0, len(batch.images), _FRAMES_AT_ONCE):
                part = slice(start, start + _FRAMES_AT_ONCE)
                images = batch.images[part]
                sent, drive, percepts, state = model.perceive_batch(
                    images.to(model.device), streams, state, simulator=simulator
                )
                reconstructions = model.decoder(percepts).float().cpu()
                if not (drive.isfinite().all() and reconstructions.isfinite().all()):
                    raise PhosightError("the model gives NaN or infinity, so it cannot be scored")
                percepts = percepts.float().cpu()
                yield _Shown(
                    batch.names[part], images, percepts, Outcome(sent.cpu(), reconstructions, targets[part]), before
                )
                before = percepts[-1:]
                advance(len(images))
