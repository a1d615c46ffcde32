"""The page that ends a training run."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from phosight.evaluation.metrics import Roc
from phosight.evaluation.pages import Section, write_page
from phosight.evaluation.scoring import Evaluation
from phosight.implant.limits import SOURCES
from phosight.implant.map_view import notices, plot_map
from phosight.networks.model import Model
from phosight.networks.rules import RuleEncoder
from phosight.training.config import Config

SCORE_NOTES = (
    "active is the share of electrodes that are on. readability is the correlation of the blurred percept with the "
    "target, and needs no decoder; below 0, the code is inverted. ssim_paper takes the data range as 2, as the 2022 "
    "paper did. charge is nC per phase, summed over the electrodes of a frame."
)
HED_NOTE = (
    "HED here is a frozen VGG-16 trunk with side outputs fitted to the training labels, not the published weights."
)


def write_report(path: Path, model: Model, config: Config, evaluation: Evaluation, history: pd.DataFrame) -> None:
    electrodes, settings = evaluation.usage.electrodes(), config.model_dump(mode="json", exclude_none=True)
    if isinstance(model.encoder, RuleEncoder):
        settings |= {f"tuned {name}": value for name, value in model.encoder.dials.items()}
    for key in ("data", "map", "init", "vgg"):
        # A page gets passed around, so it names files without their folders.
        if key in settings:
            settings[key] = Path(settings[key]).name
    slice_note = (
        "was kept out of the fitting" if config.selects else "is also trained on, since nothing is chosen by it"
    )
    sections = [
        Section(
            "Scores",
            f"On validation data, with the stimulation that would be delivered. {SCORE_NOTES}",
            pd.DataFrame([{key: value for key, value in evaluation.metrics.items() if key != "restarts"}]),
        ),
        Section(
            "What the patient would see",
            "Percepts are scaled so that the brightest pixel shown is white. " + HED_NOTE * (config.encoder == "hed"),
            pictures=example_rows(evaluation, config),
        ),
        Section("Training", f"The tuning slice is part of the training data and {slice_note}.", figure=curves(history)),
        Section(
            "Stimulator limits",
            SOURCES[config.stimulator] if config.cortical or config.stimulator else "",
            evaluation.usage.limits(),
        ),
        Section(
            "How often each electrode fires",
            " ".join(notices(model.map, model.field)),
            figure=plot_map(model.map, model.field, electrodes["share_of_frames"].to_numpy(), "share of frames"),
        ),
    ]
    if config.cortical:
        charge = plot_map(model.map, model.field, electrodes["charge_uc_per_s"].to_numpy(), "µC per second")
        sections.append(Section("Mean charge per electrode", figure=charge))
    if config.task == "boundary":
        sections.insert(2, Section("ROC", figure=roc_curves({config.encoder: evaluation.roc})))
    if "restarts" in evaluation.metrics:
        note = "The restart with the lowest loss on the tuning slice was kept."
        sections.append(Section("Restarts", note, pd.DataFrame(evaluation.metrics["restarts"])))
    table = pd.DataFrame({"setting": list(settings), "value": pd.Series(list(settings.values()), dtype=object)})
    write_page(path, f"phosight run: {path.parent.name}", [*sections, Section("Settings", table=table)])


def brightened(percepts: Tensor) -> Tensor:
    return percepts / percepts.max().clamp(min=1e-6)


def example_rows(evaluation: Evaluation, config: Config) -> dict[str, Tensor]:
    rows = evaluation.examples | {"percept": brightened(evaluation.examples["percept"])}
    return {name: row for name, row in rows.items() if name != "target" or config.task == "boundary"}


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


def roc_curves(rocs: dict[str, Roc]) -> Figure:
    figure = Figure((5, 4.6), layout="constrained")
    axes = figure.subplots()
    for name, roc in rocs.items():
        axes.plot(*roc.curve()[:, ::16], label=f"{name} (AUC {roc.scores()['auc']:.3f})")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(xlabel="1 - specificity", ylabel="sensitivity")
    axes.legend(loc="lower right")
    return figure
