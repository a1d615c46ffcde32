"""Who takes the exam: each encoder, on each map, on equal terms."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.encoders import require_ready
from phosight.encoders.rule import Rule
from phosight.evaluation.report import map_name
from phosight.implant.limits import Limits
from phosight.implant.phosphene_map import PhospheneMap
from phosight.model.model import Model
from phosight.model.parts import Parts
from phosight.model.setup import settle
from phosight.runs.loading import SCORING_ONLY, ModelSource, is_named, open_model

MapSource = files.PathLike | PhospheneMap
_REFUSED = SCORING_ONLY | {"video": "each test brings its own pictures"}


@dataclass(frozen=True)
class Candidate:
    name: str
    map: str
    model: Model

    @property
    def electrodes(self) -> int:
        return int(self.model.map.usable(self.model.field).sum())

    @property
    def is_rule(self) -> bool:
        return isinstance(self.model.encoder, Rule)

    def figures(self) -> dict[str, Any]:
        return {"encoder": self.name, "map": self.map, "electrodes": self.electrodes}


def enrol(sources: Sequence[ModelSource], maps: Sequence[MapSource], terms: Mapping[str, Any]) -> list[Candidate]:
    """Without `maps`, a run keeps its own. An encoder given by name joins the first run on each map, as its equal."""
    if not sources:
        raise PhosightError("name at least one encoder: a run folder, or a name such as otsu")
    encoders = dict(zip(_distinct(list(map(_name, sources))), sources, strict=True))
    trained = {name: source for name, source in encoders.items() if not is_named(source)}
    patients: dict[str, dict[str, Model]] = {}
    for change in [{"map": each} for each in maps] or [{}]:
        for name, source in (trained or encoders).items():
            model = open_model(source, {**terms, **change}, refusing=_REFUSED)
            patients.setdefault(_identity(model), {})[name] = model
    hosts = [next(iter(models.values())) for models in patients.values()]
    return [
        Candidate(name, place, models[name] if name in models else beside(host, str(source)))
        for place, host, models in zip(_distinct(list(map(map_name, hosts))), hosts, patients.values(), strict=True)
        for name, source in encoders.items()
        if name in models or name not in trained
    ]


def beside(host: Model, name: str) -> Model:
    """An encoder by name, for the very patient of another model: the same map, simulator, limits and map error."""
    require_ready(name)
    config = host.config
    shared = {
        "map",
        "field",
        "size",
        "simulator",
        "memory",
        *Limits.model_fields,
        *type(config.simulation).model_fields,
    }
    inherited = {key: value for key, value in config.applied_values().items() if key in shared}
    setup = settle({"encoder": name}, Parts(simulator=host.setup.parts.simulator), inherited, host.map)
    model = Model(setup, setup.members.encoder(setup.config.encoding, host.encoder.patient), host.decoder)
    model.add_module("simulator", host.simulator)
    model.encoder.to(host.device).eval()
    return model


def _name(source: ModelSource) -> str:
    if isinstance(source, Model):
        return source.name
    return os.fspath(source) if is_named(source) else Path(source).expanduser().resolve().name


def _identity(model: Model) -> str:
    columns = model.map.x, model.map.y, model.map.sigma, model.map.gain, model.map.threshold, model.map.dead
    return files.digest(model.field, [column.astype("float32").tobytes() for column in columns])


def _distinct(names: list[str]) -> list[str]:
    """Names that repeat are numbered, in the order given."""
    return [
        f"{name} ({names[: index + 1].count(name)})" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]
