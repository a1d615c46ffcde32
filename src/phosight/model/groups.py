"""The groups of settings that belong to no one simulator, encoder, viewer or task."""

from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from phosight.common.settings import Settings
from phosight.implant.field import VisualField
from phosight.implant.map_options import MapOptions

OWN = "own"
"""Stands for the name of a part that the user passed as an object."""
_LEARNS = {"learns": True}


class Choices(Settings):
    """Which parts make up the model. They decide which other settings apply."""

    simulator: str = "gaussian"
    task: str = "intensity"
    encoder: str = "learned"
    viewer: str = "eye"
    networks: Literal["fast", "paper"] = "fast"
    recipe: Literal["default", "paper"] = "default"


class PatientSettings(MapOptions):
    map: str
    field: VisualField
    size: int = Field(default=128, ge=32, le=1024)

    @field_validator("field", mode="before")
    @classmethod
    def _edges(cls, edges: Any) -> VisualField:
        return VisualField.parse(edges)


class Schedule(Settings):
    """The course of any training."""

    needs: ClassVar = {"weight_decay": {"optimiser": "muon"}}
    optimiser: Literal["muon", "adam"] = "muon"
    lr: float = Field(gt=0)
    weight_decay: float = Field(default=0.1, ge=0, le=10)
    batch: int = Field(default=8, ge=1, le=65536)
    steps: int = Field(ge=1, le=10**9)
    check_every: int = Field(ge=1)
    patience: int | None = Field(default=None, ge=0)
    restarts: int = Field(default=1, ge=1, le=1000)
    seed: int = Field(default=0, ge=0, lt=2**32)
    init: str | None = None

    @property
    def selects(self) -> bool:
        """Whether a checkpoint or a restart is chosen, which needs data kept out of the fitting."""
        return self.restarts > 1 or self.patience is not None


class Learning(Settings):
    """What shapes an encoder that learns: the weights of its penalties, and how the steps are shared out."""

    needs: ClassVar = dict.fromkeys(
        ["sparsity", "readability", "spatial", "stray", "costimulation", "decoder_phase"], _LEARNS
    ) | {
        "wear": _LEARNS | {"memory": True},
        "variation": _LEARNS | {"serves_any_map": True},
        "head_phase": _LEARNS | {"has_head": True},
    }
    sparsity: float = Field(default=0, ge=0, lt=1)
    readability: float = Field(default=0, ge=0)
    spatial: float = Field(default=0, ge=0)
    stray: float = Field(default=0, ge=0)
    costimulation: float = Field(default=0, ge=0)
    wear: float = Field(default=6, ge=0)
    variation: float = Field(default=0, ge=0, le=1)
    """The share of steps that are taken on other maps and lower caps."""
    head_phase: float = Field(default=0, ge=0, le=1)
    decoder_phase: float = Field(default=0, ge=0, le=1)

    @model_validator(mode="after")
    def _shares(self) -> Learning:
        if self.head_phase + self.decoder_phase > 1:
            raise ValueError(
                f"head_phase ({self.head_phase:g}) and decoder_phase ({self.decoder_phase:g}) add up to over 1"
            )
        return self
