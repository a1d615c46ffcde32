"""Many runs, one table. Finished runs are kept, so a sweep that is started again goes on where it stopped."""

import contextlib
import io
import itertools
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from phosight.common import bounds, files
from phosight.common.devices import pick_device
from phosight.common.errors import PhosightError
from phosight.common.processes import ProcessGroup
from phosight.common.progress import progress
from phosight.common.settings import given_only, normal_keys, read_toml
from phosight.common.tables import write_frame
from phosight.common.workers import side_by_side, worker_count
from phosight.evaluation.pages import Section, write_page
from phosight.model.assembly import build_simulator
from phosight.model.setup import Setup
from phosight.model.unapplied import refuse_unapplied
from phosight.runs.folder import Origin, Run, is_vacant
from phosight.training.train import settle_training, train_into

RESULTS = "results.csv"
_WORTHWHILE_STEPS = 500
"""Fewer steps than this, in all, take less time than starting other processes."""


def settle_all(jobs: dict[str, dict[str, Any]], stated: dict[str, Any]) -> dict[str, Setup]:
    """Each job takes those of its settings that apply to it. A `stated` one that applies to none is refused."""
    setups = {name: settle_training({}, inherited=values) for name, values in jobs.items()}
    refuse_unapplied(stated, [setup.config for setup in setups.values()])
    return setups


def train_all(jobs: dict[str, Setup], out: Path, origin: Origin | None = None) -> dict[str, Run]:
    """Train each job into the folder of its name, having checked all. `torchrun` ranks share them out."""
    for setup in jobs.values():
        setup.config.limits.budget(setup.map, build_simulator(setup).scale)
    group = ProcessGroup.launched()
    ours = {out / name: jobs[name] for name in list(jobs)[group.rank :: group.size]}
    if group.size == 1:
        _train_side_by_side(ours, origin)
    for folder, setup in ours.items():
        train_into(folder, setup, resume=True, origin=origin)
    group.wait()
    return {name: Run(out / name) for name in jobs}


def _train_side_by_side(jobs: dict[Path, Setup], origin: Origin | None) -> None:
    """Finish the waiting runs in other processes, where that is quicker."""
    waiting = {folder: setup for folder, setup in jobs.items() if is_vacant(folder) or not Run(folder).finished}
    setups = waiting.values()
    if worker_count(len(waiting)) < 2 or sum(setup.config.schedule.steps for setup in setups) < _WORTHWHILE_STEPS:
        return
    # A user's own objects stay in the user's process.
    if any(setup.parts.given() or pick_device(setup.config.runtime.device).type != "cpu" for setup in setups):
        return
    with progress("runs", len(waiting)) as advance:
        for _ in side_by_side([partial(_train_quietly, folder, setup, origin) for folder, setup in waiting.items()]):
            advance()


def _train_quietly(folder: Path, setup: Setup, origin: Origin | None) -> None:
    with contextlib.redirect_stderr(io.StringIO()):
        train_into(folder, setup, resume=True, origin=origin)


def plain_scores(run: Run) -> dict[str, Any]:
    return {key: value for key, value in run.metrics.items() if key not in ("restarts", "images")}


def sweep(config: files.PathLike, *, out: files.PathLike, device: str | None = None) -> pd.DataFrame:
    """Train every combination of the lists in the file's `[sweep]` table. Keys above it apply to all runs."""
    shared = read_toml(config) | given_only({"device": device})
    varied = shared.pop("sweep", None)
    if not isinstance(varied, dict) or not varied:
        raise PhosightError(f"{config} needs a [sweep] table of lists, such as seed = [0, 1, 2]")
    varied = normal_keys(varied)
    for key, options in varied.items():
        if not isinstance(options, list) or not options:
            raise PhosightError(f"[sweep] {key} must be a list of values")
    bounds.check(math.prod(map(len, varied.values())), bounds.SWEEP_RUNS, "runs in the sweep")
    points = [dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())]
    named = {_folder_name(point): point for point in points}
    folder = Path(out).expanduser()
    runs = train_all(settle_all({name: shared | point for name, point in named.items()}, shared | varied), folder)
    table = pd.DataFrame([named[name] | plain_scores(run) | {"run": name} for name, run in runs.items()])
    if ProcessGroup.launched().leads:
        write_frame(folder / RESULTS, table)
        write_page(
            folder / "report.html", f"phosight sweep: {folder.name}", [Section("Validation scores", table=table)]
        )
    return table


def _folder_name(point: dict[str, Any]) -> str:
    words = "_".join(f"{key}-{Path(str(value)).name}" for key, value in point.items())
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', words)[:80]}_{files.digest(point)[:6]}"
