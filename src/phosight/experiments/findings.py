"""Each experiment's runs, set beside the published numbers. The first section holds the main table."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import linregress

from phosight.encoders.hed import Hed
from phosight.evaluation.pages import Section
from phosight.evaluation.report import curves, score_plots
from phosight.evaluation.scoring import Evaluation, score
from phosight.evaluation.statistics import paired_p
from phosight.experiments.compare import per_image_scores
from phosight.experiments.comparison_page import percept_rows
from phosight.experiments.sweep import plain_scores
from phosight.runs.folder import HISTORY, Run
from phosight.runs.loading import open_model
from phosight.tasks import TASKS

PAPER_TASKS = ("intensity", "perceptual", "boundary")
MAP_SIZES = (650, 488, 325)
_IMAGE_SCORES = ("mse", "ssim_paper", "fsim")
_BOUNDARY_SCORES = ("accuracy", "sensitivity", "specificity", "precision", "auc")
_PUBLISHED_LETTERS = {"mse": 0.018, "ssim_paper": 0.139, "psnr": 17.59, "active": 0.9565, "inverted": True}
_PUBLISHED_TABLE_3 = {
    "end-to-end": ((0.034, 0.554, 0.719), (0.063, 0.541, 0.761), (0.697, 0.722, 0.695, 0.165, 0.785)),
    "canny": ((0.055, 0.443, 0.672), (0.061, 0.454, 0.581), (0.598, 0.774, 0.583, 0.134, 0.746)),
    "hed": ((0.056, 0.454, 0.708), (0.059, 0.458, 0.588), (0.757, 0.571, 0.772, 0.173, 0.724)),
}
_SELECTION = (
    "We keep the restart that does best on a slice of the training data; the paper kept the best on validation."
)
DIFFERENCES = Section(
    "What differs from the paper",
    "The fonts are open-licensed ones, and the photos are those given with --data. On the fast networks, the paper's "
    "method runs for fewer steps, at a higher rate and with fewer restarts; each run's own report lists them. There κ "
    "also rises from 0 over the first 100 steps, and the perceptual loss is taken on patches. The published SSIM took "
    "the data range as 2 (our ssim_paper). The authors' decoder could not output anything darker than mid-grey on "
    "photos, so their intensity and perceptual figures are probably not comparable with ours.",
)


def _evaluations(runs: dict[str, Run]) -> dict[str, Evaluation]:
    return {name: score(open_model(run, {}, quiet=True), observe=False) for name, run in runs.items()}


def _examples(evaluations: dict[str, Evaluation]) -> Section:
    rebuilt = {f"{name}, decoded": each.examples["reconstruction"] for name, each in evaluations.items()}
    return Section("Examples", pictures=percept_rows(evaluations) | rebuilt)


def _claims(outcomes: dict[str, Any]) -> Section:
    table = pd.DataFrame(
        {"claim": list(outcomes), "outcome": ["held" if held else "failed" for held in outcomes.values()]}
    )
    return Section("Claims", table=table)


def _restarts(run: Run) -> pd.DataFrame:
    """A row for each restart, marking ours and the one that the paper's way of selecting would keep."""
    table = pd.DataFrame(run.metrics.get("restarts") or [{"restart": 0, "kept": True} | plain_scores(run)])
    kappa, main = run.config.sparsity, TASKS[run.config.task].main_score
    loss = (1 - kappa) * table["mse"] + kappa * table["active"] if main == "mse" else -table[main]
    return table.assign(best_on_validation=table.index == loss.idxmin(), inverted=table["readability"] < 0)


def _selected(run: Run) -> dict[str, Any]:
    """The kept restart's scores and, if there was a choice, the main score by the paper's selection."""
    table, main = _restarts(run), TASKS[run.config.task].main_score
    best = (
        {f"{main}_best_on_validation": table.loc[table["best_on_validation"], main].iloc[0]} if len(table) > 1 else {}
    )
    return plain_scores(run) | best


def letters(runs: dict[str, Run]) -> list[Section]:
    restarts = _restarts(runs["paper-method"])
    rows = {
        "published": _PUBLISHED_LETTERS,
        "paper's method": restarts[restarts["kept"]].iloc[0],
        "paper's method, best on validation": restarts[restarts["best_on_validation"]].iloc[0],
        "default recipe": _restarts(runs["default-recipe"]).iloc[0],
    }
    columns = ["result", "mse", "ssim", "ssim_paper", "psnr", "active", "inverted"]
    table = pd.DataFrame([{"result": name} | dict(row) for name, row in rows.items()])[columns]
    claims = {
        "Letters are reconstructed to an MSE of 0.018": table["mse"][2] <= 0.018,
        "Without a sparsity term, some restarts learn an inverted code": restarts["inverted"].any(),
        "The best restart has most electrodes on": table["active"][2] > 0.5,
    }
    history = curves(pd.read_csv(runs["paper-method"].path / HISTORY))
    every = Section("Restarts", "Published: 2 of 5 were inverted.", restarts)
    return [
        Section("Results", _SELECTION, table),
        _claims(claims),
        every,
        Section("Curves", figure=history),
        _examples(_evaluations(runs)),
    ]


