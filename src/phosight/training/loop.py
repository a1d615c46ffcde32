"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common import devices
from phosight.common.errors import PhosightError
from phosight.common.processes import ProcessGroup
from phosight.common.progress import progress
from phosight.data.sets import Batch, ImageSet
from phosight.encoders.patient import Patient
from phosight.model.model import Model, Perceived, State
from phosight.runs import checkpoints, migrations
from phosight.tasks.base import Task
from phosight.training.objective import Loss, Objective
from phosight.training.optimiser import build_optimisers
from phosight.training.stages import Stage, Trains, plan_stages, rate
from phosight.training.variation import VARIANTS, Variant, variant

_ENCODER_CLIP, _DECODER_CLIP = 1.0, 5.0
_MONITORED, _SELECTED_ON = 32, 256
_CHECKPOINT_SECONDS = 30


@dataclass
class Progress:
    """How far one restart has come."""

    step: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    best_loss: float = math.inf
    checks_since_best: int = 0
    finished: bool = False


class Trainer:
    """Trains one restart. Each step's randomness follows from the seed and the step number alone."""

    def __init__(self, model: Model, task: Task, restart: int = 0, group: ProcessGroup | None = None) -> None:
        self.config, self.schedule = model.config, model.config.schedule
        self.restart, self.group = restart, group or ProcessGroup()
        self.device = devices.pick_device(self.config.runtime.device)
        self.model, self.task = model.to(self.device), task.to(self.device)
        self.objective, self.stages = Objective(model, task), plan_stages(self.config)
        self._use_channels_last()
        self.encoder_weights = [weight for weight in model.encoder.parameters() if weight.requires_grad]
        self.decoder_weights = [weight for weight in model.decoder.parameters() if weight.requires_grad]
        weights = self.encoder_weights + self.decoder_weights
        if not weights:
            raise PhosightError("there is nothing to train: neither encoder nor decoder has weights")
        self.optimisers = build_optimisers(
            weights, self.schedule.optimiser, self.schedule.lr, self.schedule.weight_decay
        )
        self.progress, self.seed = Progress(), [self.schedule.seed, restart, self.group.rank]
        self.stand_in = self._stand_in()
        self.variant = cache(partial(variant, self.stand_in, seed=self.schedule.seed))
        self.carried: State = {}
        self.best: dict[str, Tensor] = {}

    @property
    def stage(self) -> Stage:
        return next(stage for stage in self.stages if self.progress.step < stage.end)

    def fit(
        self, data: ImageSet, tuning: ImageSet, checkpoint: Path, label: str, after_step: Callable[[], None]
    ) -> Progress:
        """Train to the end, from `checkpoint` if it exists, and leave the chosen weights in the model."""
        if checkpoint.exists():
            self._restore(checkpoint)
        state, losses, saved_at = self.progress, [], time.monotonic()
        bar = progress(label, self.schedule.steps, state.step, show=self.group.leads and not state.finished)
        with devices.private_randomness(self.device), bar as advance:
            draw = cache(partial(self._drawing, data))
            while not state.finished:
                stage, begun_at = self.stage, state.step
                losses.append(self.step(draw(stage.trains)(state.step)))
                after_step()
                due = state.step % self.schedule.check_every == 0 or state.step == stage.end
                if due:
                    self._check(stage, torch.stack(losses).mean(), tuning)
                    losses.clear()
                advance(state.step - begun_at)
                # Processes have no common clock, so a group saves at checks alone.
                if due or (self.group.size == 1 and time.monotonic() - saved_at > _CHECKPOINT_SECONDS):
                    self._save(checkpoint)
                    saved_at = time.monotonic()
        self._keep_best()
        self.model.eval()
        return state

    def step(self, batch: Batch) -> Tensor:
        """One update."""
        stage, number = self.stage, self.progress.step
        rng = np.random.default_rng([*self.seed, number, 1])
        devices.seed_torch(int(rng.integers(2**62)), self.device)
        self._set_mode(stage.trains)
        with devices.autocast(self.device, self.config.runtime.precision):
            loss = self._training_loss(stage, batch.to(self.device), rng)
        for weight in self.encoder_weights + self.decoder_weights:
            weight.grad = None
        # A stage whose part has no weights, such as a user's fixed decoder, has nothing to update.
        if loss.total.requires_grad:
            loss.total.backward()
            self._update(stage, number)
        self.progress.step += 1
        return loss.fidelity.detach()

    def _drawing(self, data: ImageSet, trains: Trains) -> partial[Batch]:
        """A stage's batches, by step."""
        head = self.model.encoder.head
        if trains is Trains.HEAD and head is not None:
            return partial(head.lessons(data, self.task.targets).draw, int(head.recipe["batch"]), self.seed)
        return partial(data.draw, self.schedule.batch, self.seed)

    def _set_mode(self, trains: Trains) -> None:
        encoder, decoder = self.model.encoder, self.model.decoder
        if encoder.training != (trains is not Trains.DECODER) or not decoder.training:
            encoder.train(trains is not Trains.DECODER)
            decoder.train()

    def _training_loss(self, stage: Stage, batch: Batch, rng: np.random.Generator) -> Loss:
        encoder, number = self.model.encoder, self.progress.step
        if stage.trains is Trains.HEAD and encoder.head is not None:
            loss = encoder.head.loss(batch)
            return Loss(loss, loss)
        joint, targets = stage.trains is Trains.ENCODER, self.task.targets(batch)
        patient, simulator = self._patient(rng, varied=joint)
        # After its own stage a head is taken to be right, which spares running it.
        images = batch.images if encoder.head is None else self.task.picture(targets)
        temperature = encoder.last_temperature ** stage.done(number) if joint and encoder.last_temperature else 0
        with torch.set_grad_enabled(joint):
            options = {"patient": patient, "simulator": simulator, "temperature": temperature, "use_head": False}
            perceived = self._perceive(images, batch.fresh, self.carried, **options)
        self.carried = {} if batch.fresh is None else {name: part.detach() for name, part in perceived.state.items()}
        if joint:
            return self.objective.of_encoder(perceived, targets, patient, number)
        return self.objective.of_decoder(perceived, targets, patient)

    def _stand_in(self) -> Patient:
        """The patient of the encoder's steps, whose percepts are no finer than the viewer and the penalties need."""
        patient = self.model.encoder.patient
        if self.objective.viewer.sees_detail or self.model.setup.parts.penalties:
            return patient
        simulator = patient.simulator.coarser(patient.sites.shape)
        return (
            patient
            if simulator is patient.simulator
            else Patient(patient.sites, patient.budget, simulator).to(self.device)
        )

    def _patient(self, rng: np.random.Generator, varied: bool) -> Variant:
        patient = self.stand_in if varied else self.model.encoder.patient
        simulator = patient.simulator
        if varied and rng.random() < self.config.learning.variation:
            patient, simulator = self.variant(int(rng.integers(VARIANTS)))
        return Variant(patient, simulator.with_map_error(self.config.map_error, rng))

    def _perceive(self, images: Tensor, fresh: Tensor | None, state: State, **options: Any) -> Perceived:
        """`fresh` says, for clips, which streams start from rest."""
        if fresh is not None:
            state = {name: part * ~fresh.view(-1, *[1] * (part.ndim - 1)) for name, part in state.items()}
        return self.model.perceive_batch(images, None if fresh is None else len(fresh), state, **options)

    def _update(self, stage: Stage, number: int) -> None:
        self.group.average([w.grad for w in self.encoder_weights + self.decoder_weights if w.grad is not None])
        head = self.model.encoder.head
        lr = head.recipe["lr"] if stage.trains is Trains.HEAD and head is not None else self.schedule.lr
        if self.config.choices.recipe == "default":
            lr *= rate(self.config, stage, number)
            for weights, limit in ((self.encoder_weights, _ENCODER_CLIP), (self.decoder_weights, _DECODER_CLIP)):
                if learning := [weight for weight in weights if weight.grad is not None]:
                    nn.utils.clip_grad_norm_(learning, limit, foreach=self.device.type != "mps")
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = lr
            optimiser.step()

    def _check(self, stage: Stage, training_loss: Tensor, tuning: ImageSet) -> None:
        """Score the hard stimulation on the tuning slice, and decide whether the stage goes on."""
        state, patience = self.progress, self.schedule.patience
        scores = torch.cat([self._tuning_scores(stage, tuning), training_loss[None]])
        self.group.average([scores])
        total_loss, tuning_loss, active, mean_loss = scores.tolist()
        self._require_finite(total_loss + mean_loss)
        row = {"restart": self.restart, "step": state.step, "training_loss": mean_loss, "tuning_loss": tuning_loss}
        state.history.append(row | {"active": active, "stage": stage.trains.value})
        # Checkpoints and restarts are chosen by the encoder's stage, if there is one.
        if stage == next((each for each in self.stages if each.trains is Trains.ENCODER), self.stages[-1]):
            state.checks_since_best = (
                0 if patience is None or total_loss < state.best_loss else state.checks_since_best + 1
            )
            if not state.checks_since_best:
                state.best_loss = total_loss
                if patience is not None:
                    self.best = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
            if state.step == stage.end or state.checks_since_best > (patience or 0):
                self._keep_best()
                state.step = stage.end
        state.finished = state.step == self.schedule.steps

    @torch.no_grad()
    def _tuning_scores(self, stage: Stage, tuning: ImageSet) -> Tensor:
        """The total loss, its first term, and the share of electrodes on."""
        self.model.eval()
        devices.seed_torch(0, self.device)
        judge = self.objective.of_decoder if stage.trains is Trains.DECODER else self.objective.of_encoder
        sums, count, rng = torch.zeros(3, device=self.device), 0, np.random.default_rng(0)
        for batch in tuning.batches(_SELECTED_ON if self.schedule.selects else _MONITORED, 8):
            batch, (patient, simulator) = batch.to(self.device), self._patient(rng, varied=False)
            with devices.autocast(self.device, self.config.runtime.precision):
                perceived = self._perceive(batch.images, batch.fresh, {}, simulator=simulator)
                total, fidelity = judge(perceived, self.task.targets(batch), patient)
            sums += torch.stack([total, fidelity, (perceived.stimulation > 0).float().mean()]) * len(batch.images)
            count += len(batch.images)
        return sums / count

    def _keep_best(self) -> None:
        if self.best:
            self.model.load_state_dict(self.best)
            self.best = {}

    def _use_channels_last(self) -> None:
        """Our convolutions are faster so. A user's may rely on the usual layout, and MPS mishandles this one."""
        parts, on_cpu = self.model.setup.parts, self.device.type == "cpu"
        # On the paper's large feature maps, a CPU's float32 backward pass is slower with channels last.
        slower = (
            on_cpu
            and self.config.decoding.decoder == "paper"
            and not devices.uses_bf16(self.device, self.config.runtime.precision)
        )
        if slower or self.device.type == "mps":
            return
        ours = {"encoder": self.model.encoder, "decoder": self.model.decoder, "task": self.task}
        for module in (each for role, part in ours.items() if role not in parts.given() for each in part.modules()):
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)

    def _require_finite(self, loss: float = 0) -> None:
        if not math.isfinite(loss + sum(weight.detach().sum().item() for weight in self.model.parameters())):
            advice = "the last good checkpoint is kept; lower --lr and train into a new folder"
            raise PhosightError(f"training diverged by step {self.progress.step} (the loss is not finite): {advice}")

    def _save(self, path: Path) -> None:
        self._require_finite()
        carried = self.group.gather({name: part.cpu() for name, part in self.carried.items()})
        if self.group.leads:
            groups = {"model": self.model.state_dict(), "best": self.best}
            groups |= {f"optimiser{i}": checkpoints.optimiser_tensors(each) for i, each in enumerate(self.optimisers)}
            groups |= {f"carried{rank}": state for rank, state in enumerate(carried)}
            checkpoints.save_checkpoint(path, groups, asdict(self.progress))

    def _restore(self, path: Path) -> None:
        groups, notes = checkpoints.load_checkpoint(path)
        groups = migrations.migrate_checkpoint(groups, self.config.values(), self.model.state_dict())
        self.model.load_state_dict(groups["model"])
        for index, optimiser in enumerate(self.optimisers):
            checkpoints.restore_optimiser(optimiser, groups.get(f"optimiser{index}", {}))
        self.progress, self.best = Progress(**notes), groups.get("best", {})
        carried = groups.get(f"carried{self.group.rank}", {})
        self.carried = {name: part.to(self.device) for name, part in carried.items()}
