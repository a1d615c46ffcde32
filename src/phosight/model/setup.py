"""From a call's keywords to everything that a model is built from. A setting is applied here, or refused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phosight.common.errors import PhosightError
from phosight.common.registry import Recipe
from phosight.common.settings import given_only
from phosight.data.sources import GENERATED, DataSettings, Source
from phosight.encoders.paper import PaperEncoder, fits_grid_head
from phosight.implant.field import VisualField
from phosight.implant.layouts import open_map
from phosight.implant.limits import Limits
from phosight.implant.map_options import MapOptions
from phosight.implant.phosphene_map import PhospheneMap
from phosight.model import recipes
from phosight.model.config import Config, Members, holds
from phosight.model.groups import OWN, Choices, PatientSettings
from phosight.model.parts import Parts
from phosight.model.unapplied import refuse_unapplied
from phosight.simulators import SIMULATORS
from phosight.simulators.base import Simulator
from phosight.simulators.own import as_simulator, inner_simulator

GIVEN_MAP = "given in Python"


@dataclass(frozen=True)
class Setup:
    config: Config
    map: PhospheneMap
    parts: Parts
    """Its `simulator`, if any, is as the user passed it."""
    simulator: Simulator | None
    """That module with the whole interface."""

    @property
    def members(self) -> Members:
        return Members.chosen(self.config.choices, self.parts.task, self.simulator)

    def source(self) -> Source:
        return Source(self.config.dataset, self.config.shape, self.members.task.labelled, self.parts.data)


def settle(
    given: Mapping[str, Any],
    parts: Parts | None = None,
    inherited: Mapping[str, Any] | None = None,
    stored_map: PhospheneMap | None = None,
) -> Setup:
    """Fill in the defaults. Every `given` setting must apply; `inherited` ones, as from a run, hold where they do."""
    parts, given = parts or Parts(), given_only(given)
    inherited, own = given_only(inherited or {}), parts.given().keys() & {"encoder", "decoder", "task", "data"}
    choices = [Recipe(Choices().model_dump()), *recipes.IMPLIED]
    stated = _with_defaults(choices, inherited | given | dict.fromkeys(own, OWN), {"own_loss": bool(parts.loss)})

    phosphenes, field = _patient(stated, given, parts, stored_map)
    stated |= {"field": field, "map": _map_name(stated["map"], phosphenes)}
    if "simulator" not in given:
        stated |= _simulator_of_array(phosphenes, stored_map, inherited)
    simulator = _own_simulator(parts, phosphenes, field, moved=bool(given.keys() & {"map", "field"}))
    if simulator is not None:
        stated |= _settings_of(simulator, given)

    if not Members.chosen(Choices.select(stated), parts.task, simulator).encoder.learns:
        stated |= _viewer_of_rule(stated["encoder"], given, parts)
    members = Members.chosen(Choices.select(stated), parts.task, simulator)
    config = Config.of(_completed(stated, members, phosphenes, parts), members)

    agreed = simulator.settings() if simulator is not None else {}
    refuse_unapplied({key: value for key, value in given.items() if key not in agreed}, [config])
    config.limits.refuse_idle_pattern(given, phosphenes)
    return Setup(config, phosphenes, parts, simulator)


def _with_defaults(
    rules: Iterable[Recipe], stated: Mapping[str, Any], facts: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A later recipe overrides an earlier one, and none overrides what is stated."""
    defaults: dict[str, Any] = {}
    for recipe in rules:
        if holds(recipe.when, {**defaults, **stated, **(facts or {})}):
            defaults |= recipe.defaults
    return defaults | dict(stated)


def _patient(
    stated: dict[str, Any], given: Mapping[str, Any], parts: Parts, stored: PhospheneMap | None
) -> tuple[PhospheneMap, VisualField]:
    """The map and the field: as stated, else the run's, else those of the user's simulator, else the defaults."""
    if stored is not None and "map" not in given:
        return stored, stored.view(stated.get("field"))
    inner = inner_simulator(parts.simulator) if parts.simulator is not None else None
    if inner is not None and "map" not in stated:
        stated["map"] = inner.map
    if "map" not in stated:
        simulator = () if parts.simulator is not None else SIMULATORS[Choices.select(stated).simulator].recipes
        stated["map"] = _with_defaults([*recipes.FIRST, *simulator], stated)["map"]
    phosphenes = open_map(stated["map"], MapOptions.select(stated))
    own_field = inner.field if inner is not None and _same_places(inner.map, phosphenes) else None
    return phosphenes, phosphenes.view(stated.get("field", own_field))


