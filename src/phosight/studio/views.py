"""From the controls to views. A view holds the percepts, their captions and their downloads, all from one pass."""

import contextlib
import functools
import io
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from phosight.common.errors import PhosightError
from phosight.data import image_files, images, playback, video
from phosight.deploy.stream import Seen
from phosight.implant.stimulation_tables import stimulation_writer
from phosight.studio import strip
from phosight.studio.captions import caption, counted, download_name
from phosight.studio.catalogue import Catalogue
from phosight.studio.controls import Controls
from phosight.studio.example import write_example
from phosight.studio.side import Side
from phosight.studio.store import Store

View = dict[str, Any]
Views = Generator[View, None, None]
"""Glimpses, each with its `progress`, and then the finished view. Closing it cancels the work."""
_GLIMPSE_SECONDS = 0.15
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
        if controls.take:
            yield self._camera(sides, camera_frame)
        elif images.is_still(path):
            yield self._still(sides, path)
        else:
            yield from self._video(sides, path)

    def _still(self, sides: list[Side], path: Path) -> View:
        pictures = [self._open_grey(path, side.detail) for side in sides]
        seen = [side.still(picture) for side, picture in zip(sides, pictures, strict=True)]
        return self._one_frame(sides, pictures[0], seen, path.name)

    def _camera(self, sides: list[Side], content: bytes) -> View:
        try:
            picture = Image.open(io.BytesIO(content), formats=["JPEG"]).convert("L")
        except (OSError, Image.DecompressionBombError):
            raise PhosightError("the camera sent no picture") from None
        # A take goes on while the eye moves, and starts from rest when anything else changes.
        controls, now = sides[0].controls, time.monotonic()
        take = self._take(controls.changed(gaze=(0, 0)), *(side.model for side in sides))
        for side, earlier in zip(sides, take.sides, strict=False):
            side.stream = earlier.stream
        dt = None if take.last_frame is None else min(max(now - take.last_frame, 1e-3), _LONGEST_FRAME)
        take.sides, take.last_frame = sides, now
        return self._one_frame(sides, picture, [side.frame(picture, dt) for side in sides], "camera")

    def _one_frame(self, sides: list[Side], picture: Image.Image, seen: list[Seen], source: str) -> View:
        panels = [strip.overview(picture, sides[0], strip.overview_shape(picture)), *map(Side.panel, sides, seen)]
        told = []
        for side, each in zip(sides, seen, strict=True):
            with stimulation_writer(self._table, side.model.map.names) as add_row:
                add_row(source, each.stimulation)
            table = strip.data_url(self._table.read_bytes(), "text/csv")
            words = caption(side.model, counted(side.model, each.stimulation))
            told.append(words | {"table": table, "name": download_name(source, side.model.name)})
        return _picture(panels) | {"source": source, "sides": told, "habituates": _habituates(sides)}

    def _video(self, sides: list[Side], path: Path) -> Views:
        total, most, glimpsed = _frame_count(path), np.zeros((len(sides), 2), int), 0.0
        with contextlib.ExitStack() as stack:
            film, *tables = (stack.enter_context(self.results.adding(name)) for name in ("a.mp4", "a.csv", "a.csv"))
            add_picture = stack.enter_context(video.video_writer(film))
            add_rows = [
                stack.enter_context(stimulation_writer(table, side.model.map.names))
                for table, side in zip(tables, sides, strict=True)
            ]
            # Each side gets the frames at the size that `encode` would give it, and a size is decoded once.
            readers = {side.detail: video.read_frames(path, side.detail) for side in sides}
            for number, frames in enumerate(zip(*readers.values(), strict=True)):
                frame, pictures = frames[0], {size: each.image for size, each in zip(readers, frames, strict=True)}
                if not number:
                    shape = strip.overview_shape(frame.image)
                seen = [side.frame(pictures[side.detail], frame.duration) for side in sides]
                for add_row, each in zip(add_rows, seen, strict=True):
                    add_row(f"{frame.time:.6f}", each.stimulation)
                most = np.maximum(most, [counted(s.model, e.stimulation) for s, e in zip(sides, seen, strict=True)])
                panels = [strip.overview(frame.image, sides[0], shape), *map(Side.panel, sides, seen)]
                add_picture(strip.join(panels), frame.time)
                if time.monotonic() - glimpsed > _GLIMPSE_SECONDS:
                    glimpsed = time.monotonic()
                    yield _picture(panels) | {"source": path.name, "progress": min(number / total, 1)}
        told = [
            caption(side.model, counts, moving=True)
            | {"table": _result_url(table), "name": download_name(path.name, side.model.name)}
            for side, counts, table in zip(sides, most, tables, strict=True)
        ]
        shown = {"video": _result_url(film), "regions": strip.regions(panels)}
        yield shown | {"source": path.name, "sides": told, "habituates": _habituates(sides)}


def _picture(panels: Sequence[np.ndarray]) -> View:
    return {"picture": strip.png_url(strip.join(panels)), "regions": strip.regions(panels)}


def _habituates(sides: Sequence[Side]) -> bool:
    return any(side.model.simulator.habituates for side in sides)


def _result_url(path: Path) -> str:
    return f"results/{Store.key(path)}"


def _frame_count(path: Path) -> int:
    """Near enough for a progress bar, and without decoding."""
    if image_files.is_animation(path):
        with image_files.opened(path) as animation:
            return getattr(animation, "n_frames", 1)
    with playback.opened(path) as film:
        return max(sum(1 for _ in film.container.demux(film.stream)), 1)
