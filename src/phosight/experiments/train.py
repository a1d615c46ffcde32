"""The main job: settings in, a finished run folder out."""

import contextlib
import copy
import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.common.settings import read_toml
from phosight.common.tables import write_frame
from phosight.data.sets import Splits
from phosight.evaluation.report import write_report
from phosight.evaluation.scoring import score
from phosight.implant.layouts import open_map
from phosight.implant.map_files import map_csv
from phosight.implant.map_view import notices
from phosight.implant.phosphene_map import PhospheneMap
from phosight.networks.model import Model, Output
from phosight.networks.rules import RuleEncoder
from phosight.simulation.cortical import CorticalSimulator
from phosight.simulation.simulator import Simulator, with_map_error
from phosight.training import run_folder
from phosight.training.assembly import Parts, build_model, calibrate
from phosight.training.config import Config, need
from phosight.training.hardware import Team, pick_device
from phosight.training.loop import Course, Trainer
from phosight.training.losses import Objective
from phosight.training.rule_tuning import fit_hed, tune_rule
from phosight.training.run_folder import Run

_ARCHITECTURE = {
    "networks",
    "decoder",
    "width",
    "scales",
    "prior",
    "estimator",
    "slopes",
    "knows_map",
    "knows_thresholds",
}
_MAY_CHANGE_ON_RESUME = {"device", "precision", "data", "map", "vgg"}


def train(
    config: files.PathLike | None = None,
    *,
    out: files.PathLike | None = None,
    resume: bool = False,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    penalties: Sequence[Callable[[Output], Tensor]] = (),
    **settings: Any,
) -> Run:
    """Train, score and report. `config` is a TOML file, and keywords override it.

    `encoder`, `simulator` and `decoder` take a name or your own `nn.Module`, and `map` also a `PhospheneMap`.
    `loss(reconstruction, target)` replaces the task's loss; each `penalty(output)` is added to it.
    """
    values = ({} if config is None else read_toml(config)) | {k: v for k, v in settings.items() if v is not None}
    in_file = values.pop("out", None)
    roles = [role for role in ("encoder", "simulator", "decoder") if isinstance(values.get(role), nn.Module)]
    parts = Parts(**{role: values.pop(role) for role in roles}, loss=loss, penalties=tuple(penalties))
    if isinstance(own := parts.simulator, Simulator):
        kind = "cortical" if isinstance(own, CorticalSimulator) else "gaussian"
        values = {"map": own.map, "field": own.field, "simulator": kind} | values
    if loss is not None and not (resume and out and not run_folder.is_vacant(Path(out))):
        # Our penalties are weighted for our losses, so beside yours they are off until you set them.
        values = {"readability": 0, "sparsity": 0, "wear": 0} | values
    phosphenes = values.pop("map") if isinstance(values.get("map"), PhospheneMap) else None
    Config.parse(values)
    team = Team.launched()
    folder = Path(out or in_file or team.gather(_default_folder(values.get("data", "letters"), resume))[0])
    if resume and run_folder.is_vacant(folder.expanduser()):
        log.info(f"{folder} holds nothing to resume, so training starts afresh")
    return train_into(folder.expanduser(), values, phosphenes, parts, resume=resume, team=team)


def train_into(
    folder: Path,
    values: dict[str, Any],
    phosphenes: PhospheneMap | None = None,
    parts: Parts | None = None,
    *,
    resume: bool,
    team: Team | None = None,
) -> Run:
    """Train into a folder. With `resume`, continue what it holds, if anything, or return it if it is finished."""
    parts, team = parts or Parts(), team or Team()
    earlier = Run(folder) if resume and not run_folder.is_vacant(folder) else None
    if earlier is None:
        _require_vacant(folder)
    config, phosphenes = settle(values, phosphenes, earlier)
    if earlier is not None:
        if parts.names().keys() != earlier.manifest.own_parts.keys():
            raise PhosightError(f"resume {folder} with the parts it began with: {earlier.manifest.own_parts or 'none'}")
        if earlier.finished:
            return earlier
    for line in notices(phosphenes, need(config.field)) if team.leads else ():
        log.info(line)
    job = _Job.prepare(config, phosphenes, parts)
    if earlier is not None and earlier.manifest.data_fingerprint != job.splits.fingerprint:
        raise PhosightError(f"the files in {config.data} have changed since {folder} began, so it cannot be resumed")
    team.gather(None)
    with run_folder.claim(folder) if team.leads else contextlib.nullcontext():
        if team.leads and not (earlier and (folder / run_folder.MAP).exists()):
            if earlier is None:
                _require_vacant(folder)
            Run.start(folder, config, phosphenes, parts, job.splits.fingerprint)
        team.gather(None)
        run = Run(folder)
        if run.finished:
            # Another process got there while this one was preparing.
            return run
        restarts = job.train_restarts(run, team)
        if team.leads:
            job.finish(run, restarts)
        team.gather(None)
    return Run(folder)


def settle(
    values: dict[str, Any], given: PhospheneMap | None, earlier: Run | None = None
) -> tuple[Config, PhospheneMap]:
    """Resolved settings and the map. For an earlier run they are its own, and `values` must agree with them."""
    if earlier is None:
        if values.get("init"):
            values = Run(values["init"]).config.model_dump(include=_ARCHITECTURE) | values
        config = Config.parse(values if given is None else {"map": "given in Python"} | values)
        phosphenes = given or open_map(config.map_source, config)
        return config.resolved(phosphenes), phosphenes
    config = earlier.config.changed(**values)
    stored = earlier.map if earlier.finished or (earlier.path / run_folder.MAP).exists() else None
    phosphenes = given or (open_map(config.map_source, config) if "map" in values or stored is None else stored)
    config = config.resolved(phosphenes)
    differing = [key for key, value in config if value != getattr(earlier.config, key)]
    differing = [key for key in differing if key not in _MAY_CHANGE_ON_RESUME or (earlier.finished and key == "data")]
    if stored is not None and map_csv(stored) != map_csv(phosphenes):
        differing.append("map")
    if differing:
        key = differing[0]
        raise PhosightError(
            f"{earlier.path} began with another {key} ({getattr(earlier.config, key)}); use a new --out"
        )
    return config, phosphenes


