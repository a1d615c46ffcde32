"""The main job: settings in, a finished run folder out."""

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.processes import ProcessGroup
from phosight.common.progress import log
from phosight.common.settings import read_toml
from phosight.implant.map_files import map_csv
from phosight.model.parts import Parts
from phosight.model.setup import Setup, settle
from phosight.runs import migrations
from phosight.runs.folder import Origin, Run, claim, is_vacant
from phosight.training.job import Job

_ARCHITECTURE = ("networks", "decoder", "width", "scales", "prior", "estimator", "slopes")
_MAY_CHANGE_ON_RESUME = {"device", "precision", "data", "map", "vgg", "init"}


def train(
    config: files.PathLike | None = None, *, out: files.PathLike | None = None, resume: bool = False, **settings: Any
) -> Run:
    """Train, score and report. `config` is a TOML file, and keywords override it.

    `encoder`, `simulator` and `decoder` take a name or your own `nn.Module`, `task` a name or a `Task`, `data` also a
    `Dataset`, and `map` also a `PhospheneMap`. `loss(reconstruction, target)` replaces the task's loss, and each of
    `penalties` is a function of the output that is added to it.
    """
    parts, given = Parts.split(settings)
    given = ({} if config is None else read_toml(config)) | given
    in_file, group = given.pop("out", None), ProcessGroup.launched()
    folder = Path(
        out or in_file or group.gather(_default_folder(given.get("data", "letters"), parts, resume))[0]
    ).expanduser()
    if resume and not is_vacant(folder):
        setup = _settle_again(Run(folder), given, parts)
    else:
        setup = settle_training(given, parts)
        if resume:
            log.info(f"{folder} holds nothing to resume, so training starts afresh")
    return train_into(folder, setup, resume=resume, group=group)


def settle_training(
    given: Mapping[str, Any], parts: Parts | None = None, inherited: Mapping[str, Any] | None = None
) -> Setup:
    """`settle`, for a new run. One that starts from another has that run's networks unless told otherwise."""
    inherited = dict(inherited or {})
    if init := given.get("init") or inherited.get("init"):
        source = Run(init).config.applied_values()
        inherited = {key: source[key] for key in _ARCHITECTURE if source.get(key) not in (None, "own")} | inherited
    return settle(given, parts, inherited)


def train_into(
    folder: Path, setup: Setup, *, resume: bool, group: ProcessGroup | None = None, origin: Origin | None = None
) -> Run:
    """Train into a folder. With `resume`, continue what it holds, if anything, or return it if it is finished."""
    group, config = group or ProcessGroup(), setup.config
    earlier = Run(folder) if resume and not is_vacant(folder) else None
    if earlier is None:
        _require_vacant(folder)
        origin = origin or (Run(config.schedule.init).as_origin() if config.schedule.init else None)
    else:
        _require_same(earlier, setup)
        if earlier.finished:
            return earlier
        origin, quantiser = earlier.origin(), migrations.old_quantiser(earlier.manifest.legacy, earlier.manifest.config)
        setup = replace(setup, parts=replace(setup.parts, quantiser=quantiser))
    with Job.prepare(setup, origin, announce=group.leads, resumed=earlier is not None) as job:
        if earlier is not None and earlier.manifest.data_fingerprint != job.splits.fingerprint:
            raise PhosightError(
                f"the files in {config.data} have changed since {folder} began, so it cannot be resumed"
            )
        group.wait()
        with claim(folder) if group.leads else contextlib.nullcontext():
            if group.leads and not (earlier and earlier.started):
                if earlier is None:
                    _require_vacant(folder)
                Run.start(folder, setup, job.splits, origin)
            group.wait()
            # Another process may have finished the run while this one was preparing.
            if not (run := Run(folder)).finished:
                job.complete(run, group)
            group.wait()
    return Run(folder)


def _settle_again(earlier: Run, given: Mapping[str, Any], parts: Parts) -> Setup:
    inherited = {key: value for key, value in earlier.config.applied_values().items() if key != "device"}
    _require_same_parts(earlier, parts)
    return settle(given, parts, inherited, earlier.map if earlier.started else None)


def _require_same_parts(earlier: Run, parts: Parts) -> None:
    if parts.names().keys() != earlier.manifest.own_parts.keys():
        raise PhosightError(
            f"resume {earlier.path} with the parts it began with: {earlier.manifest.own_parts or 'none'}"
        )


def _require_same(earlier: Run, setup: Setup) -> None:
    """A key that one side lacks counts too: a limit that has been taken away is another setting."""
    _require_same_parts(earlier, setup.parts)
    before, now = earlier.config.values(), setup.config.values()
    free = _MAY_CHANGE_ON_RESUME - ({"data", "init"} if earlier.finished else set())
    keys = (earlier.config.applied & setup.config.applied) - free
    differing = [key for key in {**before, **now} if key in keys and before.get(key) != now.get(key)]
    if earlier.started and map_csv(earlier.map) != map_csv(migrations.migrate_map(setup.map, earlier.manifest.legacy)):
        differing.append("map")
    if differing:
        key = differing[0]
        raise PhosightError(f"{earlier.path} began with another {key} ({before.get(key, 'none')}); use a new --out")


def _require_vacant(folder: Path) -> None:
    if not is_vacant(folder):
        raise PhosightError(
            f"{folder} already exists and is not empty: choose another --out, or continue with --resume"
        )


def _default_folder(data: object, parts: Parts, resume: bool) -> Path:
    """`runs/NAME`, or the first free `runs/NAME-2` and so on; to resume, the last one that is taken."""
    name, last = parts.names().get("data", Path(str(data)).resolve().stem) or "run", None
    for number in itertools.count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        if is_vacant(folder):
            break
        last = folder
    return last if resume and last else folder
