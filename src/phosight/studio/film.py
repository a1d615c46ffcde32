"""A video through both sides, as one film and two tables."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phosight.data import image_files, playback, video
from phosight.implant.stimulation_tables import stimulation_writer
from phosight.studio import strip
from phosight.studio.captions import caption, counted, download_name
from phosight.studio.side import Side
from phosight.studio.store import Store
from phosight.studio.strip import Views

_GLIMPSE_SECONDS = 0.15


def video_views(sides: list[Side], path: Path, results: Store) -> Views:
    total, most, glimpsed, shape = _frame_count(path), np.zeros((len(sides), 2), int), 0.0, None
    with contextlib.ExitStack() as stack:
        film = stack.enter_context(results.adding("film.mp4"))
        add_picture = stack.enter_context(video.video_writer(film))
        tables = [stack.enter_context(results.adding("table.csv")) for _ in sides]
        add_rows = [
            stack.enter_context(stimulation_writer(table, side.model.map.names))
            for table, side in zip(tables, sides, strict=True)
        ]
        for number, frames in enumerate(_frames_for(sides, path)):
            shape = shape or strip.overview_shape(frames[0].image)
            panels = [strip.overview(frames[0].image, sides[0], shape)]
            for side, frame, add_row, counts in zip(sides, frames, add_rows, most, strict=True):
                seen = side.frame(frame.image, frame.duration)
                add_row(f"{frame.time:.6f}", seen.stimulation)
                np.maximum(counts, counted(side.model, seen.stimulation), out=counts)
                panels.append(side.panel(seen))
            add_picture(strip.join(panels), frames[0].time)
            if time.monotonic() - glimpsed > _GLIMPSE_SECONDS:
                yield strip.picture(panels) | {"progress": min(number / total, 1)}
                glimpsed = time.monotonic()
    told = [
        caption(side.model, counts, moving=True)
        | {"table": Store.address(table), "name": download_name(path.stem, side.model.name)}
        for side, counts, table in zip(sides, most, tables, strict=True)
    ]
    yield {"video": Store.address(film), "regions": strip.regions(panels), "sides": told}


def _frames_for(sides: list[Side], path: Path) -> Iterator[list[video.Frame]]:
    """Each side's frames at the size that `encode` would give it. A size that both want is decoded once."""
    sizes = list({side.detail for side in sides})
    for frames in zip(*(video.read_frames(path, size) for size in sizes), strict=True):
        yield [frames[sizes.index(side.detail)] for side in sides]


def _frame_count(path: Path) -> int:
    """Near enough for a progress bar, and without decoding."""
    if image_files.is_animation(path):
        with image_files.opened(path) as animation:
            return getattr(animation, "n_frames", 1)
    with playback.opened(path) as film:
        return max(sum(1 for _ in film.container.demux(film.stream)), 1)
