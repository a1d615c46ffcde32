"""The page that ends a training run."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from phosight.evaluation.glossary import ARROWS, LOWER, meaning, with_direction
from phosight.evaluation.pages import FIGURE_SIZE, Section, brightened, cell, write_page
from phosight.evaluation.scoring import Evaluation
from phosight.implant.map_error import MapError
from phosight.implant.map_options import MapOptions
from phosight.implant.map_view import plot_map
from phosight.implant.pulses import Pulse
from phosight.implant.usage import Usage
from phosight.model.groups import OWN
from phosight.model.model import Model
from phosight.model.setup import GIVEN_MAP


def write_report(path: Path, model: Model, evaluation: Evaluation, history: pd.DataFrame, standing: str) -> None:
    """`standing` says how the model did against a rule and chance."""
    config, usage = model.config, evaluation.usage
    slice_note = "is also trained on, since nothing is chosen by it"
    slice_note = "was kept out of the fitting" if config.schedule.selects else slice_note
    by_electrode = usage.by_electrode()
    sections = [
        Section(
            "What the patient would see",
            f"Percepts are scaled so that the brightest pixel shown is white. {model.encoder.note}",
            pictures=example_rows(evaluation),
        ),
        Section(
            "Scores",
            f"On validation data, with the stimulation that would be delivered. {ARROWS}",
            scores_table(evaluation),
        ),
        *score_plots({config.choices.encoder: evaluation}),
        Section("Training", f"The tuning slice is part of the training data and {slice_note}.", figure=curves(history)),
        Section("Stimulator limits", f"{usage.budget}.", limits_table(usage)),
        Section(
            "How often each electrode fires",
            " ".join(model.notices()),
            figure=plot_map(model.map, model.field, by_electrode["share_of_frames"], "share of frames"),
        ),
    ]
    if "charge_uc_per_s" in by_electrode:
        charge = plot_map(model.map, model.field, by_electrode["charge_uc_per_s"], "µC per second")
        sections.append(Section("Mean charge per electrode", figure=charge))
    if "restarts" in evaluation.metrics:
        note = "The restart with the lowest loss on the tuning slice was kept."
        sections.append(Section("Restarts", note, pd.DataFrame(evaluation.metrics["restarts"])))
    sections.append(Section("Settings", "Those that are not in use are left out.", settings_table(model)))
    write_page(path, f"phosight run: {path.parent.name}", sections, [what_was_trained(model), standing])


def what_was_trained(model: Model) -> str:
    config, name = model.config, model.config.choices.encoder
    subject = f"The {name} encoder" if model.encoder.learns else f"A decoder for the {name} encoder"
    viewer = f" against the {config.choices.viewer} viewer" * model.encoder.learns
    data = "your own data" if config.dataset.data == OWN else Path(config.dataset.data).name
    steps = f"{'up to ' * config.schedule.selects}{config.schedule.steps:,} steps"
    electrodes = f"{model.encoder.patient.sites.usable.sum():,} live electrodes in the field"
    return (
        f"{subject} was trained for {steps}{viewer}, on {'clips of ' * config.dataset.video}{data}, for the "
        f"{config.choices.task} task. The map is {map_name(model)}, with {electrodes} ({terms_of(model)})."
    )


def map_name(model: Model) -> str:
    """A page gets passed around, so a file is named without its folder."""
    source = model.config.patient.map
    return f"a map of {len(model.map)}" if source == GIVEN_MAP else Path(source).name


def terms_of(model: Model) -> str:
    """The simulator and the limits, in words."""
    return f"{model.config.choices.simulator} simulator; {model.encoder.patient.budget}"


def scores_table(evaluation: Evaluation) -> pd.DataFrame:
    scores = {name: value for name, value in evaluation.metrics.items() if name != "restarts"}
    rows = [(with_direction(name), cell(value), meaning(name)) for name, value in scores.items()]
    return pd.DataFrame(rows, columns=["score", "value", "meaning"])


def settings_table(model: Model) -> pd.DataFrame:
    # Ways to read a map, map error and the pulse are always set, and say nothing while they are not in use.
    groups = MapOptions(), MapError(), *[Pulse()] * (not model.encoder.patient.budget.has_current)
    idle = {key: value for group in groups for key, value in group.model_dump(mode="json").items()}
    settings = {key: value for key, value in model.config.applied_values().items() if value != idle.get(key)}
    settings |= {f"tuned {name}": model.encoder.dials[name] for name in model.encoder.options}
    for key in settings.keys() & {"data", "map", "init", "vgg", "backbone"}:
        # A page gets passed around, so it names files without their folders.
        settings[key] = Path(settings[key]).name
    return pd.DataFrame({"setting": list(settings), "value": pd.Series(list(settings.values()), dtype=object)})


def limits_table(usage: Usage) -> pd.DataFrame:
    """Each limit beside the most that any frame used."""
    rows = [
        (peak.limit, "no limit" if peak.allowed is None else f"{peak.allowed:.5g}", f"{peak.used:.5g}")
        for peak in usage.peaks.values()
    ]
    return pd.DataFrame(rows, columns=["limit", "allowed", "most used"])


def example_rows(evaluation: Evaluation) -> dict[str, Tensor]:
    rows = evaluation.examples | {"percept": brightened(evaluation.examples["percept"])}
    return {name: row for name, row in rows.items() if name != "target" or not row.equal(rows["input"])}


def curves(history: pd.DataFrame) -> list[Figure]:
    """Each stage has a loss of its own, and so a figure of its own."""
    # A run that an older release began has rows without a stage.
    stages = history.groupby(history.get("stage", pd.Series(index=history.index)).fillna("encoder"), sort=False)
    return [*(_losses(rows, str(stage)) for stage, rows in stages), _activity(history)]


def _losses(history: pd.DataFrame, stage: str) -> Figure:
    figure = Figure(FIGURE_SIZE, layout="constrained")
    axes = figure.subplots()
    for number, (_, rows) in enumerate(history.groupby("restart")):
        axes.plot(rows["step"], rows["training_loss"], ".:", color=f"C{number % 10}")
        axes.plot(rows["step"], rows["tuning_loss"], "o-", color=f"C{number % 10}", markersize=4)
    scale = "log" if (history["tuning_loss"] > 0).all() else "linear"
    axes.set(title=f"Training the {stage}", xlabel="step", ylabel=f"loss {LOWER}", yscale=scale)
    axes.legend(["training batches", "tuning slice"])
    return figure


def _activity(history: pd.DataFrame) -> Figure:
    figure = Figure(FIGURE_SIZE, layout="constrained")
    axes = figure.subplots()
    for restart, rows in history.groupby("restart"):
        axes.plot(rows["step"], 100 * rows["active"], ".-", label=f"restart {restart}")
    axes.set(
        title="Electrodes in use",
        xlabel="step",
        ylabel="active electrodes (%)",
        ylim=(0, 110 * history["active"].max() + 1),
    )
    if 1 < history["restart"].nunique() <= 10:
        axes.legend(fontsize=8)
    return figure


def score_plots(evaluations: dict[str, Evaluation]) -> list[Section]:
    """The task's own plot, such as an ROC, if it has one."""
    scorers = {name: each.scorer for name, each in evaluations.items() if each.scorer.plot_title}
    if not scorers:
        return []
    figure = Figure((5, 4.6), layout="constrained")
    axes = figure.subplots()
    for name, scorer in scorers.items():
        scorer.plot(axes, name)
    axes.legend(loc="lower right")
    return [Section(scorer.plot_title, figure=figure)]
