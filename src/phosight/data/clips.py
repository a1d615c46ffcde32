"""Clips for training through time: moving letters, video files and folders of frames."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import filterfalse, groupby
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from phosight.common import files
from phosight.data import images, video
from phosight.data.cache import Cache
from phosight.data.letters import LetterSet
from phosight.data.listing import NOT_PICTURES, list_folder
from phosight.data.sets import Batch, ImageSet
from phosight.implant.field import Shape

WINDOW = 2
"""Frames that one training step backpropagates through."""
_LETTER_CLIPS = 12
_TOP_SPEED = 0.3


class ClipSet(ImageSet):
    """Clips of `length` frames. Training follows several at once, each at another point of its course."""

    @abstractmethod
    def frames(self, clip: int, seed: Sequence[int] | None, numbers: Sequence[int]) -> list[np.ndarray]:
        """Some frames of a clip: varied by `seed`, or always the same without one."""

    def take(self, indices: Sequence[int], rng: np.random.Generator | None) -> Batch:
        clips = np.array([self.frames(index, None, range(self.length)) for index in indices])
        names = [f"clip {index + 1}/{frame + 1}" for frame in range(self.length) for index in indices]
        return _batch(clips, names, [True] * len(indices))

    def draw(self, count: int, seed: Sequence[int], step: int) -> Batch:
        streams, windows = max(count // WINDOW, 1), max(self.length // WINDOW, 1)
        clips, fresh = [], []
        for stream in range(streams):
            number, window = divmod(step + stream * windows // streams, windows)
            clip_seed = [*seed, stream, number]
            numbers = [min(window * WINDOW + offset, self.length - 1) for offset in range(WINDOW)]
            clips.append(self.frames(int(np.random.default_rng(clip_seed).integers(len(self))), clip_seed, numbers))
            fresh.append(window == 0)
        return _batch(np.array(clips), [], fresh)

    def batches(self, most: int | None = None, size: int = 1) -> Iterator[Batch]:
        return super().batches(most and math.ceil(most / self.length), 1)


def _batch(clips: np.ndarray, names: list[str], fresh: list[bool]) -> Batch:
    frames = images.as_batch(clips.swapaxes(0, 1).reshape(-1, *clips.shape[2:]))
    return Batch(frames, frames, names, torch.tensor(fresh))


class MovingLetters(ClipSet):
    """A letter drifts and bounces, and becomes another every second."""

    def __init__(self, letters: LetterSet, length: int, fps: float) -> None:
        self.letters, self.length, self.fps = letters, length, fps

    def __len__(self) -> int:
        return _LETTER_CLIPS

    def frames(self, clip: int, seed: Sequence[int] | None, numbers: Sequence[int]) -> list[np.ndarray]:
        rng = np.random.default_rng([clip, *(seed or ())])
        start, speed = rng.random(2), rng.uniform(-_TOP_SPEED, _TOP_SPEED, 2)
        order = rng.integers(len(self.letters), size=int(self.length / self.fps) + 1)
        times = [number / self.fps for number in numbers]
        places = [1 - np.abs((start + speed * time) % 2 - 1) for time in times]
        glyphs = [self.letters.glyphs[order[int(time)]] for time in times]
        return [self.letters.picture(glyph, *place) for glyph, place in zip(glyphs, places, strict=True)]


class RecordedClips(ClipSet):
    """Consecutive pieces of recordings, read from their caches on disk."""

    def __init__(self, pieces: list[tuple[Path, range]], shape: Shape, length: int) -> None:
        self.shape, self.length = shape, min(length, max(len(span) for _, span in pieces))
        starts = [(cache, span[: len(span) - self.length + 1 : self.length], span) for cache, span in pieces]
        self.clips = [(cache, start) for cache, firsts, span in starts if len(span) >= self.length for start in firsts]

    def __len__(self) -> int:
        return len(self.clips)

    def frames(self, clip: int, seed: Sequence[int] | None, numbers: Sequence[int]) -> list[np.ndarray]:
        cache, start = self.clips[clip]
        recording = np.memmap(cache, np.uint8, "r").reshape(-1, *self.shape)
        mirror = -1 if seed and np.random.default_rng([*seed, 1]).random() < 0.5 else 1
        return [np.array(recording[start + number, :, ::mirror]) for number in numbers]


def find_recordings(root: Path) -> list[list[Path]]:
    """Each video or animation, and the stills of each folder. What else is there is counted aloud."""
    if root.is_file():
        return [[root]]
    listing = list_folder(root)
    videos = {*filter(video.is_video, listing.skipped[NOT_PICTURES]), *filterfalse(images.is_still, listing.pictures)}
    listing.skipped["files that are neither pictures nor videos"] = list(
        set(listing.skipped.pop(NOT_PICTURES)) - videos
    )
    listing.report()
    stills = sorted(set(listing.pictures) - videos, key=lambda path: (path.parent.parts, len(path.name), path.name))
    folders = [list(frames) for _, frames in groupby(stills, key=lambda path: path.parent)]
    return [[path] for path in sorted(videos, key=lambda path: path.parts)] + folders


def cache_recording(paths: list[Path], shape: Shape, fps: float) -> tuple[Path, range]:
    """Decode a recording once, at `fps`; images count as one frame each."""
    cache = Cache("clips")
    entry = cache.entry([files.existing(path, "recording").resolve() for path in paths], shape, fps, suffix=".bin")
    if not entry.exists():
        with files.atomic(entry) as scratch, scratch.open("wb") as out:
            for picture in _pictures(paths, max(shape), fps):
                out.write(images.fit(picture, shape).tobytes())
        cache.trim()
    return entry, range(entry.stat().st_size // math.prod(shape))


def _pictures(paths: list[Path], side: int, fps: float) -> Iterator[Image.Image]:
    if paths[1:] or images.is_still(paths[0]):
        yield from (images.open_grey(path, side) for path in paths)
        return
    count = 0
    for frame in video.read_frames(paths[0], side):
        while count / fps <= frame.time + 1e-6:
            yield frame.image
            count += 1
