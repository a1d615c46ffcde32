"""What training minimises."""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from phosight.common.devices import full_precision
from phosight.common.gradients import within
from phosight.encoders.patient import Patient
from phosight.model.model import Model, Perceived
from phosight.tasks.base import Task
from phosight.training import penalties
from phosight.viewers.learned import LearnedViewer

_EASING_STEPS = 100


class Loss(NamedTuple):
    total: Tensor
    fidelity: Tensor
    """Its first term, as the paper defines it."""


class _OwnLoss(Task):
    """A task whose losses a user has replaced."""

    def __init__(self, task: Task, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.task, self.function = task, loss

    def picture(self, targets: Tensor) -> Tensor:
        return self.task.picture(targets)

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        with full_precision(targets.device):
            return self.function(reconstructions.float(), targets)

    def picture_loss(self, seen: Tensor, pictures: Tensor) -> Tensor:
        # Light can pass 1, and a user's loss may rely on the range of a decoder's output.
        return self.loss(within(seen, 0, 1), pictures.clamp(0, 1))


class Objective:
    """The paper's `(1 - κ) task + κ activity`, and the penalties.

    The default recipe takes the logarithm of that sum: the minimum is the same, and gradients keep their size.
    """

    def __init__(self, model: Model, task: Task) -> None:
        self.config, self.parts, self.task = model.config, model.setup.parts, task
        self.logarithmic = self.config.choices.recipe == "default" and self.parts.loss is None
        judged = task if self.parts.loss is None else _OwnLoss(task, self.parts.loss)
        self.viewer = model.setup.members.viewer(self.config.viewing, judged, model.decoder)
        self.decoding = LearnedViewer(None, judged, model.decoder)

    def of_decoder(self, perceived: Perceived, targets: Tensor, patient: Patient) -> Loss:
        return self._loss(self.decoding.look(perceived.percept, targets, patient).loss)

    def of_encoder(self, perceived: Perceived, targets: Tensor, patient: Patient, step: float = math.inf) -> Loss:
        """Only an update gives its `step`."""
        impression, kappa = self.viewer.look(perceived.percept, targets, patient), self._sparsity(step)
        total, fidelity = self._loss((1 - kappa) * impression.loss + kappa * perceived.drive.mean())
        total = total + self._penalties(perceived, targets, patient)
        stimulation, drive, percept, state = perceived
        with full_precision(targets.device):
            output = penalties.Output(stimulation, drive, percept, impression.seen.float(), state)
            return Loss(sum((penalty(output) for penalty in self.parts.penalties or ()), total), fidelity)

    def _loss(self, fidelity: Tensor) -> Loss:
        return Loss((fidelity + 1e-9).log() if self.logarithmic else fidelity, fidelity)

    def _sparsity(self, step: float) -> float:
        choices, kappa = self.config.choices, self.config.learning.sparsity
        # Without batch norm, κ would switch a random code off for good before the decoder has learned to read it.
        eased = choices.recipe == "paper" and choices.networks == "fast"
        return kappa * min(step / _EASING_STEPS, 1) ** 2 if eased else kappa

    def _penalties(self, perceived: Perceived, targets: Tensor, patient: Patient) -> Tensor | float:
        weights, cortex_model = self.config.learning, self.config.patient.cortex_model
        total: Tensor | float = 0
        if weights.wear and "encoder" in perceived.state:
            total = total + weights.wear * penalties.wear(perceived.state["encoder"], patient)
        if weights.readability:
            total = total + weights.readability * penalties.readability(perceived.percept, targets, patient)
        if weights.spatial:
            total = total + weights.spatial * penalties.spatial(perceived.drive, targets, patient, self.task.reach)
        if weights.stray:
            total = total + weights.stray * penalties.stray(perceived.drive, self.task.picture(targets), patient)
        if weights.costimulation:
            total = total + weights.costimulation * penalties.costimulation(
                perceived.stimulation, patient, cortex_model
            )
        return total
