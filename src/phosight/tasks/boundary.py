"""Convey where one labelled region meets another."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.data.images import boundaries
from phosight.data.sets import Batch
from phosight.encoders.sampling import Sites
from phosight.metrics.roc import Roc
from phosight.tasks.base import Outcome, Scorer, Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINE_WIDTH = 3


class BoundarySettings(Settings):
    boundary_weight: float = Field(default=0.925, gt=0, lt=1)
    vgg: str | None = None
    """For the HED rule, which a comparison can fit to the same labels."""
    recipe: str = "default"


class BoundaryScorer(Scorer):
    plot_title = "ROC"

    def __init__(self, sites: Sites, thorough: bool) -> None:
        super().__init__(sites, thorough)
        self.roc = Roc()

    def add(self, outcome: Outcome) -> dict[str, np.ndarray]:
        singles = [Roc().add(*pair) for pair in zip(outcome.reconstructions, outcome.targets, strict=True)]
        self.roc.counts += sum(single.counts for single in singles)
        return {"auc": np.array([single.scores()["auc"] for single in singles])}

    def pooled(self) -> dict[str, float]:
        return self.roc.scores()

    def plot(self, axes: Axes, label: str) -> None:
        if not axes.lines:
            axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
        axes.plot(*self.roc.curve()[:, ::16], label=f"{label} (AUC {self.roc.scores()['auc']:.3f})")
        axes.set(xlabel="1 - specificity", ylabel="sensitivity")


class Boundary(Task):
    Settings, Scorer = BoundarySettings, BoundaryScorer
    recipes = (
        Recipe({"prior": 0, "slopes": True, "wide_view": True, "temperature": 0.7}),
        Recipe({"stray": 2}, when={"viewer": "eye"}),
        Recipe({"spatial": 1, "steps": 2600}, when={"viewer": "learned"}),
    )
    labelled, main_score, higher_is_better, first_logit = True, "auc", True, -0.4
    usual_rule = "sobel"

    def __init__(self, settings: BoundarySettings | None = None) -> None:
        super().__init__(settings)
        # The paper reads the target at each centre; the default recipe looks for a boundary anywhere near it.
        self.reach = 1 if self.settings.recipe == "paper" else 4

    def targets(self, batch: Batch) -> Tensor:
        return boundaries(batch.labels)

    def picture(self, targets: Tensor) -> Tensor:
        return nn.functional.max_pool2d(targets, _LINE_WIDTH, 1, _LINE_WIDTH // 2)

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy over all pixels, with `boundary_weight` on boundaries and the rest on the background."""
        weight, on_boundary = self.settings.boundary_weight, targets > 0.5
        likelihood = torch.where(on_boundary, reconstructions, 1 - reconstructions)
        return -(torch.where(on_boundary, weight, 1 - weight) * (likelihood + 1e-7).log()).mean()

    def first_guess(self, targets: Tensor) -> tuple[Tensor, bool]:
        return torch.tensor(0.5), False