def sparsity(runs: dict[str, Run]) -> list[Section]:
    table = pd.DataFrame(
        [{"recipe": r.config.recipe, "kappa": r.config.sparsity} | _selected(r) for r in runs.values()]
    )
    paper = {name: run for name, run in runs.items() if run.config.recipe == "paper"}
    every = pd.concat([_restarts(run).assign(kappa=run.config.sparsity) for run in paper.values()])
    figure, fits = Figure((10, 3.6), layout="constrained"), {}
    for axes, name in zip(figure.subplots(1, 2), ("active", "mse"), strict=True):
        fits[name] = fit = linregress(every["kappa"], every[name])
        ours = table[table["recipe"] == "default"]
        axes.plot(every["kappa"], every[name], "o", alpha=0.6, label="paper's method")
        axes.plot(ours["kappa"], ours[name], "s", label="default recipe")
        axes.plot([0, 1], fit.intercept + fit.slope * np.array([0, 1]), color="C0")
        axes.set(xlabel="κ", ylabel=name)
        axes.legend()
    rows = [(name, fit.slope, fit.intercept, fit.rvalue**2, fit.pvalue) for name, fit in fits.items()]
    claims = {
        "A higher κ leaves fewer electrodes on": fits["active"].slope < 0 and fits["active"].pvalue < 0.05,
        "A higher κ worsens the reconstruction": fits["mse"].slope > 0 and fits["mse"].pvalue < 0.05,
        "With the penalty, no kept code is inverted": not every.loc[every["kept"], "inverted"].any(),
    }
    regressions = pd.DataFrame(rows, columns=["score", "slope", "intercept", "r_squared", "p"])
    return [
        Section("Results", f"{_SELECTION} The paper prints no figures for this experiment.", table),
        _claims(claims),
        Section("Regressions", "Over every restart.", regressions, figure),
        _examples(_evaluations({name: paper[name] for name in list(paper)[:7:3]})),
    ]


def _tests(runs: dict[str, Run], pairs: list[tuple[str, str, str]], block: int) -> pd.DataFrame:
    rows = []
    for first, second, name in pairs:
        ours, theirs = (per_image_scores([runs[each]], name) for each in (first, second))
        rows.append((first, second, name, np.nanmean(ours - theirs), paired_p(ours, theirs, block, len(pairs))))
    return pd.DataFrame(rows, columns=["first", "second", "score", "difference", "p"])


def tasks(runs: dict[str, Run]) -> list[Section]:
    rows = []
    for index, task in enumerate(PAPER_TASKS):
        names = (_IMAGE_SCORES, _IMAGE_SCORES, _BOUNDARY_SCORES)[index]
        for method in (*_PUBLISHED_TABLE_3, "default-recipe"):
            if method in _PUBLISHED_TABLE_3:
                published = dict(zip(names, _PUBLISHED_TABLE_3[method][index], strict=True))
                rows.append({"task": task, "method": method, "source": "published"} | published)
            rows.append({"task": task, "method": method, "source": "ours"} | _selected(runs[f"{method}-{task}"]))
    evaluations = _evaluations(
        {name: run for name, run in runs.items() if name.startswith("end") or name.endswith("boundary")}
    )
    pairs = [
        ("end-to-end-intensity", "end-to-end-perceptual", "mse"),
        ("end-to-end-perceptual", "end-to-end-intensity", "fsim"),
    ]
    pairs += [
        (f"end-to-end-{task}", f"{rule}-{task}", TASKS[task].main_score)
        for task in PAPER_TASKS
        for rule in ("canny", "hed")
    ]
    tests = _tests(runs, pairs, evaluations["end-to-end-boundary"].block)
    better = (tests["p"] < 0.05) & (np.where(tests["score"] == "mse", -1, 1) * tests["difference"] > 0)
    claims = {f"{a} has a better {name} than {b}": held for (a, b, name), held in zip(pairs, better, strict=True)}
    deep = [run for name, run in runs.items() if name.startswith("depth") or name == "end-to-end-perceptual"]
    depths = pd.DataFrame([{"depth": run.config.depth} | plain_scores(run) for run in deep])
    table, first = pd.DataFrame(rows), ["task", "method", "source", *_IMAGE_SCORES, *_BOUNDARY_SCORES]
    table = table[[*first, *table.columns.drop(first)]]
    return [
        Section("Results", f"The published figures are on ADE20K. {Hed.note}", table),
        _claims(claims),
        Section("Tests", "Paired t-tests over images or blocks of frames, Bonferroni-corrected.", tests),
        Section("Depths", "The paper chose depth 3.", depths),
        *score_plots(evaluations),
        _examples(evaluations),
    ]


def maps(runs: dict[str, Run]) -> list[Section]:
    table = pd.DataFrame([{"recipe": r.config.recipe, "phosphenes": len(r.map)} | _selected(r) for r in runs.values()])
    evaluations = _evaluations(runs)
    methods = "paper-method", "default-recipe"
    pairs = [(f"{method}-{a}", f"{method}-{b}", "auc") for method in methods for a, b in combinations(MAP_SIZES, 2)]
    tests = _tests(runs, pairs, next(iter(evaluations.values())).block)
    auc = table.loc[table["recipe"] == "paper", "auc"]
    claims = {
        "AUC falls with fewer phosphenes": auc.is_monotonic_decreasing,
        "AUC differs significantly between all three counts": (tests["p"][:3] < 0.05).all(),
    }
    return [
        Section("Results", "The paper prints no AUC here, only that all are below its 0.785 on the grid.", table),
        _claims(claims),
        Section("Tests", "Paired t-tests over images or blocks of frames, Bonferroni-corrected.", tests),
        *score_plots(evaluations),
        _examples(evaluations),
    ]
