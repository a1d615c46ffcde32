"""A run against the rules: each gets its own decoder, with the same data, limits, steps and seeds."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field
from torch import nn

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.processes import ProcessGroup
from phosight.common.progress import log
from phosight.common.settings import Settings, given_only
from phosight.common.tables import write_frame
from phosight.encoders import ENCODERS, usual_rules
from phosight.evaluation.scoring import held_out, score
from phosight.evaluation.statistics import confidence_margin, paired_p
from phosight.exams.candidates import beside
from phosight.exams.standing import nearest_test
from phosight.experiments.comparison_page import Comparison
from phosight.experiments.decision import Decision, by_judge, by_own_score
from phosight.experiments.sweep import RESULTS, plain_scores, train_all
from phosight.model.groups import OWN
from phosight.model.model import Model
from phosight.model.parts import Parts
from phosight.model.setup import Setup, settle
from phosight.runs.folder import HISTORY, PER_IMAGE, Run
from phosight.runs.loading import is_named, open_model
from phosight.training.stages import decoder_steps
from phosight.training.train import settle_training, train_into

_TIGHTER_CAPS = (0.25, 0.5, 0.75)
_SCREENING_SHARE = 0.1


class _Options(Settings):
    seeds: int = Field(default=3, ge=1, le=100)
    screen: bool = False
    device: str = "auto"
    vgg: str | None = None


def compare(
    run: files.PathLike,
    *,
    rules: str | Sequence[str] | None = None,
    out: files.PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write `results.csv` and `report.html` into `RUN/compare`, and return the results. Finished runs are reused.

    With `screen`, every rule gets a short run, and only the one that does best on the tuning slice goes on.
    Pass the parts of your own that the run was trained with. An encoder's name takes the settings of `train`.
    """
    parts, given = Parts.split(settings)
    options = _Options.split_off(given)
    subject = _subject(run, given | {"device": options.device}, parts, out)
    folder, config = Path(out).expanduser() if out else subject.path / "compare", subject.config
    names = [name for name in _rule_names(rules) if name != config.choices.encoder]
    if options.vgg and not any("vgg" in ENCODERS[name].Settings.model_fields for name in names):
        raise PhosightError("vgg would have no effect here: it is for --rules hed")
    if "simulator" in subject.manifest.own_parts:
        # With the constants that the run stored.
        parts = replace(parts, simulator=_open(subject, parts, "cpu").simulator)

    def trained(changes: dict[str, dict[str, Any]]) -> dict[str, Run]:
        jobs = {name: _rival(subject, parts, options, change) for name, change in changes.items()}
        return train_all(jobs, folder, subject.origin())

    rivals, screening = names, dict[str, float]()
    if options.screen and len(names) > 1:
        briefly = {"steps": max(round(_SCREENING_SHARE * decoder_steps(config)), 1), "restarts": 1}
        for short in trained({f"screen-{name}": briefly | {"encoder": name} for name in names}).values():
            screening[short.config.encoder] = float(pd.read_csv(short.path / HISTORY)["tuning_loss"].iloc[-1])
        names = [min(screening, key=screening.__getitem__)]
    names, every_seed = [config.encoder, *names], range(config.seed, config.seed + options.seeds)
    pairs = [{"encoder": name, "seed": seed} for seed in every_seed for name in names]
    done = [subject, *trained({"{encoder}-seed{seed}".format(**pair): pair for pair in pairs[1:]}).values()]
    runs = {name: [each for each in done if each.config.encoder == name] for name in names}
    if any(each.manifest.data_fingerprint != subject.manifest.data_fingerprint for each in done):
        raise PhosightError(f"the files in {config.data} have changed since {subject.path} was trained")
    models = {name: _open(group[0], parts, options.device) for name, group in runs.items()}
    decision, model = None, models[config.encoder]
    if rivals and (test := nearest_test(model, slow_judges=True)):
        # A judge needs no decoder, so a rule's seeds are all alike, and one that screening dropped takes part too.
        others = runs[config.encoder][1:] if model.encoder.learns else []
        judged = {config.encoder: [model, *(_open(each, parts, options.device) for each in others)]}
        ready = [name for name in rivals if name in models or not ENCODERS[name].needs_training]
        decision = by_judge(judged | {name: [models.get(name) or beside(model, name)] for name in ready}, test)
    return _publish(runs, models, screening, decision, folder)


