"""A user's own pieces, in place of ours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from torch import Tensor, nn
from torch.utils.data import Dataset

from phosight.common.errors import PhosightError
from phosight.common.settings import given_only
from phosight.encoders.quantiser import Quantiser
from phosight.tasks.base import Task

_KINDS = {"encoder": nn.Module, "simulator": nn.Module, "decoder": nn.Module, "task": Task, "data": Dataset}


@dataclass(frozen=True)
class Parts:
    encoder: nn.Module | None = None
    simulator: nn.Module | None = None
    decoder: nn.Module | None = None
    task: Task | None = None
    data: Dataset | None = None
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    penalties: Sequence[Callable[[Any], Tensor]] | None = None
    quantiser: Quantiser | None = None
    """Not a user's: the rounding with which an old run was trained."""

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple[Parts, dict[str, Any]]:
        """The objects among a call's keywords, and the settings that remain."""
        settings = given_only(keywords)
        objects = {role: settings.pop(role) for role, kind in _KINDS.items() if isinstance(settings.get(role), kind)}
        loss, penalties = settings.pop("loss", None), settings.pop("penalties", ())
        if not isinstance(penalties, Sequence) or not all(map(callable, [*penalties, *filter(None, [loss])])):
            raise PhosightError("loss must be a function, and penalties a list of functions")
        return cls(**objects, loss=loss, penalties=tuple(penalties) or None), settings

    def given(self) -> dict[str, Any]:
        parts = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "quantiser"}
        return {role: part for role, part in parts.items() if part is not None}

    def names(self) -> dict[str, str]:
        """What a run folder records of them: names, never code."""
        return {role: getattr(part, "__name__", type(part).__name__) for role, part in self.given().items()}
