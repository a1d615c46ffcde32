"""The page that ends a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from phosight.evaluation.glossary import ARROWS, explained, with_direction
from phosight.evaluation.pages import FIGURE_SIZE, Section, brightened, write_page
from phosight.evaluation.report import score_plots, what_was_trained
from phosight.evaluation.scoring import Evaluation
from phosight.experiments.decision import Decision
from phosight.model.model import Model


@dataclass(frozen=True)
class Comparison:
    """Everything by encoder, with the subject first."""

    decision: Decision
    table: pd.DataFrame
    main_score: str
    models: dict[str, Model]
    evaluations: dict[str, Evaluation]
    capped: dict[str, list[tuple[float, float]]]
    """The share of active electrodes, and the main score, under several caps."""
    screening: dict[str, float]

    def write(self, path: Path, name: str) -> None:
        evaluations, subject = self.evaluations, next(iter(self.models.values()))
        reconstructions = {name: each.examples["reconstruction"] for name, each in evaluations.items()}
        caps = "The right end of each line is the encoder as trained; the other points cap it without retraining."
        sections = [
            *self.decision.sections,
            *self._scores(),
            Section(
                "Percepts",
                "Each row is scaled so that its brightest pixel is white. Rules are tuned for their decoders.",
                pictures=percept_rows(evaluations),
            ),
            Section("What each decoder makes of them", pictures=reconstructions),
            Section("Quality against active electrodes", caps, figure=self._trade_off()),
            *score_plots(evaluations),
        ]
        if self.screening:
            losses = pd.DataFrame(self.screening.items(), columns=["rule", "loss on the tuning slice ↓"])
            text = "Each rule had one run of a tenth of the steps, and only the best got a full decoder."
            sections.append(Section("Screening", text, losses))
        terms = f"{what_was_trained(subject)} Every rule had the same map, limits and data."
        write_page(path, f"phosight comparison: {name}", sections, [self.decision.sentence, terms])

    def _scores(self) -> list[Section]:
        subject, main = next(iter(self.models)), self.main_score
        block = self.evaluations[subject].block
        unit = "images" if block == 1 else f"blocks of {block} consecutive frames"
        notes = " ".join(model.encoder.note for model in self.models.values())
        doubt = {
            "seeds": "seeds",
            f"{main}_sd_over_seeds": f"{main}: SD over seeds",
            f"{main}_ci95": f"{main}: half the 95 % interval",
            "p": f"{main}: p against {subject}",
        }
        table = self.table.set_index("encoder").dropna(axis="columns", how="all")
        by_score = table.rename(columns=lambda name: doubt.get(name) or with_direction(name)).T
        method = (
            f"Means over seeds on the validation data, each encoder with its own decoder. {ARROWS} The interval is "
            f"over {unit}, and p is from a t-test that is paired over them and Bonferroni-corrected. {notes}"
        )
        return [
            Section("Scores", method, by_score.rename_axis("score").reset_index()),
            Section("What the scores mean", table=explained(table.columns)),
        ]

    def _trade_off(self) -> Figure:
        figure = Figure(FIGURE_SIZE, layout="constrained")
        axes, main = figure.subplots(), self.main_score
        for name, points in self.capped.items():
            active, quality = np.array(points, dtype=float).T
            axes.plot(100 * active, quality, "o-", label=name)
        axes.set(
            xlabel="active electrodes (%)", ylabel=with_direction(main), yscale="log" if main == "mse" else "linear"
        )
        axes.legend()
        return figure


def percept_rows(evaluations: Mapping[str, Evaluation]) -> dict[str, Tensor]:
    inputs = next(iter(evaluations.values())).examples["input"]
    return {"input": inputs} | {name: brightened(each.examples["percept"]) for name, each in evaluations.items()}
