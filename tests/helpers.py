import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np

from phosight.data.sources import DataSettings, Source
from phosight.model.assembly import build_model
from phosight.model.setup import settle

TINY = {"size": 32, "map": "grid:8x8", "steps": 6, "batch": 4, "width": 16, "device": "cpu"}
ROOT = Path(__file__).parent.parent


def untrained(**settings):
    return build_model(settle({}, inherited=settings))


def source(data, shape, labelled=False, clip_length=0, fps=35):
    clips = {"video": True, "clip_seconds": clip_length / fps, "fps": fps} if clip_length else {}
    return Source(DataSettings(data=str(data), **clips), shape, labelled)


def scene(rng):
    labels = np.zeros((48, 64), np.uint8)
    for region in range(1, 4):
        top, left = rng.integers(0, 32), rng.integers(0, 44)
        labels[top : top + 16, left : left + 20] = region
    return rng.permutation([20, 90, 160, 230]).astype(np.uint8)[labels], labels


def python(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ, timeout=240)


def write_video(path, milliseconds, rotation=0, options=None):
    """A clip whose top left quarter is white, with frames at the given times."""
    from fractions import Fraction

    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream("libx264", rate=25)
        stream.cctx.width, stream.cctx.height, stream.cctx.time_base = 64, 64, Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for time in milliseconds:
            picture = np.random.default_rng(time).integers(0, 12, (64, 64), dtype=np.uint8)
            picture[:32, :32] = 255
            frame = av.VideoFrame.from_ndarray(picture, format="gray")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