def _map_name(source: object, phosphenes: PhospheneMap) -> str:
    if not isinstance(source, str):
        return GIVEN_MAP
    path = Path(str(source)).expanduser()
    return str(path.resolve()) if phosphenes.convention and path.is_file() else str(source)


def _same_places(first: PhospheneMap, second: PhospheneMap) -> bool:
    return np.array_equal(first.x, second.x) and np.array_equal(first.y, second.y)


def _simulator_of_array(
    phosphenes: PhospheneMap, stored: PhospheneMap | None, inherited: Mapping[str, Any]
) -> dict[str, str]:
    """A real array brings its simulator. A run keeps its own, unless it is moved to an array of another kind."""
    other_kind = stored is not None and stored.simulator != phosphenes.simulator
    if phosphenes.simulator and (other_kind or "simulator" not in inherited):
        return {"simulator": phosphenes.simulator}
    return {}


def _viewer_of_rule(rule: str, given: Mapping[str, Any], parts: Parts) -> dict[str, str]:
    """A rule learns nothing, so all that can be trained is its decoder."""
    if given.get("viewer", "learned") != "learned" or parts.penalties:
        what = "penalties" if parts.penalties else "viewer"
        raise PhosightError(f"{what} cannot apply: the {rule} encoder learns nothing, only its decoder does")
    return {"viewer": "learned"}


def _own_simulator(parts: Parts, phosphenes: PhospheneMap, field: VisualField, moved: bool) -> Simulator | None:
    """The user's module as a simulator. If the call names a map or field, it is moved there."""
    if parts.simulator is None:
        return None
    inner = inner_simulator(parts.simulator)
    if inner is None or not moved or (_same_places(inner.map, phosphenes) and inner.field == field):
        if inner is not None and len(inner.map) != len(phosphenes):
            raise PhosightError(
                f"the simulator has {len(inner.map)} electrodes and the map {len(phosphenes)}: pass its map too"
            )
        return as_simulator(parts.simulator, phosphenes, field)
    simulator = as_simulator(parts.simulator, inner.map, inner.field).with_map(phosphenes.replace(field=field))
    if (inner_simulator(getattr(simulator, "module", simulator)) or simulator).field != field:
        raise PhosightError("your simulator was built with another field: leave out field=, or build it with this one")
    return simulator


def _settings_of(simulator: Simulator, given: Mapping[str, Any]) -> dict[str, Any]:
    """What a simulator that is already built decides. Limits then count the pulse that it really uses."""
    name = SIMULATORS.name_of(simulator)
    if name is not None and simulator.shape != simulator.field.shape(max(simulator.shape)):
        name = None
    fixed = simulator.settings() | (simulator.pulse.model_dump() if simulator.pulse else {})
    for key, value in fixed.items():
        if key in given and str(given[key]) != str(value) and given[key] != value:
            raise PhosightError(f"{key} = {given[key]} disagrees with the {value} of the simulator that you passed")
    return fixed | {"simulator": name or OWN}


def _completed(stated: Mapping[str, Any], members: Members, phosphenes: PhospheneMap, parts: Parts) -> dict[str, Any]:
    """With every default filled in for this map, and paths made absolute."""
    patient, data = PatientSettings.select(stated), DataSettings.select(stated)
    field, size = patient.field, patient.size
    if min(field.shape(size)) < 20:
        raise PhosightError(f"the field is too narrow for an image of {size} px; raise --size")
    by_map = {"resolution": 2 * size, "sampling": phosphenes.sampling}
    if members.encoder is PaperEncoder:
        by_map["linear_head"] = not fits_grid_head(phosphenes, field, size)
    facts = members.facts() | {"capped": Limits.select(stated).capped, "own_loss": parts.loss is not None}
    facts["photos"] = data.data not in GENERATED
    rules = [
        Recipe(by_map),
        *recipes.FIRST,
        *(recipe for member in members for recipe in member.recipes),
        *recipes.LAST,
    ]
    values = _with_defaults(rules, {**stated, "video": data.video}, facts)
    # Phosphenes that lie far apart need networks that see far.
    pixels_apart = phosphenes.spacing * size / max(field.width, field.height)
    values.setdefault("scales", 1 + (values.get("wide_view") or pixels_apart > 5) + (pixels_apart > 10))
    values.setdefault(
        "check_every", min(max(int(values["steps"]) // 12, 10), 250) if str(values["steps"]).isdecimal() else 10
    )
    for key in ("data", "init", "vgg"):
        if key in values and (key != "data" or values[key] not in (*GENERATED, OWN)):
            values[key] = str(Path(str(values[key])).expanduser().resolve())
    return values
