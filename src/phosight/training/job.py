"""One training from its first weights to its report: the restarts, the choice among them, and the results."""

import contextlib
import copy
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from phosight.common import files
from phosight.common.devices import pick_device
from phosight.common.errors import PhosightError
from phosight.common.processes import ProcessGroup
from phosight.common.progress import log
from phosight.common.tables import write_frame
from phosight.common.threads import spare_cores_only
from phosight.data.sets import Splits
from phosight.evaluation.report import write_report
from phosight.evaluation.scoring import score
from phosight.exams.standing import against_a_rule
from phosight.model.assembly import build_model, build_task, show_map
from phosight.model.model import Model
from phosight.model.setup import Setup
from phosight.runs.folder import HISTORY, METRICS, PER_IMAGE, Origin, Run
from phosight.runs.loading import load_weights
from phosight.tasks.base import Task
from phosight.training.loop import Progress, Trainer
from phosight.training.rule_tuning import tune_rule
from phosight.viewers.decoder import Decoder

Weights = dict[str, Tensor]


class _Restart(NamedTuple):
    progress: Progress
    weights: Weights


@dataclass
class Job:
    model: Model
    task: Task
    splits: Splits
    origin: Origin | None
    training: contextlib.ExitStack
    """Holds the encoder in its state for training."""

    @classmethod
    @contextlib.contextmanager
    def prepare(cls, setup: Setup, origin: Origin | None, *, announce: bool, resumed: bool) -> Iterator[Job]:
        """Everything that can fail before a folder is touched."""
        device = pick_device(setup.config.runtime.device)
        model, task, source = build_model(setup, setup.config.schedule.seed), build_task(setup), setup.source()
        for line in [*model.notices(), f"training on {device}"] if announce else ():
            log.info(line)
        if setup.parts.loss is None:
            task.prepare()
        with contextlib.ExitStack() as training:
            job = cls(model, task, source.splits(), origin, training)
            task.check(job.splits.training)
            job._initialise(model)
            if model.encoder.head is not None and not resumed:
                # A head may fetch weights for its lessons, which a checkpoint already holds.
                model.encoder.head.lessons(job.splits.training, task.targets)
            job.splits = training.enter_context(model.encoder.training_on(job.splits, source))
            tune_rule(model, task, job.splits.training)
            yield job

    def complete(self, run: Run, group: ProcessGroup) -> None:
        with spare_cores_only() as adapt_threads:
            restarts = self._train_restarts(run, group, adapt_threads)
            self.training.close()
            if group.leads:
                self._finish(run, restarts)

    @torch.no_grad()
    def _initialise(self, model: Model) -> None:
        """Check that the parts fit together, and scale our networks to the data or load the origin's weights."""
        batch = self.splits.training.draw(16, [0], 0)
        targets = self.task.targets(batch)
        if targets.shape != batch.images.shape:
            raise PhosightError(f"the task's targets must be {tuple(batch.images.shape)}, not {tuple(targets.shape)}")
        if (shape := model.decoder(model.encoder.patient.everything_on()).shape[1:]) != targets.shape[1:]:
            raise PhosightError(f"the decoder gives {tuple(shape)}, but targets are {tuple(targets.shape[1:])}")
        pictures = batch.images if model.encoder.head is None else self.task.picture(targets)
        model.encoder.calibrate(pictures, self.task.first_logit)
        if isinstance(model.decoder, Decoder):
            model.decoder.start_from(*self.task.first_guess(targets))
        if self.origin is not None:
            _start_from(model, self.origin.weights)

    def _train_restarts(self, run: Run, group: ProcessGroup, after_step: Callable[[], None]) -> list[_Restart]:
        """Processes share out several restarts, or work on one together."""
        schedule, finished = self.model.config.schedule, {}
        apart, first = schedule.restarts >= group.size, copy.deepcopy(self.model.state_dict())
        data = self.splits.fitting if schedule.selects else self.splits.training
        for restart in range(group.rank, schedule.restarts, group.size) if apart else range(schedule.restarts):
            self.model.cpu().load_state_dict(self._starting_weights(restart, first))
            trainer = Trainer(self.model, self.task, restart, ProcessGroup() if apart else group)
            label = run.path.name + f", restart {restart + 1} of {schedule.restarts}" * (schedule.restarts > 1)
            progress = trainer.fit(data, self.splits.tuning, run.checkpoint(restart), label, after_step)
            finished[restart] = _Restart(progress, copy.deepcopy(self.model.cpu().state_dict()))
        merged = {restart: result for part in reversed(group.gather(finished)) for restart, result in part.items()}
        return [merged[restart] for restart in range(schedule.restarts)]

    def _starting_weights(self, restart: int, first: Weights) -> Weights:
        """Later restarts draw our networks afresh. A user's modules and a tuned rule start as they were."""
        if restart == 0:
            return first
        self.model.load_state_dict(first)
        seed = int(files.digest(self.model.config.schedule.seed, restart)[:12], 16)
        fresh = build_model(self.model.setup, seed, self.model.simulator)
        self._initialise(fresh)
        redrawn = ("encoder.", "decoder.") if fresh.encoder.learns else "decoder."
        return {key: value if key.startswith(redrawn) else first[key] for key, value in fresh.state_dict().items()}

    def _finish(self, run: Run, restarts: list[_Restart]) -> None:
        """Keep the restart that did best on the tuning slice, and only then look at the validation data."""
        model, rows = self.model.to(pick_device(self.model.config.runtime.device)), []
        kept = min(range(len(restarts)), key=lambda restart: restarts[restart].progress.best_loss)
        for restart, (progress, weights) in enumerate(restarts if len(restarts) > 1 else []):
            model.load_state_dict(weights)
            scores = score(model, self.splits.validation, observe=False).metrics
            rows.append({"restart": restart, "kept": restart == kept, "steps": progress.history[-1]["step"]} | scores)
        model.load_state_dict(restarts[kept].weights)
        evaluation = score(model, self.splits.validation)
        evaluation.metrics |= {"restarts": rows} if rows else {}
        history = pd.DataFrame([row for restart in restarts for row in restart.progress.history])
        write_frame(run.path / HISTORY, history)
        write_frame(run.path / PER_IMAGE, evaluation.per_image)
        write_frame(
            run.path / "electrodes.csv", pd.DataFrame({"electrode": model.map.names, **evaluation.usage.by_electrode()})
        )
        files.write(run.path / METRICS, json.dumps(evaluation.metrics, indent=2))
        standing = against_a_rule(model, self.splits, self.task)
        log.info(standing)
        write_report(run.report, model, evaluation, history, standing)
        run.finish(model.cpu().state_dict())


def _start_from(model: Model, weights: Weights) -> None:
    """Take another run's decoder, and its encoder if both learn. A head is taken only if both have one."""
    fresh_head = {key: value for key, value in model.state_dict().items() if key.startswith("encoder.head.")}
    taken = {key: value for key, value in weights.items() if fresh_head or not key.startswith("encoder.head.")}
    both_learn = model.encoder.learns and any(key.startswith("encoder.network.") for key in weights)
    load_weights(model, fresh_head | taken, "--init", ["decoder", *["encoder"] * both_learn])
    show_map(model, rescale=True)
