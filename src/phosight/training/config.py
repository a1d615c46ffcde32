"""Every setting of a run. Flags, TOML keys and Python keywords are these names."""

from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, field_validator, model_validator

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.data.sources import LETTERS, Source
from phosight.implant import field as visual
from phosight.implant.limits import Limits
from phosight.implant.map_error import MapError
from phosight.implant.map_files import MapOptions
from phosight.implant.phosphene_map import PhospheneMap

Value = TypeVar("Value")


class Config(MapOptions, Limits, MapError):
    """A setting left at None gets a default that depends on the others; see `resolved`."""

    data: str = LETTERS
    task: Literal["intensity", "perceptual", "boundary"] = "intensity"
    depth: int = Field(default=3, ge=1, le=5)
    vgg: str | None = None
    boundary_weight: float = Field(default=0.925, gt=0, lt=1)
    second_letter: bool | None = None
    video: bool = False
    clip_seconds: float = Field(default=10, gt=0, le=3600)
    size: int = Field(default=128, ge=32, le=1024)

    map: str | None = None
    field: visual.Field | None = None
    simulator: Literal["gaussian", "cortical"] = "gaussian"
    resolution: int | None = Field(default=None, ge=16, le=bounds.RESOLUTION)
    sampling: Literal["area", "point"] | None = None
    thresholds: bool = True
    crosstalk: bool = False
    fps: float | None = Field(default=None, ge=1, le=1000)

    encoder: Literal["learned", "threshold", "dither", "canny", "sobel", "hed"] = "learned"
    networks: Literal["fast", "paper"] = "fast"
    decoder: Literal["fast", "paper"] | None = None
    linear_head: bool | None = None
    memory: bool | None = None
    slopes: bool | None = None
    knows_cap: bool = True
    knows_thresholds: bool = True
    knows_map: bool = True
    width: int = Field(default=32, ge=16, le=512)
    scales: int | None = Field(default=None, ge=1, le=4)

    recipe: Literal["default", "paper"] | None = None
    estimator: Literal["relaxed", "ste"] | None = None
    temperature: float | None = Field(default=None, ge=0.1, le=1)
    diffusion_phases: int = Field(default=4, ge=1, le=16)
    prior: float | None = Field(default=None, ge=0, le=100)
    sparsity: float | None = Field(default=None, ge=0, lt=1)
    readability: float | None = Field(default=None, ge=0)
    spatial: float | None = Field(default=None, ge=0)
    costimulation: float = Field(default=0, ge=0)
    wear: float = Field(default=6, ge=0)
    optimiser: Literal["muon", "adam"] | None = None
    lr: float | None = Field(default=None, gt=0)
    weight_decay: float = Field(default=0.1, ge=0, le=10)
    batch: int | None = Field(default=None, ge=1, le=65536)
    steps: int | None = Field(default=None, ge=1, le=10**9)
    decoder_phase: float | None = Field(default=None, ge=0, le=1)
    check_every: int | None = Field(default=None, ge=1)
    patience: int | None = Field(default=None, ge=0)
    restarts: int = Field(default=1, ge=1, le=1000)
    seed: int = Field(default=0, ge=0, lt=2**32)
    init: str | None = None

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"

    @field_validator("field", mode="before")
    @classmethod
    def _edges(cls, edges: Any) -> visual.Field:
        return visual.Field.parse(edges)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.crosstalk or self.memory) and not self.cortical:
            raise PhosightError(f"{'crosstalk' if self.crosstalk else 'memory'} needs --simulator cortical")
        if self.memory and self.networks == "paper" and self.encoder == "learned":
            raise PhosightError("the paper's encoder has no memory")
        return self

    @property
    def cortical(self) -> bool:
        return self.simulator == "cortical"

    @property
    def selects(self) -> bool:
        """Whether a checkpoint or a restart is chosen, which needs data kept out of the fitting."""
        return self.restarts > 1 or self.patience is not None

    @property
    def map_source(self) -> str:
        return self.map or ("foveal:1000" if self.cortical else "paper")

    @property
    def shape(self) -> visual.Shape:
        """Of the input image."""
        return need(self.field).shape(self.size)

    def source(self) -> Source:
        length = max(round(self.clip_seconds * need(self.fps)), 2) if self.video else 0
        return Source(self.data, self.shape, self.task == "boundary", length, need(self.fps), bool(self.second_letter))

    def resolved(self, phosphenes: PhospheneMap) -> Self:
        """With every open default filled in for this map, and paths made absolute."""
        field = phosphenes.view(self.field)
        if min(field.shape(self.size)) < 20:
            raise PhosightError(f"the field is too narrow for an image of {self.size} px; raise --size")
        recipe = self.recipe or ("paper" if self.networks == "paper" else "default")
        linear_head = self.networks == "paper" and not _is_row_major_grid(phosphenes, field, self.size // 4)
        pixels_apart = phosphenes.spacing * self.size / max(field.width, field.height)
        wide_view = self.task == "boundary" or self.cortical or pixels_apart > 5
        defaults: dict[str, Any] = {
            "map": self.map_source,
            "field": field,
            "resolution": 2 * self.size,
            "sampling": phosphenes.sampling,
            "fps": 10 if self.video else 35,
            "decoder": self.networks,
            "linear_head": linear_head,
            "memory": self.video and self.cortical and (self.networks == "fast" or self.encoder != "learned"),
            "scales": 1 + wide_view + (pixels_apart > 10),
            "slopes": self.task == "boundary",
            "recipe": recipe,
        }
        defaults |= self._paper_recipe(linear_head) if recipe == "paper" else self._default_recipe(linear_head)
        values = defaults | self.model_dump(exclude_none=True)
        values.setdefault("check_every", min(max(values["steps"] // 12, 10), 250))
        for key in ("data", "init", "vgg"):
            if values.get(key) not in (None, LETTERS):
                values[key] = str(Path(values[key]).expanduser().resolve())
        return self.parse(values)

    def _default_recipe(self, linear_head: bool) -> dict[str, Any]:
        letters, boundary = self.data == LETTERS, self.task == "boundary"
        capped = self.max_active or self.stimulator or self.channels or self.max_current
        fast = "paper" not in (self.networks, self.decoder)
        return {
            "estimator": "relaxed",
            # Warm samples let an encoder spread a cap over a whole photo in fractions, which cannot be delivered.
            "temperature": 0.45 if capped and not (letters or boundary or self.cortical) else 0.7,
            "second_letter": letters and not capped and not self.video,
            "prior": 0 if boundary else 2.5,
            "sparsity": 0 if not letters else 0.0018 if self.cortical else 0.0007,
            "readability": 0.7 if self.cortical else 1 if letters else 0.3 if capped else 0.15,
            "spatial": float(linear_head or boundary),
            "optimiser": "muon",
            "lr": 3e-3 if not fast else 6e-3 if letters else 8e-3,
            "batch": 8,
            "steps": (2500 if self.cortical else 2800) if letters else 2600 if boundary else 2000,
            "decoder_phase": 0.1,
        }

    def _paper_recipe(self, linear_head: bool) -> dict[str, Any]:
        """The authors' schedules for experiments 1 (letters), 3 (photos) and 4 (a linear head)."""
        keys = "lr", "batch", "steps", "check_every", "patience"
        schedule = (1e-5, 19, 2080, 25, 15) if self.data == LETTERS else (2e-4, 45, 2250, 30, 80)
        fixed = {"estimator": "ste", "optimiser": "adam", "second_letter": False, "spatial": float(linear_head)}
        fixed["temperature"] = 0.7
        off = dict.fromkeys(["prior", "sparsity", "readability", "decoder_phase"], 0)
        return fixed | off | dict(zip(keys, (8e-4, 32, 6320, 50, 100) if linear_head else schedule, strict=True))


def need(value: Value | None) -> Value:
    """A setting that `resolved` has filled in."""
    assert value is not None
    return value


def _is_row_major_grid(phosphenes: PhospheneMap, field: visual.Field, side: int) -> bool:
    column = (phosphenes.x - field.left) * side // field.width
    row = (field.top - phosphenes.y) * side // field.height
    return field.width == field.height and (row * side + column).tolist() == list(range(side**2))