def _subject(run: files.PathLike, given: dict[str, Any], parts: Parts, out: files.PathLike | None) -> Run:
    """The run to compare. An encoder that was given by name first gets a decoder."""
    if is_named(run):
        if out is None:
            raise PhosightError(f"{run} has no run folder to hold the comparison: pass --out")
        return train_into(
            Path(out).expanduser() / str(run), settle_training(given | {"encoder": run}, parts), resume=True
        )
    subject = Run(run)
    if key := min(given.keys() - {"device"}, default=None):
        raise PhosightError(f"{key} cannot be changed: every encoder in a comparison gets the run's own settings")
    for role, name in subject.manifest.own_parts.items():
        if role not in parts.given() and not (role == "simulator" and subject.config.choices.simulator != OWN):
            raise PhosightError(
                f"{subject.path} was trained with your own {role}: pass it to compare too, as {role}={name}"
            )
    if extra := min(parts.given().keys() - subject.manifest.own_parts.keys(), default=None):
        raise PhosightError(
            f"{subject.path} was trained without your own {extra}, so a comparison with it would be unfair"
        )
    for line in _open(subject, parts, "cpu").notices():
        log.info(line)
    return subject


def _rule_names(rules: str | Sequence[str] | None) -> list[str]:
    names = [name.strip().lower() for name in (rules.split(",") if isinstance(rules, str) else rules or usual_rules())]
    known = [name for name in ENCODERS if not ENCODERS[name].learns]
    if unknown := [name for name in names if name not in known]:
        raise PhosightError(f"{unknown[0]!r} is no rule; choose from {', '.join(known)}")
    return list(dict.fromkeys(names))


def _rival(subject: Run, parts: Parts, options: _Options, changes: dict[str, Any]) -> Setup:
    """The subject's settings and patient for another seed or encoder. Every decoder trains equally long."""
    inherited = subject.config.applied_values() | given_only({"device": options.device, "vgg": options.vgg})
    # The user's networks are trained in place, so each run gets a copy of them as they were passed.
    parts = replace(parts, encoder=copy.deepcopy(parts.encoder), decoder=copy.deepcopy(parts.decoder))
    if changes["encoder"] != subject.config.choices.encoder:
        parts = replace(parts, encoder=None, penalties=None)
        inherited |= {"steps": decoder_steps(subject.config), "dials": None}
    return settle({}, parts, inherited | changes, subject.map)


def _open(run: Run, parts: Parts, device: str) -> Model:
    roles = run.manifest.own_parts.keys() - {"loss", "penalties"}
    own = {
        role: copy.deepcopy(part) if isinstance(part, nn.Module) else part
        for role, part in parts.given().items()
        if role in roles
    }
    return open_model(run, own | {"device": device}, quiet=True)


def per_image_scores(runs: list[Run], name: str) -> np.ndarray:
    """One score of each validation image, averaged over runs."""
    return np.mean([pd.read_csv(run.path / PER_IMAGE)[name].to_numpy(float) for run in runs], axis=0)


def _publish(
    runs: dict[str, list[Run]],
    models: dict[str, Model],
    screening: dict[str, float],
    decision: Decision | None,
    folder: Path,
) -> dict[str, Any]:
    subject = next(iter(runs.values()))[0]
    config = subject.config
    task, data = models[config.encoder].setup.members.task, held_out(models[config.encoder])
    main = task.main_score
    evaluations = {name: score(model, data, observe=False) for name, model in models.items()}
    block, ours = evaluations[config.encoder].block, per_image_scores(runs[config.encoder], main)
    rows, curves = [], {}
    for name, group in runs.items():
        seeds, images = pd.DataFrame([plain_scores(each) for each in group], dtype=float), per_image_scores(group, main)
        p = np.nan if name == config.encoder else paired_p(ours, images, block, max(len(screening), len(runs) - 1))
        spread = {f"{main}_sd_over_seeds": seeds[main].std(), f"{main}_ci95": confidence_margin(images, block), "p": p}
        rows.append({"encoder": name, "seeds": len(group), main: seeds[main].mean()} | spread | seeds.mean().to_dict())
        used = evaluations[name].metrics["active"] * len(subject.map)
        caps = sorted({int(share * used) for share in _TIGHTER_CAPS} - {0})
        tighter = (open_model(models[name], {"max_active": cap}, quiet=True) for cap in caps)
        capped = [score(model, data, observe=False, thorough=main != "mse") for model in tighter]
        curves[name] = [(each.metrics["active"], each.metrics[main]) for each in (*capped, evaluations[name])]
    table = pd.DataFrame(rows)
    if decision is None:
        means = {row["encoder"]: float(row[main]) for row in rows}
        per_image = {name: per_image_scores(group, main) for name, group in runs.items()}
        decision = by_own_score(main, means, per_image, task.higher_is_better, block)
    report = folder / "report.html"
    if ProcessGroup.launched().leads:
        write_frame(folder / RESULTS, table)
        comparison = Comparison(decision, table, main, models, evaluations, curves, screening)
        comparison.write(report, subject.path.resolve().name)
    encoders = json.loads(table.set_index("encoder").to_json(orient="index", double_precision=15))
    return {
        "decision": decision.figures(),
        "score": main,
        "encoders": encoders,
        "screening": screening,
        "report": str(report),
    }
