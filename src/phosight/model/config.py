"""A model's resolved settings, in groups. Flags, TOML keys and Python keywords are the groups' field names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from phosight.common.devices import Runtime
from phosight.common.settings import Settings
from phosight.data.sources import DataSettings
from phosight.encoders import ENCODERS
from phosight.encoders.base import Encoder
from phosight.encoders.own import OwnEncoder
from phosight.encoders.paper import PaperEncoder
from phosight.implant.field import Shape
from phosight.implant.limits import Limits
from phosight.implant.map_error import MapError
from phosight.model.groups import OWN, Choices, Learning, PatientSettings, Schedule
from phosight.simulators import SIMULATORS
from phosight.simulators.base import Simulator
from phosight.simulators.own import OwnSimulator
from phosight.tasks import TASKS
from phosight.tasks.base import Task
from phosight.viewers import VIEWERS
from phosight.viewers.base import Viewer
from phosight.viewers.decoder import DecoderSettings


class Members(NamedTuple):
    """The chosen class of each kind of part. A user's simulator or task is an object, which answers alike."""

    viewer: type[Viewer]
    task: type[Task] | Task
    simulator: type[Simulator] | Simulator
    encoder: type[Encoder]

    @classmethod
    def chosen(cls, choices: Choices, task: Task | None = None, simulator: Simulator | None = None) -> Members:
        encoder: type[Encoder] = OwnEncoder if choices.encoder == OWN else ENCODERS[choices.encoder]
        return cls(
            VIEWERS[choices.viewer],
            (task or Task) if choices.task == OWN else TASKS[choices.task],
            (simulator or OwnSimulator) if choices.simulator == OWN else SIMULATORS[choices.simulator],
            PaperEncoder if choices.networks == "paper" and choices.encoder == "learned" else encoder,
        )

    def facts(self) -> dict[str, bool]:
        """What recipes and a setting's `needs` may ask about them."""
        task = self.task if isinstance(self.task, type) else type(self.task)
        return {
            "learns": self.encoder.learns,
            "serves_any_map": self.encoder.serves_any_map,
            "habituates": self.simulator.habituates,
            "has_head": task.head is not Task.head,
        }


@dataclass(frozen=True)
class Config:
    """Each group is read by the code that owns it. A key can also be read directly, as in `config.steps`."""

    choices: Choices
    patient: PatientSettings
    map_error: MapError
    limits: Limits
    dataset: DataSettings
    simulation: Any
    encoding: Any
    decoding: DecoderSettings
    objective: Any
    viewing: Any
    schedule: Schedule
    learning: Learning
    runtime: Runtime
    applied: frozenset[str]
    """The keys that have an effect under these choices."""

    @classmethod
    def of(cls, values: Mapping[str, Any], members: Members | None = None) -> Config:
        """Route complete settings to their groups. Keys that none of the chosen parts owns are left out."""
        members = members or Members.chosen(Choices.select(values))
        task_settings = Settings if values.get("task") == OWN else members.task.Settings
        simulator_settings = Settings if values.get("simulator") == OWN else members.simulator.Settings
        kinds: list[type[Settings]] = [Choices, PatientSettings, MapError, Limits, DataSettings, simulator_settings]
        kinds += [members.encoder.Settings, DecoderSettings, task_settings, members.viewer.Settings]
        kinds += [Schedule, Learning, Runtime]
        groups: list[Any] = [kind.select(values) for kind in kinds]
        known = {key: value for group in groups for key, value in group} | members.facts()
        applied = frozenset(key for group in groups for key, _ in group if holds(group.needs.get(key, {}), known))
        return cls(*groups, applied)  # type: ignore[call-arg]

    def __getattr__(self, key: str) -> Any:
        for group in self._groups():
            if key in type(group).model_fields:
                return getattr(group, key)
        raise AttributeError(f"no setting {key!r} applies to this model")

    @property
    def shape(self) -> Shape:
        """Of the input image."""
        return self.patient.field.shape(self.patient.size)

    def values(self) -> dict[str, Any]:
        """Every key and its value, as a run folder stores them."""
        dumps = (group.model_dump(mode="json", exclude_none=True) for group in self._groups())
        return {key: value for dump in dumps for key, value in dump.items()}

    def applied_values(self) -> dict[str, Any]:
        return {key: value for key, value in self.values().items() if key in self.applied}

    def simulator_values(self) -> dict[str, Any]:
        """The simulator's own settings, without those that it has no use for."""
        values = self.simulation.model_dump()
        return {key: value for key, value in values.items() if holds(self.simulation.needs.get(key, {}), values)}

    def _groups(self) -> Iterator[Settings]:
        return (group for group in vars(self).values() if isinstance(group, Settings))


def holds(conditions: Mapping[str, Any], known: Mapping[str, Any]) -> bool:
    return all(known.get(key) == value for key, value in conditions.items())
