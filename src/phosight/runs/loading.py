"""The one way to a model that is ready for use: from a run, from an encoder's name, or from a model in hand."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from phosight.common import files
from phosight.common.devices import Runtime, pick_device
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.data.sets import TrainedOn
from phosight.encoders import ENCODERS, named_encoders, require_ready
from phosight.encoders.patient import Patient
from phosight.implant.map_error import MapError
from phosight.implant.phosphene_map import PhospheneMap
from phosight.model.assembly import build_model, build_patient, build_simulator, show_map
from phosight.model.config import Config
from phosight.model.groups import OWN
from phosight.model.model import Model
from phosight.model.parts import Parts
from phosight.model.setup import Setup, settle
from phosight.runs import migrations
from phosight.runs.changes import changed_setup, refuse_all_but_the_patient, refuse_fixed, refuse_training
from phosight.runs.folder import Run
from phosight.simulators.base import Simulator, map_constants
from phosight.viewers.eye import Sight

ModelSource = files.PathLike | Model
SCORING_ONLY = dict.fromkeys(["data", "task", "video", "clip_seconds"], "it says what is scored")
"""For `refusing`: settings that only scoring has a use for."""
_PICTURE_ONLY = {"resolution", "sampling"}
PERCEPT_ONLY = {*MapError.model_fields, *_PICTURE_ONLY}
"""Settings that change the percept and never the stimulation."""


@dataclass(frozen=True)
class _Stored:
    """A trained model, apart from where it is kept."""

    name: str
    config: Config
    map: PhospheneMap
    weights: dict[str, Tensor]
    parts: Parts
    own_roles: Mapping[str, str]
    trained_on: TrainedOn | None


def load(run: ModelSource, **changes: Any) -> Model:
    """A run's model, or an encoder by name, in eval mode and on the CPU unless `device` says otherwise.

    Pass any module of your own that a run was trained with. Other keywords, such as `map` and `max_active`, fit it to
    another patient or other limits, without training.
    """
    return open_model(run, changes).requires_grad_(False)


def open_model(
    source: ModelSource, changes: Mapping[str, Any], *, refusing: Mapping[str, str] | None = None, quiet: bool = False
) -> Model:
    """`load`, for a caller that is `refusing` some settings, each for a reason."""
    parts, given = Parts.split(changes)
    if key := min({*given, *parts.given()} & (refusing or {}).keys(), default=None):
        raise PhosightError(f"{key} would have no effect here: {(refusing or {})[key]}")
    if isinstance(source, Model) and not given and not parts.given():
        return source
    device = pick_device(Runtime.select(given).device) if "device" in given else getattr(source, "device", "cpu")
    if isinstance(source, Model):
        model = _refit(source, given, parts)
    elif is_named(source):
        model = _named(os.fspath(source), given, parts)
    else:
        model = _trained(_from_run(Run(_run_folder(source)), parts), given, parts)
    model.to(device)
    # A run that was only trained under map error still shows the measured map.
    was_perturbed = isinstance(source, Model) and source.simulator is not source.encoder.patient.simulator
    if was_perturbed or given.keys() & MapError.model_fields.keys():
        model.add_module("simulator", model.draw_true_map(np.random.default_rng(0)))
    for line in () if quiet else model.notices():
        log.info(line)
    return model


def is_named(source: object) -> bool:
    """Whether this is an encoder's name. A folder of that name wins."""
    return isinstance(source, str) and source in list(ENCODERS) and not Path(source).is_dir()


def run_files(source: ModelSource) -> list[Path]:
    """The files that a model is read from, which no output may replace."""
    return [] if isinstance(source, Model) or not Path(source).expanduser().is_dir() else Run(source).model_files()


def load_weights(model: Model, weights: dict[str, Tensor], source: str, roles: Collection[str]) -> None:
    for role in roles:
        _load(model.get_submodule(role), _of_role(weights, role), f"the {role} in {source}")


def _run_folder(source: files.PathLike) -> files.PathLike:
    if isinstance(source, str) and source in list(ENCODERS):
        log.warning(f"{source} is both a folder and an encoder's name: using the folder")
    elif not Path(source).expanduser().exists():
        raise PhosightError(f"run folder {source} does not exist, and is none of {', '.join(named_encoders())}")
    return source


def _named(name: str, given: dict[str, Any], parts: Parts, earlier: Model | None = None) -> Model:
    require_ready(name)
    refuse_training(name, {*given, *parts.given().keys() - {"decoder"}})
    if earlier is None:
        # A named encoder's map is the paper's whatever the simulator, so that names compare alike.
        setup = settle(given | {"encoder": name}, parts, {} if parts.simulator is not None else {"map": "paper"})
    else:
        setup = changed_setup(earlier.config, earlier.map, given, parts)
    model = build_model(setup)
    # No decoder has been fitted, so the fixed eye stands in.
    model.decoder = parts.decoder or Sight(model.encoder.patient)
    return model


def _refit(model: Model, given: dict[str, Any], passed: Parts) -> Model:
    stored = _from_model(model, given, passed)
    if model.trained_on is not None or model.encoder.needs_training:
        return _trained(stored, given, passed)
    refitted = _named(model.config.choices.encoder, given, stored.parts, model)
    refitted.encoder.dials |= model.encoder.dials | given.get("dials", {})
    return refitted


