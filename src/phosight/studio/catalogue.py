"""What the page can choose from, and the two models that a choice stands for."""

import functools
import re
from pathlib import Path
from typing import Any, get_args

import numpy as np

from phosight.common import bounds
from phosight.common.devices import Runtime, pick_device
from phosight.common.errors import PhosightError
from phosight.encoders import named_encoders
from phosight.implant import cortex, retina
from phosight.implant.arrays import DEVICES
from phosight.implant.layouts import EXAMPLES
from phosight.implant.map_error import MapError
from phosight.implant.map_options import MapOptions
from phosight.model.model import Model
from phosight.runs.folder import MANIFEST, Run
from phosight.runs.loading import is_named, open_model
from phosight.simulators import SIMULATORS
from phosight.studio.controls import ModelControls
from phosight.studio.store import Store

_RUNS = Path("runs")
_FIRST_SHOWN = ("search", "threshold", "dither")
_CONVENTIONS = {
    "angle_origin": get_args(MapOptions.model_fields["angle_origin"].annotation),
    "hemisphere": get_args(cortex.Hemisphere),
    "cortex_model": get_args(cortex.CortexModel),
    "eye": get_args(retina.Eye),
}
_SIZED_LAYOUT = re.compile(r"[\w -]+(:[\dxX ]+|, ?\w+=[\d.]+)(, ?\w+=[\d.]+)*")
Pair = tuple[Model, Model]


class Catalogue:
    """The encoders that were `given`, which must open, the runs that are now under `runs/`, and the named encoders."""

    def __init__(self, given: list[str], device: str | None, uploads: Store) -> None:
        self.given, self.uploads = list(dict.fromkeys(given)), uploads
        self.device = pick_device(Runtime.parse({"device": device or "cpu"}).device).type
        for encoder in self.given:
            open_model(encoder, {}, quiet=True)
        # Each step is kept, so that a control redoes only the steps that it touches.
        kept = functools.lru_cache(maxsize=3)
        self._uncapped, self._capped, self._pair = map(kept, (self._open_uncapped, self._open_capped, self._open_pair))

    def choices(self) -> dict[str, Any]:
        runs, names = self._runs(), [name for name in named_encoders() if is_named(name)]
        first = [*(self.given or runs[:1]), *(name for name in _FIRST_SHOWN if name in names), *names]
        return {
            "runs": {run: _version(run) for run in runs},
            "names": names,
            "first": list(dict.fromkeys(first))[:2],
            "labels": _labels(runs),
            "settings": {"implant": _layouts(), "simulator": list(SIMULATORS)} | _CONVENTIONS,
            "upload_bytes": bounds.UPLOAD_BYTES,
        }

    def pair(self, controls: ModelControls) -> Pair:
        """The left and the right model. A run that has been trained again is read again."""
        # The page may name only what it was offered, so that it can never make the studio read another path.
        for encoder in (controls.left, controls.right):
            if not is_named(encoder) and encoder not in self._runs():
                raise PhosightError(f"{encoder} is no finished run that the studio knows: choose another encoder")
        if (
            controls.layout is not None
            and controls.layout not in _layouts()
            and not _SIZED_LAYOUT.fullmatch(controls.layout)
        ):
            raise PhosightError(f"{controls.layout!r} is no layout: write it like {EXAMPLES}")
        map_file = self.uploads[controls.map_file] if controls.map_file else None
        return self._pair(controls, map_file, (_version(controls.left), _version(controls.right)))

    def _runs(self) -> list[str]:
        """Those given, then the others, newest first."""
        given = [encoder for encoder in self.given if not is_named(encoder)]
        known = {Path(run).expanduser().resolve() for run in given}
        found = [str(each.parent) for each in _RUNS.glob(f"*/{MANIFEST}") if each.parent.resolve() not in known]
        return given + sorted((run for run in found if _opens(run, _version(run))), key=_version, reverse=True)

    def _open_pair(self, controls: ModelControls, map_file: Path | None, versions: object) -> Pair:
        left, right = self._capped(controls.changed(dropout=0, position_error=0), map_file, versions)
        return _with_map_error(left, controls.map_error), _with_map_error(right, controls.map_error)

    def _open_capped(self, controls: ModelControls, map_file: Path | None, versions: object) -> Pair:
        left, right = self._uncapped(controls.changed(cap=100), map_file, versions)
        return _capped(left, controls.cap), _capped(right, controls.cap)

    def _open_uncapped(self, controls: ModelControls, map_file: Path | None, versions: object) -> Pair:
        changes = {"map": map_file or controls.layout, "simulator": controls.simulator, "device": self.device}
        changes |= controls.reading.model_dump(exclude_none=True)
        # A run leads, because it brings a patient.
        right_leads = is_named(controls.left) and not is_named(controls.right)
        first, second = (controls.right, controls.left) if right_leads else (controls.left, controls.right)
        leader = open_model(first, changes, quiet=True)
        if not is_named(first):
            changes = _same_patient(leader) if is_named(second) else _same_map(leader, controls)
        follower = open_model(second, changes | {"device": self.device}, quiet=True)
        return (follower, leader) if right_leads else (leader, follower)


def _same_patient(run: Model) -> dict[str, Any]:
    """Beside a run, a named encoder gets that run's map, simulator and limits."""
    limits = run.config.limits
    stated = limits.model_dump(exclude=None if limits.uses_pattern(run.map) else {"raster_pattern"})
    return stated | {"map": run.map, "simulator": run.simulator, "size": run.config.size}


def _same_map(run: Model, controls: ModelControls) -> dict[str, Any]:
    """A second run keeps its own patient, but an uploaded map is read only once, so both read it alike."""
    return {"map": run.map if controls.map_file else controls.layout, "simulator": controls.simulator}


def _capped(model: Model, percent: float) -> Model:
    """The page's cap can only lower the model's own."""
    cap = max(int(percent * len(model.map) / 100), 1)
    is_lower = cap < (model.encoder.patient.budget.active or len(model.map))
    return open_model(model, {"max_active": cap} if is_lower else {}, quiet=True)


def _with_map_error(model: Model, error: MapError) -> Model:
    """As `open_model` draws it, but around the same encoder, which knows nothing of it and may be slow to prepare."""
    wrong = Model(model.setup, model.encoder, model.decoder)
    wrong.name, wrong.trained_on = model.name, model.trained_on
    wrong.add_module("simulator", model.simulator.with_map_error(error, np.random.default_rng(0)))
    return wrong


def _labels(runs: list[str]) -> dict[str, str]:
    """A run goes by its folder's name, unless that could be mistaken for another encoder."""
    names = [Path(run).resolve().name for run in runs]
    taken = names + named_encoders()
    return {run: name if taken.count(name) == 1 else run for run, name in zip(runs, names, strict=True)}


def _layouts() -> list[str]:
    return [*EXAMPLES.split(", "), *DEVICES]


def _version(encoder: str) -> float:
    manifest = Path(encoder).expanduser() / MANIFEST
    return manifest.stat().st_mtime if manifest.is_file() else 0


@functools.cache
def _opens(path: str, version: float) -> bool:
    try:
        run = Run(path)
    except PhosightError:
        return False
    return run.finished and not run.manifest.own_parts