@dataclass
class _Job:
    """Everything that can be checked before a folder is touched."""

    config: Config
    phosphenes: PhospheneMap
    parts: Parts
    splits: Splits
    model: Model
    objective: Objective

    @classmethod
    def prepare(cls, config: Config, phosphenes: PhospheneMap, parts: Parts) -> "_Job":
        pick_device(config.device)
        model = build_model(config, phosphenes, parts, config.seed)
        splits = config.source().splits()
        _initialise(model, config, splits)
        if isinstance(rule := model.encoder, RuleEncoder):
            if rule.hed is not None:
                splits, rule.inputs_are_edges = fit_hed(rule.hed, config, splits), True
            tune_rule(model, splits)
        with torch.no_grad():
            simulator = with_map_error(model.simulator, config, np.random.default_rng(0))
            percept_shape = simulator(torch.zeros(1, len(phosphenes))).shape[2:]
        return cls(config, phosphenes, parts, splits, model, Objective(config, model, parts, percept_shape))

    def train_restarts(self, run: Run, team: Team) -> list[tuple[Course, dict[str, Tensor]]]:
        """Each restart's course and weights. A team shares out several restarts, or works on one together."""
        config, splits, finished = self.config, self.splits, {}
        apart = config.restarts >= team.size
        start = copy.deepcopy(self.model.state_dict())
        for restart in range(team.rank, config.restarts, team.size) if apart else range(config.restarts):
            self.model.cpu().load_state_dict(self._starting_weights(restart, start))
            trainer = Trainer(self.model, self.objective, config, restart, Team() if apart else team)
            label = run.path.name + (f", restart {restart + 1} of {config.restarts}" if config.restarts > 1 else "")
            data = splits.fitting if config.selects else splits.training
            course = trainer.fit(data, splits.tuning, run.checkpoint(restart), label)
            finished[restart] = course, copy.deepcopy(self.model.cpu().state_dict())
        merged = {restart: result for part in reversed(team.gather(finished)) for restart, result in part.items()}
        return [merged[restart] for restart in range(config.restarts)]

    def finish(self, run: Run, restarts: list[tuple[Course, dict[str, Tensor]]]) -> None:
        """Keep the restart that did best on the tuning slice, and only then look at the validation data."""
        config, model, rows = self.config, self.model, []
        kept = min(range(len(restarts)), key=lambda restart: restarts[restart][0].best_loss)
        if isinstance(model.encoder, RuleEncoder):
            model.encoder.inputs_are_edges = False
        model.to(pick_device(config.device))
        for restart, (course, weights) in enumerate(restarts if len(restarts) > 1 else []):
            model.load_state_dict(weights)
            scores = score(model, config, self.splits.validation, observe=False).metrics
            rows.append({"restart": restart, "kept": restart == kept, "steps": course.step} | scores)
        model.load_state_dict(restarts[kept][1])
        evaluation = score(model, config, self.splits.validation)
        evaluation.metrics |= {"restarts": rows} if rows else {}
        history = pd.DataFrame([row for course, _ in restarts for row in course.history])
        write_frame(run.path / run_folder.HISTORY, history)
        write_frame(run.path / run_folder.PER_IMAGE, evaluation.per_image)
        write_frame(run.path / "electrodes.csv", evaluation.usage.electrodes())
        files.write(run.path / run_folder.METRICS, json.dumps(evaluation.metrics, indent=2))
        write_report(run.report, model, config, evaluation, history)
        run.finish(model.cpu())

    def _starting_weights(self, restart: int, first: dict[str, Tensor]) -> dict[str, Tensor]:
        """Later restarts draw our networks afresh. A user's modules and a tuned rule start as they were."""
        if restart == 0:
            return first
        self.model.load_state_dict(first)
        seed = int(files.digest(self.config.seed, restart)[:12], 16)
        fresh = build_model(self.config, self.phosphenes, replace(self.parts, simulator=self.model.simulator), seed)
        _initialise(fresh, self.config, self.splits)
        kept = "encoder." if isinstance(fresh.encoder, RuleEncoder) else "simulator."
        return {key: first[key] if key.startswith(kept) else value for key, value in fresh.state_dict().items()}


def _initialise(model: Model, config: Config, splits: Splits) -> None:
    calibrate(model, config, splits.training.draw(16, [0], 0))
    if config.init:
        source = Run(config.init)
        others = {"simulator"} | ({"encoder"} if source.config.encoder != config.encoder else set())
        run_folder.load_weights(model, source.weights(), config.init, except_for=others)


def _require_vacant(folder: Path) -> None:
    if not run_folder.is_vacant(folder):
        raise PhosightError(
            f"{folder} already exists and is not empty: choose another --out, or continue with --resume"
        )


def _default_folder(data: files.PathLike, resume: bool) -> Path:
    """`runs/NAME`, or the first free `runs/NAME-2` and so on; to resume, the last one that is taken."""
    name, last = Path(data).resolve().stem or "run", None
    for number in itertools.count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        if run_folder.is_vacant(folder):
            break
        last = folder
    return last if resume and last else folder