def _from_model(model: Model, given: Collection[str], passed: Parts) -> _Stored:
    kept = {role: part for role, part in model.setup.parts.given().items() if role not in given}
    parts = replace(Parts(**kept, quantiser=model.setup.parts.quantiser), **passed.given())
    measured = model.encoder.patient.simulator.state_dict(prefix="simulator.")
    weights = {key: value for key, value in model.state_dict().items() if not key.startswith("simulator.")} | measured
    own_roles = {role: name for role, name in model.setup.parts.names().items() if role not in passed.given()}
    return _Stored(model.name, model.config, model.map, weights, parts, own_roles, model.trained_on)


def _from_run(run: Run, parts: Parts) -> _Stored:
    weights, manifest = run.weights(), run.manifest
    parts = replace(parts, quantiser=migrations.old_quantiser(manifest.legacy, manifest.config))
    return _Stored(run.path.resolve().name, run.config, run.map, weights, parts, manifest.own_parts, run.trained_on())


def _trained(stored: _Stored, given: dict[str, Any], passed: Parts) -> Model:
    has_head = any(key.startswith("encoder.head.") for key in stored.weights)
    _require_parts(stored, given, {"encoder", "simulator", "decoder", *["task"] * has_head})
    refuse_fixed(stored.config, {*given, *passed.given().keys() & {"loss", "penalties"}})
    setup = changed_setup(stored.config, stored.map, given, stored.parts)
    if "map" in given and not setup.members.encoder.serves_any_map and stored.parts.encoder is None:
        raise PhosightError("the paper's encoder is tied to the map it was trained on; train it again")
    replaced = passed.given().keys() - stored.own_roles.keys()
    model = build_model(setup, simulator=_simulator(setup, stored, given, passed))
    load_weights(model, stored.weights, stored.name, {"encoder", "decoder"} - replaced)
    show_map(model, rescale=bool({*given, *replaced} & {"field", *_changing_electrodes(setup)}))
    model.name, model.trained_on = stored.name, stored.trained_on
    return model


def _changing_electrodes(setup: Setup) -> set[str]:
    """The settings from which a simulator works out its values for each electrode."""
    return {"map", "simulator", *type(setup.config.simulation).model_fields} - _PICTURE_ONLY


def _simulator(setup: Setup, stored: _Stored, given: Collection[str], passed: Parts) -> Simulator:
    """With the run's constants, but for those that were changed or that belong to other electrodes."""
    simulator = build_simulator(setup)
    replaced = passed.simulator is not None and "simulator" not in stored.own_roles
    if not replaced and setup.config.choices.simulator in (stored.config.choices.simulator, OWN):
        current = simulator.state_dict()
        constants = migrations.migrate_simulator_weights(_of_role(stored.weights, "simulator"), current)
        skipped = {*given, *(map_constants(simulator) if _changing_electrodes(setup) & set(given) else ())}
        kept = {key: value for key, value in constants.items() if key not in skipped}
        _load(simulator, current | kept, f"the simulator in {stored.name}")
    return simulator


def _require_parts(stored: _Stored, given: Collection[str], roles: set[str]) -> None:
    if stored.config.choices.simulator != OWN or "simulator" in given:
        roles = roles - {"simulator"}
    if missing := sorted(roles & stored.own_roles.keys() - stored.parts.given().keys()):
        needed = ", ".join(f"{role}={stored.own_roles[role]}(...)" for role in missing)
        raise PhosightError(f"{stored.name} was trained with your own {' and '.join(missing)}: pass {needed}")


def _of_role(weights: dict[str, Tensor], role: str) -> dict[str, Tensor]:
    return {key.removeprefix(f"{role}."): value for key, value in weights.items() if key.startswith(f"{role}.")}


def _load(part: nn.Module, weights: dict[str, Tensor], what: str) -> None:
    try:
        part.load_state_dict(weights)
    except (RuntimeError, ValueError) as error:
        detail = str(error).splitlines()[-1].strip()[:160]
        raise PhosightError(f"{what} does not fit these settings: {detail}") from None


def open_patient(settings: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> tuple[Patient, Simulator]:
    """The `map` with its simulator and limits but no encoder, and the simulator as map error makes it.

    The map may be a run or a model, which brings its own settings.
    """
    parts, given = Parts.split(settings)
    source = given["map"]
    refuse_all_but_the_patient({*given, *parts.given()})
    if isinstance(source, Model) or (isinstance(source, str) and Path(source).expanduser().is_dir()):
        stored = _from_model(source, given, parts) if isinstance(source, Model) else _from_run(Run(source), parts)
        del given["map"]
        _require_parts(stored, given, {"simulator"})
        setup = changed_setup(stored.config, stored.map, given, stored.parts)
        simulator = _simulator(setup, stored, given, parts)
    else:
        setup = settle(given | {"encoder": "threshold"}, parts, defaults)
        simulator = build_simulator(setup)
    patient, device = build_patient(setup, simulator), pick_device(Runtime.select({"device": "cpu"} | given).device)
    error = MapError.select(given)
    return patient.to(device), simulator.to(device).with_map_error(error, np.random.default_rng(0))
