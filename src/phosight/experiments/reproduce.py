"""The four experiments of de Ruyter van Steveninck et al. (2022), as sets of ordinary runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.processes import ProcessGroup
from phosight.common.progress import log
from phosight.common.settings import given_only
from phosight.common.tables import write_frame
from phosight.evaluation.pages import Section, figure_png, write_page
from phosight.experiments import findings
from phosight.experiments.sweep import RESULTS, settle_all, train_all
from phosight.runs.folder import Run

Jobs = dict[str, dict[str, Any]]
KAPPAS = [1 / (1 + math.exp(5 - 10 * index / 12)) for index in range(13)]
# The authors' batch sizes, which followed the memory that each loss needed.
_BATCH_AT_DEPTH = {1: 41, 2: 37, 3: 31, 4: 28, 5: 25}
_RULE_BATCHES = {"canny": (45, 37, 28), "hed": (41, 31, 25)}
# Rough rates on 2 CPU cores, for the estimate alone.
_IMAGES_PER_SECOND = {"fast": 130, "paper": 2}
_SECONDS_TO_SCORE = 4


@dataclass(frozen=True)
class _Plan:
    """Makes the settings of one run, by the paper's method or by our recipe for a learned viewer."""

    networks: str
    shared: dict[str, Any]
    overrides: dict[str, Any]

    def paper(self, steps: int, restarts: int, a5: dict[str, Any] | None = None, **settings: Any) -> dict[str, Any]:
        if self.networks == "paper":
            schedule = {"networks": "paper", "restarts": 5} | (a5 or {})
        else:
            schedule = {"lr": 1e-3, "batch": 8, "steps": steps, "restarts": restarts, "check_every": steps // 4}
        return {"recipe": "paper"} | self.shared | schedule | settings | self.overrides

    def ours(self, steps: int, **settings: Any) -> dict[str, Any]:
        overrides = {key: value for key, value in self.overrides.items() if key != "restarts"}
        return self.shared | {"viewer": "learned", "steps": steps} | settings | overrides


def _letters(plan: _Plan) -> Jobs:
    return {"paper-method": plan.paper(1000, 5), "default-recipe": plan.ours(1000)}


def _sparsity(plan: _Plan) -> Jobs:
    a5 = {"lr": 2e-4, "batch": 45, "steps": 1760, "check_every": 20, "patience": 30}
    jobs = {f"kappa-{kappa:.5f}": plan.paper(300, 2, a5, sparsity=kappa) for kappa in KAPPAS}
    return jobs | {f"default-recipe-{kappa:.5f}": plan.ours(300, sparsity=kappa) for kappa in KAPPAS[:7:3]}


def _tasks(plan: _Plan) -> Jobs:
    jobs = {f"end-to-end-{task}": plan.paper(600, 1, task=task, sparsity=0.06) for task in ("intensity", "boundary")}
    for depth, batch in _BATCH_AT_DEPTH.items():
        name = "end-to-end-perceptual" if depth == 3 else f"depth-{depth}"
        jobs[name] = plan.paper(600, 1, {"batch": batch}, task="perceptual", depth=depth, sparsity=0.03)
    for rule, batches in _RULE_BATCHES.items():
        for task, batch in zip(findings.PAPER_TASKS, batches, strict=True):
            jobs[f"{rule}-{task}"] = plan.paper(600, 1, {"batch": batch}, task=task, encoder=rule)
    return jobs | {f"default-recipe-{task}": plan.ours(600, task=task) for task in findings.PAPER_TASKS}


def _maps(plan: _Plan) -> Jobs:
    jobs = {}
    for count in findings.MAP_SIZES:
        where: dict[str, Any] = {"task": "boundary", "map": f"quadrant:{count}"}
        jobs[f"paper-method-{count}"] = plan.paper(600, 1, sparsity=0.06, spatial=1, boundary_weight=0.7, **where)
        jobs[f"default-recipe-{count}"] = plan.ours(600, **where)
    return jobs


_EXPERIMENTS: dict[int, tuple[Callable[[_Plan], Jobs], Callable[[dict[str, Run]], list[Section]]]] = {
    1: (_letters, findings.letters),
    2: (_sparsity, findings.sparsity),
    3: (_tasks, findings.tasks),
    4: (_maps, findings.maps),
}


def reproduce(
    experiment: int,
    *,
    out: files.PathLike,
    data: files.PathLike | None = None,
    networks: str | None = None,
    **overrides: Any,
) -> pd.DataFrame:
    """Run an experiment into `out`, and return its table. Other keywords, such as `steps`, apply to every run."""
    if experiment not in _EXPERIMENTS:
        raise PhosightError(f"the experiment must be 1, 2, 3 or 4, not {experiment!r}")
    if networks not in (None, "fast", "paper"):
        raise PhosightError(f"networks must be 'fast' or 'paper', not {networks!r}")
    if experiment > 2 and data is None:
        raise PhosightError(f"experiment {experiment} needs --data: ADE20K, or any folder of photos with labels")
    make_jobs, interpret = _EXPERIMENTS[experiment]
    plan = _Plan(networks or "fast", {"data": data} if data else {}, given_only(overrides))
    jobs, folder = settle_all(make_jobs(plan), stated=plan.overrides), Path(out).expanduser()
    for setup in {setup.members.task.labelled: setup for setup in jobs.values()}.values():
        # Missing labels should show now, not after the runs that need none.
        setup.source().splits()
    seconds = sum(
        c.restarts * (c.steps * c.batch / _IMAGES_PER_SECOND[c.networks] + _SECONDS_TO_SCORE)
        for c in (setup.config for setup in jobs.values())
    )
    log.info(f"{len(jobs)} runs: about {math.ceil(seconds / 60):,} min on 2 CPU cores. Finished runs are not repeated.")
    sections = interpret(train_all(jobs, folder))
    table = sections[0].table
    assert table is not None
    if ProcessGroup.launched().leads:
        write_frame(folder / RESULTS, table)
        for section in sections[1:]:
            stem = section.heading.lower().replace(" ", "-")
            for number, figure in enumerate(section.figures):
                files.write(folder / f"{stem}{f'-{number + 1}' if number else ''}.png", figure_png(figure))
            if section.table is not None:
                write_frame(folder / f"{stem}.csv", section.table)
        write_page(
            folder / "report.html", f"Experiment {experiment} of the 2022 paper", [*sections, findings.DIFFERENCES]
        )
    return table
