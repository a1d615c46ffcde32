"""The one training loop."""

import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.common.progress import progress
from phosight.data.sets import Batch, ImageSet
from phosight.networks.model import Model, Output, State
from phosight.simulation.simulator import with_map_error
from phosight.training import checkpoints, hardware
from phosight.training.config import Config, need
from phosight.training.losses import Objective
from phosight.training.optimiser import build_optimisers

_WARM_UP_STEPS, _DECAY_SHARE = 30, 0.7
_ENCODER_CLIP, _DECODER_CLIP = 1.0, 5.0
_MONITORED, _SELECTED_ON = 32, 256
_CHECKPOINT_SECONDS = 30


@dataclass
class Course:
    """How far one restart has come."""

    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_loss: float = math.inf
    checks_since_best: int = 0
    finished: bool = False


class Trainer:
    """Trains one restart. Each step's randomness follows from the seed and the step number alone."""

    def __init__(
        self, model: Model, objective: Objective, config: Config, restart: int = 0, team: hardware.Team | None = None
    ) -> None:
        self.config, self.restart, self.team = config, restart, team or hardware.Team()
        self.device = hardware.pick_device(config.device)
        self.model, self.objective = model.to(self.device), objective.to(self.device)
        # On the paper's large feature maps, a CPU's float32 backward pass is slower with channels last.
        plain = self.device.type == "cpu" and not hardware.uses_bf16(self.device, config.precision)
        for module in () if plain and config.decoder == "paper" else (*model.modules(), *objective.modules()):
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
        self.encoder_weights = [weight for weight in model.encoder.parameters() if weight.requires_grad]
        self.decoder_weights = [weight for weight in model.decoder.parameters() if weight.requires_grad]
        weights = self.encoder_weights + self.decoder_weights
        if not weights:
            raise PhosightError("there is nothing to train: neither encoder nor decoder has weights")
        self.optimisers = build_optimisers(weights, need(config.optimiser), need(config.lr), config.weight_decay)
        self.course, self.seed = Course(), [config.seed, restart, self.team.rank]
        self.carried: State = {}
        self.best: dict[str, Tensor] = {}

    def fit(self, data: ImageSet, tuning: ImageSet, checkpoint: Path, label: str) -> Course:
        """Train to the end, from `checkpoint` if it exists, and leave the chosen weights in the model."""
        if checkpoint.exists():
            self._restore(checkpoint)
        course, steps = self.course, need(self.config.steps)
        losses, saved_at = [], time.monotonic()
        shown = self.team.leads and not course.finished
        with hardware.private_randomness(self.device), progress(label, steps, course.step, show=shown) as advance:
            while not course.finished:
                losses.append(self.step(data.draw(need(self.config.batch), self.seed, course.step)))
                advance()
                due = course.step % need(self.config.check_every) == 0 or course.step == steps
                if due:
                    self._check(torch.stack(losses).mean(), tuning)
                    losses.clear()
                # A team has no common clock, so it saves at checks alone.
                if due or (self.team.size == 1 and time.monotonic() - saved_at > _CHECKPOINT_SECONDS):
                    self._save(checkpoint)
                    saved_at = time.monotonic()
        if self.best:
            self.model.load_state_dict(self.best)
        self.model.eval()
        return course

    def step(self, batch: Batch) -> Tensor:
        """One update. Nothing here waits for the device."""
        config, number = self.config, self.course.step
        rng = np.random.default_rng([*self.seed, number, 1])
        hardware.seed_torch(int(rng.integers(2**62)), self.device)
        done, joint_share = number / need(config.steps), 1 - need(config.decoder_phase)
        joint = done < joint_share and bool(self.encoder_weights)
        temperature = 0.0
        if joint and config.estimator == "relaxed" and hasattr(self.model.encoder, "feedback"):
            temperature = need(config.temperature) ** (done / joint_share)
        self.model.decoder.train()
        self.model.encoder.train(joint)
        output, total, fidelity = self._forward(batch, self.carried, rng, temperature, joint)
        self.carried = {} if batch.fresh is None else {name: part.detach() for name, part in output.state.items()}
        self.model.zero_grad()
        total.backward()
        self.team.average([w.grad for w in self.encoder_weights + self.decoder_weights if w.grad is not None])
        lr = need(config.lr)
        if config.recipe == "default":
            lr *= min(1, (number + 1) / _WARM_UP_STEPS, (1 - done) / _DECAY_SHARE + 0.01)
            for weights, limit in ((self.encoder_weights, _ENCODER_CLIP), (self.decoder_weights, _DECODER_CLIP)):
                if weights:
                    nn.utils.clip_grad_norm_(weights, limit, foreach=self.device.type != "mps")
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = lr
            optimiser.step()
        self.course.step += 1
        return fidelity.detach()

    def _forward(
        self, batch: Batch, state: State, rng: np.random.Generator, temperature: float = 0, joint: bool = False
    ) -> tuple[Output, Tensor, Tensor]:
        images, targets = (part.to(self.device, non_blocking=True) for part in (batch.images, batch.targets))
        streams, simulator = None, with_map_error(self.model.simulator, self.config, rng)
        if batch.fresh is not None:
            streams, going_on = len(batch.fresh), (~batch.fresh).to(self.device, non_blocking=True)
            state = {name: part * going_on.view(-1, *[1] * (part.ndim - 1)) for name, part in state.items()}
        with hardware.autocast(self.device, self.config.precision):
            output = self.model.run(
                images, streams, state, temperature=temperature, train_encoder=joint, simulator=simulator
            )
            total, fidelity = self.objective(output, targets, self.course.step if joint else math.inf)
        return output, total, fidelity

    @torch.no_grad()
    def _check(self, training_loss: Tensor, tuning: ImageSet) -> None:
        """Score the hard stimulation on the tuning slice, keep the best weights, and decide whether to stop."""
        config, course, rng = self.config, self.course, np.random.default_rng(0)
        self.model.eval()
        hardware.seed_torch(0, self.device)
        sums, count = torch.zeros(3, device=self.device), 0
        for batch in tuning.batches(_SELECTED_ON if config.selects else _MONITORED, 8):
            output, total, fidelity = self._forward(batch, {}, rng)
            sums += torch.stack([total, fidelity, (output.stimulation > 0).float().mean()]) * len(batch.images)
            count += len(batch.images)
        scores = torch.cat([sums / count, training_loss[None]])
        self.team.average([scores])
        total_loss, tuning_loss, active, mean_loss = scores.tolist()
        self._require_finite(total_loss + mean_loss)
        row = {"restart": self.restart, "step": course.step, "training_loss": mean_loss, "tuning_loss": tuning_loss}
        course.history.append(row | {"active": active})
        if config.patience is None or total_loss < course.best_loss:
            course.best_loss, course.checks_since_best = total_loss, 0
            if config.patience is not None:
                self.best = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        else:
            course.checks_since_best += 1
        course.finished = course.step == config.steps or course.checks_since_best > (config.patience or 0)

    def _require_finite(self, loss: float = 0) -> None:
        if not math.isfinite(loss + sum(weight.detach().sum().item() for weight in self.model.parameters())):
            advice = "the last good checkpoint is kept; lower --lr and train into a new folder"
            raise PhosightError(f"training diverged by step {self.course.step} (the loss is not finite): {advice}")

    def _save(self, path: Path) -> None:
        self._require_finite()
        carried = self.team.gather({name: part.cpu() for name, part in self.carried.items()})
        if self.team.leads:
            groups = {"model": self.model.state_dict(), "best": self.best}
            groups |= {f"optimiser{i}": checkpoints.optimiser_tensors(each) for i, each in enumerate(self.optimisers)}
            groups |= {f"carried{rank}": state for rank, state in enumerate(carried)}
            checkpoints.save_checkpoint(path, groups, asdict(self.course))

    def _restore(self, path: Path) -> None:
        groups, notes = checkpoints.load_checkpoint(path)
        self.model.load_state_dict(groups["model"])
        for index, optimiser in enumerate(self.optimisers):
            checkpoints.restore_optimiser(optimiser, groups.get(f"optimiser{index}", {}))
        self.course, self.best = Course(**notes), groups.get("best", {})
        self.carried = {name: part.to(self.device) for name, part in groups.get(f"carried{self.team.rank}", {}).items()}
