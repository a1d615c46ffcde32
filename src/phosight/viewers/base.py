"""What every viewer offers."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.encoders.patient import Patient
from phosight.tasks.base import Task


class Impression(NamedTuple):
    """What a viewer makes of some percepts, what it should have made of them, and the loss between the two."""

    seen: Tensor
    wanted: Tensor
    loss: Tensor


class Viewer:
    """Turns percepts into a loss. It may use the run's decoder, which then learns along with the encoder."""

    Settings: ClassVar[type[Settings]] = Settings
    recipes: ClassVar[Sequence[Recipe]] = ()
    trains_decoder: ClassVar[bool] = False
    sees_detail: ClassVar[bool] = True
    """False if a percept with only as many pixels as the picture looks the same to it."""

    def __init__(self, settings: Any, task: Task, decoder: nn.Module) -> None:
        self.settings, self.task, self.decoder = settings, task, decoder

    def look(self, percepts: Tensor, targets: Tensor, patient: Patient) -> Impression:
        raise NotImplementedError
