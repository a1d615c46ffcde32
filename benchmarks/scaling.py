"""Times of commands and functions, small and large, on generated inputs. Usage: scaling.py [PHOTO_COUNT ...]"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import milliseconds, peak_megabytes

import phosight
from phosight.data.sources import Source
from phosight.data.video import video_writer
from phosight.implant.map_files import map_csv


def once(label: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{label}: {time.perf_counter() - start:.2f} s (peak so far {peak_megabytes():.0f} MB)", flush=True)


def command(line: str) -> None:
    once(
        f"phosight {line}",
        partial(subprocess.run, [sys.executable, "-m", "phosight", *line.split()], capture_output=True, check=True),
    )


def picture(width: int, height: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60), dtype=np.uint8)).resize((width, height))


def main(photo_counts: list[int]) -> None:
    picture(6000, 4000).convert("RGB").save("large.jpg")
    picture(1600, 1200).convert("RGB").save("photo.jpg")
    command("--help")
    command("train --steps 10 --out run")
    command("map utah:4 --plot map.png")
    command("encode run large.jpg --out large")
    command("simulate large/stimulation.csv --map run --out again")
    once("read_image, 24 megapixels", partial(phosight.read_image, "large.jpg"))
    image = phosight.read_image("photo.jpg")
    phosight.load("run")
    for count in (10, 100, 1000, 10_000):
        Path("map.csv").write_text(map_csv(phosight.open_map(f"quadrant:{count}")))
        once(
            f"{count} electrodes, from a map file to a stimulation",
            lambda: phosight.load("run", map="map.csv").encoder(image),
        )
        stream = phosight.Stream("run", map="map.csv")
        print(f"{count} electrodes, Stream: {milliseconds(partial(stream, image), 0.2):.1f} ms a frame")
    for side in (64, 256, 1024):
        simulator = phosight.GaussianSimulator(phosight.open_map("paper"), side)
        print(f"{side} px, simulator: {milliseconds(partial(simulator, torch.ones(1, 1024)), 0.2):.2f} ms a frame")
    with video_writer(Path("hd.mp4")) as add:
        for frame in range(100):
            add(np.roll(picture(1920, 1080), 8 * frame, 1), frame / 25)
    once("encode, 100 frames of 1080p", partial(phosight.encode, "run", "hd.mp4", out="hd"))
    for count in photo_counts:
        Path(f"photos{count}").mkdir()
        for number in range(count):
            os.link("photo.jpg", f"photos{count}/{number}.jpg")
        for turn in ("first", "cached"):
            once(f"{count} photos of 2 megapixels, {turn}", Source(f"photos{count}", (128, 128)).splits)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["PHOSIGHT_CACHE"] = str(Path(scratch, "cache"))
        main([int(count) for count in sys.argv[1:]] or [100, 2000, 20_000])
