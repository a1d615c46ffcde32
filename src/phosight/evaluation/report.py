"""The page that ends a training run."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from phosight.evaluation.pages import Section, write_page
from phosight.evaluation.scoring import Evaluation
from phosight.implant.map_view import plot_map
from phosight.implant.usage import Usage
from phosight.model.model import Model

SCORE_NOTES = (
    "active is the share of electrodes that are on. readability is the correlation of the blurred percept with the "
    "target, and needs no decoder; below 0, the code is inverted. ssim_paper takes the data range as 2, as the 2022 "
    "paper did. charge is nC per phase, summed over the electrodes of a frame."
)


def write_report(path: Path, model: Model, evaluation: Evaluation, history: pd.DataFrame) -> None:
    config, usage = model.config, evaluation.usage
    slice_note = "is also trained on, since nothing is chosen by it"
    slice_note = "was kept out of the fitting" if config.schedule.selects else slice_note
    by_electrode = usage.by_electrode()
    sections = [
        Section(
            "Scores",
            f"On validation data, with the stimulation that would be delivered. {SCORE_NOTES}",
            pd.DataFrame([{key: value for key, value in evaluation.metrics.items() if key != "restarts"}]),
        ),
        Section(
            "What the patient would see",
            f"Percepts are scaled so that the brightest pixel shown is white. {model.encoder.note}",
            pictures=example_rows(evaluation),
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
    write_page(path, f"phosight run: {path.parent.name}", [*sections, Section("Settings", table=settings_table(model))])


def settings_table(model: Model) -> pd.DataFrame:
    settings = model.config.applied_values()
    settings |= {f"tuned {name}": model.encoder.dials[name] for name in model.encoder.options}
    for key in settings.keys() & {"data", "map", "init", "vgg"}:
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


def brightened(percepts: Tensor) -> Tensor:
    return percepts / percepts.max().clamp(min=1e-6)


def example_rows(evaluation: Evaluation) -> dict[str, Tensor]:
    rows = evaluation.examples | {"percept": brightened(evaluation.examples["percept"])}
    return {name: row for name, row in rows.items() if name != "target" or not row.equal(rows["input"])}


def curves(history: pd.DataFrame) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    loss, active = figure.subplots(1, 2)
    for number, (restart, rows) in enumerate(history.groupby("restart")):
        colour, first = f"C{number % 10}", number == 0
        loss.plot(rows["step"], rows["training_loss"], ":", color=colour, label="training batches" if first else None)
        loss.plot(rows["step"], rows["tuning_loss"], ".-", color=colour, label="tuning slice" if first else None)
        active.plot(rows["step"], 100 * rows["active"], ".-", color=colour, label=f"restart {restart}")
    loss.set(xlabel="step", ylabel="loss", yscale="log" if (history["tuning_loss"] > 0).all() else "linear")
    active.set(xlabel="step", ylabel="active electrodes (%)", ylim=(0, None))
    loss.legend()
    if 1 < history["restart"].nunique() <= 10:
        active.legend(fontsize=8)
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
