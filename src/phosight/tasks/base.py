"""What every task offers: its targets, losses, scores and defaults."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.data.sets import Batch, ImageSet
from phosight.encoders.sampling import Sites
from phosight.implant.field import Shape
from phosight.metrics.images import image_scores
from phosight.networks.head import Head

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Outcome(NamedTuple):
    """Some scored examples, on the CPU."""

    stimulation: Tensor
    reconstructions: Tensor
    targets: Tensor


class Scorer:
    """Scores a data set batch by batch. By default, how near each reconstruction is to its target."""

    plot_title: ClassVar[str] = ""
    """Set if `plot` draws something."""

    def __init__(self, sites: Sites, thorough: bool) -> None:
        self.sites, self.thorough = sites, thorough

    def add(self, outcome: Outcome) -> dict[str, np.ndarray]:
        """Each example's scores."""
        return image_scores(outcome.reconstructions, outcome.targets, self.thorough)

    def pooled(self) -> dict[str, float]:
        """Scores over all examples together, in place of the means of the same name."""
        return {}

    def plot(self, axes: Axes, label: str) -> None:
        raise NotImplementedError


class Task(nn.Module):
    """A subclass usually needs only `targets`. The defaults recover the target pixel by pixel."""

    Settings: ClassVar[type[Settings]] = Settings
    Scorer: ClassVar[type[Scorer]] = Scorer
    recipes: Sequence[Recipe] = ()
    labelled: bool = False
    """Whether batches must carry `labels`: each pixel's label number, (B, 1, H, W)."""
    main_score: str = "mse"
    higher_is_better: bool = False
    usual_rule: str | None = None
    """The rule that a lab would use for it, against which a run's report sets the run."""
    lights_regions: bool = False
    """Whether the lit electrodes should cover the regions whose labels are its setting `classes`."""
    first_logit: float = 0
    """Where an untrained encoder's output starts; below 0 for targets that are mostly dark."""
    reach: int = 1
    """How many pixels from a phosphene's centre the spatial penalty looks for its target."""

    def __init__(self, settings: Any = None) -> None:
        super().__init__()
        self.settings: Any = settings or self.Settings.parse({})

    def targets(self, batch: Batch) -> Tensor:
        """What a decoder must recover, (B, 1, H, W) in [0, 1]."""
        return batch.targets

    def picture(self, targets: Tensor) -> Tensor:
        """What a person should see."""
        return targets

    def head(self, shape: Shape) -> Head | None:
        """A network that makes that picture from the camera's, if an encoder could not learn to by itself."""
        return None

    def check(self, data: ImageSet) -> None:
        """Refuse training data that this task cannot be learned from."""

    def prepare(self) -> None:
        """Fetch whatever only the losses need. Only training calls this."""

    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        """Of a decoder's output. It must be positive."""
        return nn.functional.mse_loss(reconstructions, targets)

    def picture_loss(self, seen: Tensor, pictures: Tensor) -> Tensor:
        """Of what a fixed eye sees, against the `picture`."""
        return nn.functional.mse_loss(seen, pictures)

    def first_guess(self, targets: Tensor) -> tuple[Tensor, bool]:
        """The grey that an untrained decoder gives, and whether it should lean to black and white."""
        return targets.mean(), bool(((targets - 0.5).abs() > 0.45).float().mean() > 0.9)
