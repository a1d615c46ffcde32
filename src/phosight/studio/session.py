"""What the studio shows, apart from any widget."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from phosight.common.errors import PhosightError
from phosight.data.images import as_bytes, fit
from phosight.deploy.stream import Stream
from phosight.model.model import Model
from phosight.runs.folder import MANIFEST, Run
from phosight.runs.loading import load

PANEL = 256


@dataclass(frozen=True)
class Choice:
    """The page's controls. `cap` and `dropout` are percentages, and `position_error` is degrees."""

    run: str | None
    rule: str
    map: str | None = None
    cap: float = 100
    dropout: float = 0
    position_error: float = 0


def find_runs(given: list[str]) -> dict[str, Path]:
    """Runs by label: those given, which must open, or else the finished ones under `runs/`."""
    for path in given:
        load(path)
    found = [Path(path) for path in given] or [each.parent for each in sorted(Path("runs").glob(f"*/{MANIFEST}"))]
    usable = [path for path in found if given or _opens(path)]
    names = [path.resolve().name for path in usable]
    return {name if names.count(name) == 1 else str(path): path for name, path in zip(names, usable, strict=True)}


def _opens(path: Path) -> bool:
    try:
        return Run(path).finished and not Run(path).manifest.own_parts
    except PhosightError:
        return False


@functools.lru_cache(maxsize=8)
def models(choice: Choice) -> dict[str, Model]:
    """The learned model, if there is a run, and the rule under the same limits and the same map error."""
    main = load(choice.run or choice.rule, map=choice.map)
    stated = main.encoder.patient.budget.active or len(main.map)
    changes = {"max_active": min(max(int(choice.cap * len(main.map) / 100), 1), stated)}
    error = {"position_error": choice.position_error, "failure": choice.dropout / 100}
    patient = main.config.limits.model_dump() | {"map": main.map, "simulator": main.simulator, "size": main.config.size}
    chosen = {"learned": load(main, **changes, **error)} if choice.run else {}
    return chosen | {choice.rule: load(choice.rule, **patient | changes | error)}


class View:
    """Frames in, and out one picture of panels side by side."""

    def __init__(self, choice: Choice) -> None:
        self.choice, self.streams = choice, {name: Stream(model) for name, model in models(choice).items()}
        self.active: dict[str, int] = {}

    @property
    def main(self) -> Model:
        return next(iter(self.streams.values())).model

    @torch.no_grad()
    def show(self, frame: Image.Image, *, fading: bool = False, dt: float | None = None) -> Image.Image:
        panels: list[np.ndarray] = []
        for name, stream in self.streams.items():
            if not fading:
                stream.reset()
            seen = stream(frame, dt)
            image, percept = (torch.from_numpy(part)[None, None] for part in (seen.image, seen.percept))
            panels = panels or [as_bytes(image)[0]]
            panels.append(as_bytes(percept, stream.model.white)[0])
            if name == "learned":
                panels.append(as_bytes(stream.model.decoder(percept))[0])
            self.active[name] = int((seen.stimulation > 0).sum())
        shape = self.main.field.shape(PANEL)
        framed = [np.pad(fit(Image.fromarray(panel), shape), 2, constant_values=110) for panel in panels]
        return Image.fromarray(np.hstack(framed))

    def captions(self) -> list[str]:
        """One for each panel of the last frame."""
        captions = ["Input"]
        for name, count in self.active.items():
            captions.append(f"{name.capitalize()} percept: {count} of {len(self.main.map)} on")
            captions += ["Reconstruction"] * (name == "learned")
        return captions
