"""Refusing a setting that would have no effect, and saying what it needs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from phosight.common.errors import PhosightError
from phosight.common.settings import Settings, unknown_setting
from phosight.data.sources import DataSettings
from phosight.encoders import ENCODERS
from phosight.encoders.paper import PaperEncoder
from phosight.model.config import Config
from phosight.simulators import SIMULATORS
from phosight.tasks import TASKS
from phosight.viewers import VIEWERS

_NEEDS = {
    "learns": "an encoder that learns",
    "serves_any_map": "one that is not tied to its map",
    "habituates": "a simulator with habituation, such as --simulator cortical",
    "has_head": "a task with a network of its own",
}


def refuse_unapplied(given: Mapping[str, Any], configs: Iterable[Config]) -> None:
    """Refuse a setting that has an effect in none of these. Switching off what is not there is no mistake."""
    configs = list(configs)
    for key, value in given.items():
        if not any(key in config.applied for config in configs):
            reason = _why_unapplied(key, configs[0])
            if value not in (False, 0):
                raise PhosightError(f"{key} would have no effect here: {reason}")


def _owners() -> Iterator[tuple[str, type[Settings]]]:
    for registry in (SIMULATORS, TASKS, VIEWERS, ENCODERS):
        for name in registry:
            yield f"--{registry.kind} {name}", registry[name].Settings
    yield "--networks paper", PaperEncoder.Settings
    yield "--video", DataSettings


def _why_unapplied(key: str, config: Config) -> str:
    """What the key needs. An unknown key is refused at once."""
    conditions = next((group.needs[key] for group in vars(config).values() if key in getattr(group, "needs", ())), None)
    if conditions is not None:
        return "it needs " + " and ".join(
            _NEEDS.get(name, f"{name} = {str(value).lower()}") for name, value in conditions.items()
        )
    owners = {choice: kind.model_fields for choice, kind in _owners()}
    if choices := [choice for choice, keys in owners.items() if key in keys]:
        return f"it belongs to {' or '.join(choices)}"
    raise unknown_setting(key, config.applied.union(*owners.values()))
