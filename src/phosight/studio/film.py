"""A video through both sides, as one film and two tables."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from phosight.data import image_files, playback, video
from phosight.studio import strip
from phosight.studio.captions import download_name, read_out
from phosight.studio.recording import Recording
from phosight.studio.side import Side
from phosight.studio.store import Store
from phosight.studio.strip import Views

_GLIMPSE_SECONDS, _MOST_WORDS = 0.15, 8


class _Playing:
    """One side's way through the video, and the words that its encoder read."""

    def __init__(self, side: Side, recording: Recording) -> None:
        self.side, self.recording, self.words = side, recording, Counter[str]()

    def add(self, frame: video.Frame) -> np.ndarray:
        """Encode a frame, and give its percept."""
        seen = self.side.frame(frame.image, frame.duration)
        self.recording.add(frame.time, seen.stimulation)
        if word := seen.readings.get("read"):
            self.words[str(word)] += 1
        return self.side.panel(seen)

    def told(self, source: str) -> dict[str, str]:
        model, words = self.side.model, " ".join(word for word, _ in self.words.most_common(_MOST_WORDS))
        what = read_out({"read most often": words}) if model.encoder.reads else ""
        return self.recording.told(what, download_name(source, model.name))


def video_views(sides: list[Side], path: Path, results: Store) -> Views:
    total, glimpsed, shape = _frame_count(path), 0.0, None
    with contextlib.ExitStack() as stack:
        film = stack.enter_context(results.adding("film.mp4"))
        add_picture = stack.enter_context(video.video_writer(film))
        playing = [_Playing(side, Recording(side.model, results, stack)) for side in sides]
        for number, frames in enumerate(_frames_for(sides, path)):
            shape = shape or strip.overview_shape(frames[0].image)
            panels = [
                strip.overview(frames[0].image, sides[0], shape),
                *map(_Playing.add, playing, frames, strict=True),
            ]
            add_picture(strip.join(panels), frames[0].time)
            if time.monotonic() - glimpsed > _GLIMPSE_SECONDS:
                yield strip.picture(panels) | {"progress": min(number / total, 1)}
                glimpsed = time.monotonic()
    told = [each.told(path.stem) for each in playing]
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
