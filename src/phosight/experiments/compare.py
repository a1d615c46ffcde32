"""A run against the rules: each gets its own decoder, with the same data, limits, steps and seeds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.settings import Settings
from phosight.common.tables import write_frame
from phosight.evaluation.pages import Section, write_page
from phosight.evaluation.report import HED_NOTE, SCORE_NOTES, brightened, roc_curves
from phosight.evaluation.scoring import Evaluation, score
from phosight.evaluation.statistics import confidence_margin, paired_p
from phosight.experiments.sweep import RESULTS, plain_scores, train_all
from phosight.networks.rules import RULES
from phosight.training import run_folder
from phosight.training.config import need
from phosight.training.hardware import Team
from phosight.training.run_folder import Run

MAIN_SCORE = {"intensity": "mse", "perceptual": "fsim", "boundary": "auc"}
_TIGHTER_CAPS = (0.25, 0.5, 0.75)
_SCREENING_SHARE = 0.1


class _Options(Settings):
    seeds: int = Field(default=3, ge=1, le=100)
    screen: bool = False


def compare(
    run: files.PathLike,
    *,
    seeds: int | None = None,
    rules: str | Sequence[str] | None = None,
    screen: bool | None = None,
    out: files.PathLike | None = None,
) -> dict[str, Any]:
    """Write `results.csv` and `report.html` into `RUN/compare`, and return the results. Finished runs are reused.

    With `screen`, every rule gets a short run, and only the one that does best on the tuning slice goes on.
    """
    options, subject = _Options.parse({"seeds": seeds, "screen": screen}), Run(run)
    config, folder = subject.config, Path(out) if out else subject.path / "compare"
    subject.weights()
    if subject.manifest.own_parts:
        raise PhosightError("compare cannot rebuild your own modules or losses: train each rule with phosight.train")
    names = [name.strip().lower() for name in (rules.split(",") if isinstance(rules, str) else rules or RULES[:-1])]
    if unknown := [name for name in names if name not in RULES]:
        raise PhosightError(f"{unknown[0]!r} is no rule; choose from {', '.join(RULES)}")
    names = [name for name in dict.fromkeys(names) if name != config.encoder]
    shared = {key: value for key, value in subject.manifest.config.items() if key != "map"}

    def trained(changes: dict[str, dict[str, Any]]) -> dict[str, Run]:
        return train_all({name: shared | change for name, change in changes.items()}, folder, subject.map)

    screening: dict[str, float] = {}
    if options.screen and len(names) > 1:
        briefly = {"steps": max(round(_SCREENING_SHARE * need(config.steps)), 1), "restarts": 1}
        for short in trained({f"screen-{name}": briefly | {"encoder": name} for name in names}).values():
            history = pd.read_csv(short.path / run_folder.HISTORY)
            screening[short.config.encoder] = float(history["tuning_loss"].iloc[-1])
        names = [min(screening, key=screening.__getitem__)]
    names, every_seed = [config.encoder, *names], range(config.seed, config.seed + options.seeds)
    pairs = [{"encoder": name, "seed": seed} for seed in every_seed for name in names]
    done = [subject, *trained({"{encoder}-seed{seed}".format(**pair): pair for pair in pairs[1:]}).values()]
    runs = {name: [each for each in done if each.config.encoder == name] for name in names}
    if any(each.manifest.data_fingerprint != subject.manifest.data_fingerprint for each in done):
        raise PhosightError(f"the files in {config.data} have changed since {subject.path} was trained")
    return _publish(runs, screening, folder)


def per_image_scores(runs: list[Run], name: str) -> np.ndarray:
    """One score of each validation image, averaged over runs."""
    return np.mean([pd.read_csv(run.path / run_folder.PER_IMAGE)[name].to_numpy(float) for run in runs], axis=0)


def _publish(runs: dict[str, list[Run]], screening: dict[str, float], folder: Path) -> dict[str, Any]:
    subject = next(iter(runs.values()))[0]
    config, main = subject.config, MAIN_SCORE[subject.config.task]
    data = config.source().for_scoring(subject.manifest.data_fingerprint)
    looks = {name: score(*group[0].open(), data, observe=False) for name, group in runs.items()}
    block, ours = looks[config.encoder].block, per_image_scores(runs[config.encoder], main)
    rows, curves = [], {}
    for name, group in runs.items():
        seeds, images = pd.DataFrame([plain_scores(each) for each in group], dtype=float), per_image_scores(group, main)
        p = np.nan if name == config.encoder else paired_p(ours, images, block, max(len(screening), len(runs) - 1))
        spread = {f"{main}_sd_over_seeds": seeds[main].std(), f"{main}_ci95": confidence_margin(images, block), "p": p}
        rows.append({"encoder": name, "seeds": len(group), main: seeds[main].mean()} | spread | seeds.mean().to_dict())
        used = looks[name].metrics["active"] * len(subject.map)
        caps = sorted({int(share * used) for share in _TIGHTER_CAPS} - {0})
        capped = [score(*group[0].open(max_active=cap), data, observe=False, thorough=main == "fsim") for cap in caps]
        curves[name] = [(each.metrics["active"], each.metrics[main]) for each in (*capped, looks[name])]
    table = pd.DataFrame(rows)
    unit = "images" if block == 1 else f"blocks of {block} consecutive frames"
    method = (
        f"Means over seeds on the validation data. ci95 is half the 95 % interval of the mean over {unit}, and p is "
        f"from a t-test against {config.encoder}, paired over {unit} and Bonferroni-corrected. {SCORE_NOTES} "
    )
    caps_note = "The right end of each line is the encoder as trained; the other points cap it without retraining."
    by_score = table.set_index("encoder").T.rename_axis("score").reset_index()
    sections = [
        Section("Scores", method + HED_NOTE * ("hed" in runs), by_score),
        Section("Percepts", "Each row is scaled so that its brightest pixel is white.", pictures=percept_rows(looks)),
        Section("Reconstructions", pictures={name: look.examples["reconstruction"] for name, look in looks.items()}),
        Section("Quality against active electrodes", caps_note, figure=_trade_off(curves, main)),
    ]
    if config.task == "boundary":
        sections.append(Section("ROC", figure=roc_curves({name: look.roc for name, look in looks.items()})))
    if screening:
        screened = pd.DataFrame({"rule": list(screening), "loss on the tuning slice": list(screening.values())})
        sections.append(Section("Screening", "Each rule had one run of a tenth of the steps.", screened))
    if Team.launched().leads:
        write_frame(folder / RESULTS, table)
        write_page(folder / "report.html", f"phosight comparison: {subject.path.resolve().name}", sections)
    encoders = json.loads(table.set_index("encoder").to_json(orient="index", double_precision=15))
    return {"score": main, "encoders": encoders, "screening": screening, "report": str(folder / "report.html")}


def percept_rows(looks: dict[str, Evaluation]) -> dict[str, Any]:
    inputs = next(iter(looks.values())).examples["input"]
    return {"input": inputs} | {name: brightened(look.examples["percept"]) for name, look in looks.items()}


def _trade_off(curves: dict[str, list[tuple[float, float]]], main: str) -> Figure:
    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        active, quality = np.array(points, dtype=float).T
        axes.plot(100 * active, quality, "o-", label=name)
    axes.set(xlabel="active electrodes (%)", ylabel=main.upper(), yscale="log" if main == "mse" else "linear")
    axes.legend()
    return figure
