"""Video files, read and written a frame at a time."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from phosight.common import bounds, files
from phosight.common.errors import PhosightError

SUFFIXES = {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts"}
_CLOCK = Fraction(1, 90_000)
_LOCAL_FORMATS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf", "protocol_whitelist": "file"}


@dataclass(frozen=True)
class Frame:
    time: float
    duration: float
    image: Image.Image


def read_frames(path: Path, side: int, start: float = 0, end: float | None = None) -> Iterator[Frame]:
    """Upright grey frames from `start` up to `end` seconds, shrunk until the shorter side is about twice `side`."""
    try:
        with av.open(str(path), options=_LOCAL_FORMATS) as container:
            if not container.streams.video:
                raise PhosightError(f"{path.name} holds no video")
            yield from _decode(container, path.name, side, start, end)
    except av.FFmpegError as error:
        raise PhosightError(
            f"cannot read {path.name}: it is truncated, damaged or no video ({error.strerror})"
        ) from None


def _decode(
    container: "av.container.InputContainer", name: str, side: int, start: float, end: float | None
) -> Iterator[Frame]:
    stream = container.streams.video[0]
    bounds.check(stream.width * stream.height, bounds.IMAGE_PIXELS, f"pixels in a frame of {name}")
    stream.thread_type = "AUTO"
    tick, nominal = float(stream.time_base or _CLOCK), 1 / float(stream.guessed_rate or 25)
    origin, pixel_aspect = stream.start_time or 0, float(stream.sample_aspect_ratio or 1)
    if start:
        container.seek(origin + int(start / tick), stream=stream)
    scaler, time, shown = av.video.reformatter.VideoReformatter(), -nominal, 0
    for frame in container.decode(stream):
        previous, time = time, time + nominal if frame.pts is None else (frame.pts - origin) * tick
        if end is not None and time >= end - 1e-9:
            break
        if time >= start - 1e-9:
            scale = min(1, 2 * side / min(frame.width, frame.height))
            size = max(1, round(frame.width * scale * pixel_aspect)), max(1, round(frame.height * scale))
            grey = scaler.reformat(frame, *size, "gray", interpolation="AREA", dst_color_range="JPEG").to_ndarray()
            upright = Image.fromarray(np.rot90(grey, round(frame.rotation / 90)))
            yield Frame(time, time - previous if shown and time > previous else nominal, upright)
            shown += 1
    else:
        promised = stream.duration * tick if stream.duration else _tagged_duration(stream)
        last = (frame.duration or 0) * tick if time >= 0 else 0
        if time + max(last, nominal) < promised - max(3 * nominal, 0.2):
            raise PhosightError(f"{name} is truncated: it ends at {max(time, 0):.2f} s of {promised:.2f} s")
    if not shown:
        raise PhosightError(f"{name} has no frames from {start:g} s" + (f" to {end:g} s" if end is not None else ""))


def _tagged_duration(stream: "av.VideoStream") -> float:
    """Matroska keeps a stream's length in a tag."""
    hours, minutes, seconds = stream.metadata.get("DURATION", "0:0:0").split(":")
    return 3600 * float(hours) + 60 * float(minutes) + float(seconds)


@contextlib.contextmanager
def video_writer(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yield a function that adds an 8-bit grey frame at a time in seconds. The file appears only once whole."""
    with files.atomic(path) as scratch, av.open(str(scratch), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "ultrafast", "crf": "16"})
        stream.pix_fmt, stream.time_base, stream.codec_context.time_base = "yuv420p", _CLOCK, _CLOCK
        scaler, first, last_tick = av.video.reformatter.VideoReformatter(), None, -1

        def add(picture: np.ndarray, time: float) -> None:
            nonlocal first, last_tick
            # H.264 needs even sides.
            picture = np.pad(picture, [(0, side % 2) for side in picture.shape])
            if first is None:
                first, (stream.height, stream.width) = time, picture.shape
            grey = av.VideoFrame.from_ndarray(picture, format="gray")
            frame = scaler.reformat(grey, format="yuv420p", src_color_range="JPEG", dst_color_range="MPEG")
            last_tick = max(round((time - first) / _CLOCK), last_tick + 1)
            frame.pts, frame.time_base = last_tick, _CLOCK
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
