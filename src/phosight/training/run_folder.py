"""The run folder. `run.json` is written first, and again last with a checksum of every result."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from safetensors.torch import load as load_tensors
from torch import Tensor, nn

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.settings import Settings
from phosight.implant.layouts import open_map
from phosight.implant.map_files import MapOptions, map_csv, read_map
from phosight.implant.phosphene_map import PhospheneMap
from phosight.networks.model import Model
from phosight.training.assembly import Parts, build_model, show_map
from phosight.training.checkpoints import tensor_bytes
from phosight.training.config import Config

FORMAT = 2
_SETTINGS_OF_FORMAT = {
    1: dict.fromkeys(["knows_cap", "knows_map", "knows_thresholds", "slopes", "second_letter"], False)
    | {"wear": 0, "weight_decay": 0.01, "temperature": 0.7}
}
"""What the runs of an earlier format did, in settings that came after it."""
MANIFEST, MAP, WEIGHTS, METRICS = "run.json", "map.csv", "weights.safetensors", "metrics.json"
HISTORY, PER_IMAGE, REPORT = "history.csv", "per_image.csv", "report.html"
_LOCK, _CHECKPOINTS = ".lock", "checkpoints"


class Manifest(Settings):
    format: int
    config: dict[str, Any]
    own_parts: dict[str, str]
    data_fingerprint: str
    checksums: dict[str, str] | None = None
    """Present once the run is finished."""


class Run:
    """A run folder: its `path`, `config`, `map`, `metrics` and `report`. It can stand wherever a path can."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = files.existing(path, "run folder")
        if not (self.path / MANIFEST).is_file():
            raise PhosightError(f"{path} is not a run folder: it has no {MANIFEST}")
        try:
            content = json.loads((self.path / MANIFEST).read_bytes())
            newer = content["format"] > FORMAT
            if not newer:
                content["config"] = _SETTINGS_OF_FORMAT.get(content["format"], {}) | content["config"]
                self.manifest = Manifest.parse(content | {"format": FORMAT})
                self.config = Config.parse(self.manifest.config)
        except (ValueError, KeyError, TypeError) as error:
            raise PhosightError(f"{self.path / MANIFEST} is truncated or damaged: {error}") from None
        if newer:
            raise PhosightError(f"{path} has format {content['format']}, newer than this phosight's {FORMAT}: upgrade")

    @classmethod
    def start(cls, path: Path, config: Config, phosphenes: PhospheneMap, parts: Parts, fingerprint: str) -> "Run":
        values = config.model_dump(mode="json", exclude_none=True)
        manifest = Manifest(format=FORMAT, config=values, own_parts=parts.names(), data_fingerprint=fingerprint)
        files.write(path / MANIFEST, manifest.model_dump_json(indent=2))
        files.write(path / MAP, map_csv(phosphenes))
        return cls(path)

    def finish(self, model: Model) -> None:
        """Store the weights and seal the folder. Only then do the checkpoints go."""
        files.write(self.path / WEIGHTS, tensor_bytes(model.state_dict()))
        checksums = {name: _checksum(self.path / name) for name in (MAP, WEIGHTS, METRICS)}
        self.manifest = self.manifest.changed(checksums=checksums)
        files.write(self.path / MANIFEST, self.manifest.model_dump_json(indent=2))
        shutil.rmtree(self.path / _CHECKPOINTS, ignore_errors=True)
        for leftover in self.path.glob(f"{files.PARTIAL}*"):
            leftover.unlink()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def finished(self) -> bool:
        return self.manifest.checksums is not None

    @property
    def report(self) -> Path:
        return self.path / REPORT

    @property
    def metrics(self) -> dict[str, Any]:
        return json.loads(self._verified(METRICS).read_bytes())

    @property
    def map(self) -> PhospheneMap:
        return read_map(self._verified(MAP) if self.finished else self.path / MAP, MapOptions()).replace(convention="")

    def checkpoint(self, restart: int) -> Path:
        return self.path / _CHECKPOINTS / f"restart-{restart}.safetensors"

    def weights(self) -> dict[str, Tensor]:
        return load_tensors(self._verified(WEIGHTS).read_bytes())

    def open(self, parts: Parts | None = None, **changes: Any) -> tuple[Model, Config]:
        """The trained model and its settings, with another map, field, limits, data or map error if given."""
        parts, weights = parts or Parts(), self.weights()
        changes = {key: value for key, value in changes.items() if value is not None}
        if fixed := changes.keys() & Config.model_fields.keys() - _CHANGEABLE:
            raise PhosightError(f"{min(fixed)} is fixed by training and cannot be changed in a finished run")
        for role in ("encoder", "simulator", "decoder"):
            if role in self.manifest.own_parts and getattr(parts, role) is None:
                needed = f"phosight.load(run, {role}={self.manifest.own_parts[role]}(...))"
                raise PhosightError(f"{self.path} was trained with your own {role}: open it with {needed}")
        source = changes.pop("map", None)
        if source is None:
            if stray := changes.keys() & MapOptions.model_fields.keys():
                raise PhosightError(f"{min(stray)} says how to read a map, so it needs --map")
            config, phosphenes = self.config.changed(**changes), self.map
        else:
            if self.config.networks == "paper" and self.config.encoder == "learned":
                raise PhosightError("the paper's encoder is tied to the map it was trained on; train it again")
            options = MapOptions.parse({key: value for key, value in changes.items() if key in MapOptions.model_fields})
            phosphenes = open_map(source, options)
            config = self.config.changed(**{"field": None, "sampling": None} | changes).resolved(phosphenes)
        replaced = {role for role in parts.names() if role not in self.manifest.own_parts}
        model = build_model(config, phosphenes, parts)
        load_weights(model, weights, str(self.path), except_for=replaced)
        show_map(model)
        return model, config

    def _verified(self, name: str) -> Path:
        if self.manifest.checksums is None:
            raise PhosightError(
                f"{self.path} has not finished: continue it with phosight train --resume --out {self.path}"
            )
        path = self.path / name
        if not path.is_file() or _checksum(path) != self.manifest.checksums.get(name):
            raise PhosightError(f"{path} is missing, truncated or changed since the run was saved")
        return path


