"""Videos and animated pictures, read and written a frame at a time."""

import contextlib
import math
import mimetypes
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageSequence

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data import image_files, playback
from phosight.data.grey import to_grey

_CLOCK = Fraction(1, 90_000)
_ROUNDING = 1e-6
# Browsers show a frame of 10 ms or less for 100 ms, and animations are made to look right there.
_SHORTEST_MS, _DEFAULT_MS = 10, 100


@dataclass(frozen=True)
class Frame:
    """A picture, when it appears, and the seconds since the one before."""

    time: float
    duration: float
    image: Image.Image


def is_video(path: Path) -> bool:
    """Whether a file holds a video, or is named like one, so that a damaged one is refused and not skipped."""
    if (mimetypes.guess_type(path.name)[0] or "").startswith("video/"):
        return True
    if not path.is_file():
        return False
    with contextlib.suppress(PhosightError), playback.opened(path):
        return True
    return False


def read_frames(path: Path, side: int, start: float = 0, end: float | None = None) -> Iterator[Frame]:
    """Upright grey frames from `start` up to `end` seconds. Large videos are shrunk to no less than twice `side`."""
    reader, previous = _animation if image_files.is_animation(path) else _video, None
    with contextlib.closing(reader(path, side, start - _ROUNDING, (end or math.inf) - _ROUNDING)) as frames:
        for frame in frames:
            yield frame if previous is None else Frame(frame.time, frame.time - previous, frame.image)
            previous = frame.time
    if previous is None:
        raise PhosightError(f"{path.name} has no frames from {start:g} s" + (f" to {end:g} s" if end else ""))


def _video(path: Path, side: int, start: float, end: float) -> Generator[Frame]:
    with contextlib.ExitStack() as stack:
        video = stack.enter_context(playback.opened(path))
        if not video.seek(start):
            video = stack.enter_context(playback.opened(path))
        for time, frame in video.timed_frames():
            if time >= end:
                return
            if time >= start:
                yield Frame(time, video.period, video.picture(frame, side))


def _animation(path: Path, side: int, start: float, end: float) -> Generator[Frame]:
    with image_files.opened(path) as animation:
        # An animated PNG may begin with a stand-in for viewers that cannot play it.
        milliseconds, stand_ins = 0, int(animation.info.get("default_image", False))
        for number, frame in enumerate(ImageSequence.Iterator(animation)):
            frame.load()
            if number < stand_ins:
                continue
            if milliseconds / 1000 >= end:
                return
            lasts = frame.info["duration"] if frame.info.get("duration", 0) > _SHORTEST_MS else _DEFAULT_MS
            if milliseconds / 1000 >= start:
                yield Frame(milliseconds / 1000, lasts / 1000, to_grey(frame))
            milliseconds += lasts


@contextlib.contextmanager
def video_writer(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield a function that adds an 8-bit grey frame at a time in seconds. The file appears only once whole."""
    with files.atomic(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "ultrafast", "crf": "16"})
        stream.cctx.pix_fmt, stream.time_base, stream.cctx.time_base = "yuv420p", _CLOCK, _CLOCK
        scaler, first, last_tick = av.video.reformatter.VideoReformatter(), None, -1

        def add(picture: np.ndarray, time: float) -> None:
            nonlocal first, last_tick
            # H.264 needs even sides.
            picture = np.pad(picture, [(0, side % 2) for side in picture.shape])
            if first is None:
                first, (stream.cctx.height, stream.cctx.width) = time, picture.shape
            grey = av.VideoFrame.from_ndarray(picture, format="gray")
            frame = scaler.reformat(grey, format="yuv420p", src_color_range="JPEG", dst_color_range="MPEG")
            last_tick = max(round((time - first) / _CLOCK), last_tick + 1)
            frame.pts, frame.time_base = last_tick, _CLOCK
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
