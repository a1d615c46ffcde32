"""Decoding a video as a player shows it: upright, on a clock that only goes forward, and never cut short in silence."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.common.progress import log

# FFmpeg picks the format by content. Playlists and scripts, which name other files or hosts, are not on offer,
# and since it is handed an open file it needs no protocol.
_SELF_CONTAINED = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,nut,mxf,dv,rm,wtv,ivf,cine,ser,dhav,yuv4mpegpipe,"
    "h264,hevc,mpegvideo,m4v,obu,mjpeg",
    "protocol_whitelist": "none",
}
# These store when a frame is decoded, and FFmpeg's guess at when it is shown is out of order with B-frames.
_DECODING_TIMES = {"avi", "asf"}
_COVER = av.stream.Disposition.attached_pic
_LEAD_SECONDS = 1
"""How far ahead of `start` to seek, since frames just after a keyframe may depend on those before it."""
_LONGEST_STEP_BACK, _LONGEST_STEP_ON = 0.5, 10
"""Seconds past which a step of the clock is a join between two recordings."""
_LAST_FRAMES = 4


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Playback]:
    """The video in a file. Whatever goes wrong in decoding it names the file."""
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=_SELF_CONTAINED) as source,
        ):
            yield Playback(source, path.name)
    except (av.FFmpegError, OSError) as error:
        raise PhosightError(
            f"cannot read {path.name}: it is truncated, damaged, or neither a picture nor a video ({error.strerror})"
        ) from None


def _display_matrix(frame: av.VideoFrame) -> np.ndarray:
    """The part that turns and mirrors, 2 by 2."""
    try:
        stored = frame.side_data.get("DISPLAYMATRIX")
    except ValueError:
        # PyAV refuses all of a frame's side data if one kind is new to it. It still gives the angle.
        cos, sin = np.cos(np.radians(frame.rotation)), np.sin(np.radians(frame.rotation))
        return np.array([[cos, -sin], [sin, cos]])
    return np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2] if stored else np.eye(2)


class Playback:
    """One pass through a video. Times are seconds from its first frame."""

    def __init__(self, container: av.container.InputContainer, name: str) -> None:
        moving = [each for each in container.streams.video if not each.disposition & _COVER]
        if not moving or not moving[0].cctx:
            raise PhosightError(f"{name} holds no video that can be decoded")
        self.container, self.stream, self.name = container, moving[0], name
        decoder = self.stream.cctx
        bounds.check(decoder.width * decoder.height, bounds.IMAGE_PIXELS, f"pixels in a frame of {name}")
        # With threads, the decoder only sometimes marks a damaged frame, which may be the one sign of a cut.
        decoder.thread_type = "NONE"
        self.tick, self.period = float(self.stream.time_base or 0), 1 / float(self.stream.guessed_rate or 25)
        self.may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self.scaler, self.ends_damaged = av.video.reformatter.VideoReformatter(), False
        frames = self._decoded()
        if (first := next(frames, None)) is None:
            raise PhosightError(f"{name} is truncated or damaged: it has no frames")
        self.frames, self.origin = itertools.chain([first], frames), self._stamp(first)
        self.matrix = _display_matrix(first)

    def seek(self, start: float) -> bool:
        """Skip ahead where the container's times can be trusted. False means that the pass must be begun again."""
        if start <= _LEAD_SECONDS or self.origin is None or self.may_jump:
            return True
        try:
            self.container.seek(int((self.origin + start - _LEAD_SECONDS) / self.tick), stream=self.stream)
        except av.FFmpegError:
            return False
        frames = self._decoded()
        if (first := next(frames, None)) is None or (stamp := self._stamp(first)) is None:
            return False
        self.frames = itertools.chain([first], frames)
        return stamp - self.origin <= start

    def timed_frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """The remaining frames, with rising times."""
        time, origin, since_damage = -self.period, self.origin or 0, _LAST_FRAMES
        for number, frame in enumerate(self.frames):
            stamp = self._stamp(frame)
            step = self.period if stamp is None else stamp - origin - time
            if number and (step < -_LONGEST_STEP_BACK or (self.may_jump and step > _LONGEST_STEP_ON)):
                origin, step = origin + step - self.period, self.period
            time += step if step > 1e-5 else self.period / 2
            if frame.is_corrupt and since_damage >= _LAST_FRAMES:
                log.warning(f"{self.name} is damaged at {time:.2f} s")
            since_damage = 0 if frame.is_corrupt else since_damage + 1
            yield time, frame
        promised, reached = self._promised_end(), origin + time + max((frame.duration or 0) * self.tick, self.period)
        if self.ends_damaged or since_damage < _LAST_FRAMES or reached < promised - max(3 * self.period, 0.2):
            raise PhosightError(f"{self.name} is truncated at {time:.2f} s: copy it again, or give an earlier --end")

    def picture(self, frame: av.VideoFrame, side: int) -> Image.Image:
        """A frame upright and grey, with square pixels, shrunk until its shorter side is about twice `side`."""
        scale, aspect = min(1, 2 * side / min(frame.width, frame.height)), float(self.stream.sample_aspect_ratio or 1)
        size = max(1, round(frame.width * scale * aspect)), max(1, round(frame.height * scale))
        grey = self.scaler.reformat(
            frame, *size, "gray", interpolation="AREA", src_color_range=frame.color_range, dst_color_range="JPEG"
        ).to_ndarray()
        # The display matrix shows the stored point (x, y) at (ax + cy, bx + dy).
        (a, b), (c, d) = self.matrix
        grey, across, down = (grey.T, c, b) if abs(b) > abs(a) else (grey, a, d)
        return Image.fromarray(grey[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1])

    def _decoded(self) -> Iterator[av.VideoFrame]:
        begun = False
        for packet in self.container.demux(self.stream):
            self.ends_damaged = packet.is_corrupt if packet.size else self.ends_damaged
            try:
                frames = self.stream.decode(packet)
            except av.InvalidDataError:
                # A recording of a broadcast starts between keyframes.
                if begun or not self.may_jump:
                    raise
                continue
            begun = begun or bool(frames)
            yield from frames

    def _stamp(self, frame: av.VideoFrame) -> float | None:
        ticks = frame.dts if self.container.format.name in _DECODING_TIMES else frame.pts
        return None if ticks is None else ticks * self.tick

    def _promised_end(self) -> float:
        """The stamp at which the container says that the video ends; 0 if it only estimates, or counts the sound."""
        if self.may_jump or self.container.format.name == "asf":
            return 0
        if self.container.format.name == "avi":
            return self.stream.frames * self.tick
        if self.stream.duration:
            return (min(self.stream.start_time or 0, 0) + self.stream.duration) * self.tick
        # Matroska keeps it in a tag.
        hours, minutes, seconds = self.stream.metadata.get("DURATION", "0:0:0").split(":")
        return 3600 * float(hours) + 60 * float(minutes) + float(seconds)