_CHANGEABLE = {*MapOptions.model_fields, "map", "field", "data", "resolution", "sampling", "vgg", "device"}
_CHANGEABLE |= {"max_active", "channels", "max_current", "position_error", "gain_drift", "failure"}
_CHANGEABLE |= {"video", "clip_seconds"}


def load(
    run: files.PathLike,
    *,
    encoder: nn.Module | None = None,
    simulator: nn.Module | None = None,
    decoder: nn.Module | None = None,
    **changes: Any,
) -> Model:
    """A trained model on the CPU, in eval mode. Pass any module of your own that it was trained with.

    `map=`, `field=` and `max_active=` fit it to another patient or cap, without training.
    """
    return Run(run).open(Parts(encoder, simulator, decoder), **changes)[0].requires_grad_(False)


def load_weights(model: Model, weights: dict[str, Tensor], source: str, except_for: set[str]) -> None:
    """Load every part of the model but those named."""
    for role, part in model.named_children():
        if role not in except_for:
            own = {key.removeprefix(f"{role}."): value for key, value in weights.items() if key.startswith(f"{role}.")}
            try:
                part.load_state_dict(own)
            except (RuntimeError, ValueError) as error:
                detail = str(error).splitlines()[-1].strip()[:160]
                raise PhosightError(f"the {role} in {source} does not fit these settings: {detail}") from None


@contextlib.contextmanager
def claim(path: Path) -> Iterator[None]:
    """Hold a folder against other processes. The hold ends with the process, however that ends."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(path / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise PhosightError(f"another process is training into {path}") from None
    except OSError as error:
        raise PhosightError(f"cannot write to {path}: {error.strerror}") from None
    with held:
        yield


def is_vacant(path: Path) -> bool:
    if not path.is_dir():
        return not path.exists()
    return all(entry.name == _LOCK or entry.name.startswith(files.PARTIAL) for entry in path.iterdir())


def _checksum(path: Path) -> str:
    content = path.read_bytes()
    # Git and Windows may change the line ends of text files.
    return hashlib.sha256(content if path.name == WEIGHTS else content.replace(b"\r\n", b"\n")).hexdigest()
