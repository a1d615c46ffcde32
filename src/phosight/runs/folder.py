"""The run folder. `run.json` is written first, and again last with a checksum of every result."""

import contextlib
import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
from safetensors.torch import load as load_tensors
from torch import Tensor

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.settings import Settings
from phosight.data.sets import Splits, TrainedOn
from phosight.implant.map_files import map_csv, read_map
from phosight.implant.map_options import MapOptions
from phosight.implant.phosphene_map import PhospheneMap
from phosight.model.config import Config
from phosight.model.setup import Setup
from phosight.runs import migrations
from phosight.runs.checkpoints import tensor_bytes
from phosight.runs.migrations import FORMAT

MANIFEST, MAP, WEIGHTS, METRICS = "run.json", "map.csv", "weights.safetensors", "metrics.json"
HISTORY, PER_IMAGE, REPORT = "history.csv", "per_image.csv", "report.html"
_TRAINED_ON, _FIRST_WEIGHTS = "trained_on.txt", "init.safetensors"
_LOCK, _CHECKPOINTS = ".lock", "checkpoints"


class Manifest(Settings):
    format: int
    config: dict[str, Any]
    own_parts: dict[str, str]
    data_fingerprint: str
    legacy: tuple[str, ...] = ()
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
                self.manifest = Manifest.parse(migrations.migrate_manifest(content))
                self.config = Config.of(self.manifest.config)
        except (ValueError, KeyError, TypeError) as error:
            raise PhosightError(f"{self.path / MANIFEST} is truncated or damaged: {error}") from None
        if newer:
            raise PhosightError(f"{path} has format {content['format']}, newer than this phosight's {FORMAT}: upgrade")

    @classmethod
    def start(cls, path: Path, setup: Setup, splits: Splits, origin: Origin | None) -> Run:
        """Begin a folder. It keeps what it takes from an `origin`, so that it stands without that run."""
        values, parts = setup.config.values(), setup.parts.names()
        manifest = Manifest(format=FORMAT, config=values, own_parts=parts, data_fingerprint=splits.fingerprint)
        files.write(path / MANIFEST, manifest.model_dump_json(indent=2))
        if origin is not None:
            files.write(path / _FIRST_WEIGHTS, tensor_bytes(origin.weights))
        if pictures := splits.trained_on | (origin.trained_on if origin else frozenset()):
            files.write(path / _TRAINED_ON, "\n".join(sorted(pictures)))
        files.write(path / MAP, map_csv(setup.map))
        return cls(path)

    def finish(self, weights: dict[str, Tensor]) -> None:
        """Store the weights and seal the folder. Only then do the checkpoints go."""
        files.write(self.path / WEIGHTS, tensor_bytes(weights))
        sealed = [name for name in (MAP, WEIGHTS, METRICS, _TRAINED_ON) if (self.path / name).exists()]
        self.manifest = self.manifest.changed(checksums={name: _checksum(self.path / name) for name in sealed})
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
    def started(self) -> bool:
        """Whether `start` got to its end."""
        return self.finished or (self.path / MAP).exists()

    @property
    def report(self) -> Path:
        return self.path / REPORT

    @property
    def metrics(self) -> dict[str, Any]:
        return json.loads(self._verified(METRICS).read_bytes())

    @property
    def map(self) -> PhospheneMap:
        stored = read_map(self._verified(MAP) if self.finished else self.path / MAP, MapOptions())
        return migrations.migrate_map(stored.replace(convention=""), self.manifest.legacy)

    def model_files(self) -> list[Path]:
        return [self.path / name for name in (MANIFEST, *(self.manifest.checksums or ()))]

    def checkpoint(self, restart: int) -> Path:
        return self.path / _CHECKPOINTS / f"restart-{restart}.safetensors"

    def weights(self) -> dict[str, Tensor]:
        return migrations.migrate_weights(load_tensors(self._verified(WEIGHTS).read_bytes()), self.manifest.config)

    def trained_on(self) -> TrainedOn:
        sealed = _TRAINED_ON in (self.manifest.checksums or ())
        path = self._verified(_TRAINED_ON) if sealed else self.path / _TRAINED_ON
        pictures = frozenset(path.read_text().split()) if path.exists() else None
        return TrainedOn(self.config.dataset.data, self.manifest.data_fingerprint, pictures)

    def as_origin(self) -> Origin:
        """What a run that starts from this one takes."""
        weights = {key: value for key, value in self.weights().items() if not key.startswith("simulator.")}
        return Origin(weights, self.trained_on().pictures or frozenset())

    def origin(self) -> Origin | None:
        """What this run started from."""
        if (self.path / _FIRST_WEIGHTS).exists():
            return Origin(
                load_tensors((self.path / _FIRST_WEIGHTS).read_bytes()), self.trained_on().pictures or frozenset()
            )
        return Run(self.config.schedule.init).as_origin() if self.config.schedule.init else None

    def _verified(self, name: str) -> Path:
        if self.manifest.checksums is None:
            raise PhosightError(
                f"{self.path} has not finished: continue it with phosight train --resume --out {self.path}"
            )
        path = self.path / name
        if not path.is_file() or _checksum(path) != self.manifest.checksums.get(name):
            raise PhosightError(f"{path} is missing, truncated or changed since the run was saved")
        return path


class Origin(NamedTuple):
    """The weights that a run starts from, and the pictures that they have already seen."""

    weights: dict[str, Tensor]
    trained_on: frozenset[str]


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
