"""From the controls to views. A view holds the percepts, their captions and their downloads, all from one pass."""

import contextlib
import functools
import io
import time
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from phosight.common.errors import PhosightError
from phosight.data import images
from phosight.deploy.stream import Seen
from phosight.implant.stimulation_tables import stimulation_writer
from phosight.studio import strip
from phosight.studio.captions import caption, counted, download_name, read_out
from phosight.studio.catalogue import Catalogue
from phosight.studio.controls import Controls
from phosight.studio.example import write_example
from phosight.studio.film import video_views
from phosight.studio.side import Side
from phosight.studio.store import Store
from phosight.studio.strip import View, Views
from phosight.studio.word import word_views

_LONGEST_FRAME = 0.25
"""A camera frame is never taken to last longer, since waiting is not stimulation."""
_TAKES = 4


@dataclass
class _Take:
    sides: list[Side]
    last_frame: float | None = None


class Viewer:
    def __init__(self, catalogue: Catalogue, uploads: Store, results: Store, folder: Path) -> None:
        self.catalogue, self.uploads, self.results = catalogue, uploads, results
        self.example, self._table = folder / "example.png", folder / "table.csv"
        write_example(self.example)
        self._open_grey = functools.lru_cache(maxsize=2)(images.open_grey)
        self._take = functools.lru_cache(maxsize=_TAKES)(lambda *_: _Take([]))

    def views(self, controls: Controls, camera_frame: bytes) -> Views:
        sides = [Side(model, controls) for model in self.catalogue.pair(controls.models)]
        path = self.uploads[controls.file] if controls.file else self.example
        if controls.word is not None:
            source, views = "", word_views(controls.word, sides[0].model, self.results)
        elif controls.take:
            source, views = "camera", self._camera(sides, camera_frame)
        elif images.is_still(path):
            source, views = path.name, self._still(sides, path)
        else:
            source, views = path.name, video_views(sides, path, self.results)
        shared = {"source": source, "habituates": any(side.model.simulator.habituates for side in sides)}
        with contextlib.closing(views):
            yield from (view | shared for view in views)

    def _still(self, sides: list[Side], path: Path) -> Views:
        pictures = [self._open_grey(path, side.detail) for side in sides]
        yield self._one_frame(sides, pictures[0], list(map(Side.still, sides, pictures, strict=True)), path.name)

    def _camera(self, sides: list[Side], content: bytes) -> Views:
        try:
            picture = Image.open(io.BytesIO(content), formats=["JPEG"]).convert("L")
        except OSError, Image.DecompressionBombError:
            raise PhosightError("the camera sent no picture") from None
        # A take goes on while the eye moves, and starts from rest when anything else changes.
        controls, now = sides[0].controls, time.monotonic()
        take = self._take(controls.changed(gaze=(0, 0)), *(side.model for side in sides))
        for side, earlier in zip(sides, take.sides, strict=False):
            side.stream = earlier.stream
        dt = None if take.last_frame is None else min(max(now - take.last_frame, 1e-3), _LONGEST_FRAME)
        take.sides, take.last_frame = sides, now
        yield self._one_frame(sides, picture, [side.frame(picture, dt) for side in sides], "camera")

    def _one_frame(self, sides: list[Side], picture: Image.Image, seen: list[Seen], source: str) -> View:
        panels = [
            strip.overview(picture, sides[0], strip.overview_shape(picture)),
            *map(Side.panel, sides, seen, strict=True),
        ]
        told = []
        for side, each in zip(sides, seen, strict=True):
            with stimulation_writer(self._table, side.model.map.names) as add_row:
                add_row(source, each.stimulation)
            table = strip.data_url(self._table.read_bytes(), "text/csv")
            words = caption(side.model, counted(side.model, each.stimulation), what=read_out(each.readings))
            told.append(words | {"table": table, "name": download_name(Path(source).stem, side.model.name)})
        return strip.picture(panels) | {"sides": told}
