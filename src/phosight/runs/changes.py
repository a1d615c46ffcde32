"""Which settings can be changed in a model that is already made, and its setup once they are."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from phosight.common.errors import PhosightError
from phosight.common.settings import Settings
from phosight.implant.limits import Limits
from phosight.implant.map_error import MapError
from phosight.implant.map_options import PLACEMENT, InapplicableOption, MapOptions
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.pulses import Pulse
from phosight.model.config import Config
from phosight.model.groups import Learning, Schedule
from phosight.model.parts import Parts
from phosight.model.setup import Setup, settle
from phosight.simulators import SIMULATORS
from phosight.viewers.decoder import DecoderSettings

_TRAINING_ONLY = {*Schedule.model_fields, *Learning.model_fields, *DecoderSettings.model_fields, "loss", "penalties"}
_TRAINING_ONLY |= {"encoder", "viewer", "recipe", "networks", "precision", "second_letter", "small_letters"}


def refuse_fixed(config: Config, keys: Collection[str]) -> None:
    """For a trained model: its networks, task and training are what they were."""
    of_parts = {key for group in (config.encoding, config.objective, config.viewing) for key, _ in group}
    changeable = {"dials", "vgg"} & type(config.encoding).model_fields.keys()
    if key := min({*_TRAINING_ONLY, *of_parts, "size", "task"}.intersection(keys) - changeable, default=None):
        hint = "; to use a rule, give its name in place of the run" * (key == "encoder")
        raise PhosightError(f"{key} is fixed by training and cannot be changed in a finished run{hint}")


def refuse_training(name: str, keys: Collection[str]) -> None:
    """For an encoder by name, which also leaves a task's loss unused."""
    if key := min({*_TRAINING_ONLY, "depth", "boundary_weight"}.intersection(keys), default=None):
        raise PhosightError(f"{key} would have no effect here: {name} is used as it is, without training")


def refuse_all_but_the_patient(keys: Collection[str]) -> None:
    owners: list[type[Settings]] = [MapOptions, Limits, MapError, *(SIMULATORS[name].Settings for name in SIMULATORS)]
    used = {"map", "field", "simulator", "device"}.union(*(owner.model_fields for owner in owners))
    if key := min(set(keys) - used, default=None):
        raise PhosightError(f"{key} would have no effect here: only the map, the simulator and the limits are used")


def changed_setup(config: Config, phosphenes: PhospheneMap, given: Mapping[str, Any], parts: Parts) -> Setup:
    """A model's settings with some changed. Its way of reading maps holds for a new map, wherever that can apply."""
    inherited = config.applied_values()
    inherited.pop("device")
    # A pulse that nobody chose and the simulator never used gives way to that of a new simulator.
    for key, usual in Pulse():
        if inherited.get(key) == usual and key not in config.simulator_values():
            del inherited[key]
    if "map" not in given:
        reading = MapOptions.model_fields.keys() - type(config.simulation).model_fields.keys()
        if option := min(given.keys() & reading, default=None):
            raise PhosightError(f"{option} says how to read a map, so it needs --map")
        return settle(given, parts, inherited, phosphenes)
    same_file = (
        isinstance(given["map"], str)
        and Path(given["map"]).expanduser().resolve() == Path(config.patient.map).resolve()
    )
    for key in ("field", "sampling", *(() if same_file else ("sheet", "where", "column", *PLACEMENT))):
        inherited.pop(key, None)
    while True:
        try:
            return settle(given, parts, inherited, phosphenes)
        except InapplicableOption as refusal:
            if refusal.option in given:
                raise
            del inherited[refusal.option]
