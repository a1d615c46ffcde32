"""Times of every command and public function, small and large, on generated inputs. Usage: scaling.py [SECTION ...]"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import milliseconds, peak_megabytes

import phosight
from phosight.data.sets import Batch
from phosight.data.sources import DataSettings, Source
from phosight.data.video import video_writer
from phosight.implant.map_files import map_csv
from phosight.model.assembly import build_model, build_task
from phosight.model.setup import settle
from phosight.study.key import Key
from phosight.training.loop import Trainer

SIGN = Path(__file__).resolve().parent.parent / "docs" / "sign.png"
ELECTRODES = 10, 100, 1000, 10_000
SIDES = 64, 256, 1024
SIMULATORS = phosight.GaussianSimulator, phosight.CorticalSimulator, phosight.RetinalSimulator
STUDY = "encoders = ['threshold', 'dither']\ntests = 'light'\nconsent = 'consent.txt'"
Work = Callable[[], object]


def once(label: str, sizes: Sequence[object], prepare: Callable[..., Work]) -> None:
    """Seconds of one call, at each size."""
    durations = []
    for size in sizes:
        work, start = prepare(size), time.perf_counter()
        work()
        durations.append(f"{size}: {time.perf_counter() - start:.3g} s")
    print(f"{label} | {' | '.join(durations)}", flush=True)


def repeated(label: str, sizes: Sequence[object], prepare: Callable[..., Work]) -> None:
    """Median milliseconds of a call, at each size."""
    print(label, *(f"{size}: {milliseconds(prepare(size), 0.2):.3g} ms" for size in sizes), sep=" | ", flush=True)


def command(line: str) -> Work:
    return partial(subprocess.run, [sys.executable, "-m", "phosight", *line.split()], capture_output=True, check=True)


def picture(width: int, height: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60), dtype=np.uint8)).resize((width, height))


def photo(megapixels: int) -> str:
    if not (path := Path(f"{megapixels}.jpg")).exists():
        picture(round(1225 * megapixels**0.5), round(816 * megapixels**0.5)).convert("RGB").save(path)
    return str(path)


def photo_folder(count: int) -> str:
    if not (folder := Path(f"photos{count}")).exists():
        folder.mkdir()
        for number in range(count):
            os.link(photo(2), folder / f"{number}.jpg")
    return str(folder)


def map_file(count: int) -> str:
    rng = np.random.default_rng(count)
    Path(f"{count}.csv").write_text(map_csv(phosight.PhospheneMap(*rng.normal(0, 3, (2, count)))))
    return f"{count}.csv"


def scattered(count: int) -> phosight.PhospheneMap:
    return phosight.PhospheneMap.read(map_file(count))


def clip(frames: int) -> str:
    still = np.asarray(picture(1920, 1080))
    with video_writer(Path(f"{frames}.mp4")) as add:
        for frame in range(frames):
            add(np.roll(still, 8 * frame, 1), frame / 25)
    return f"{frames}.mp4"


def answered(study: Path) -> Path:
    """The study, with every participant's file of guesses."""
    key, rng = Key.read(study), np.random.default_rng(0)
    for number, stimuli in enumerate(key.participants, 1):
        guesses = zip(stimuli, rng.choice(key.choices["light"], len(stimuli)), strict=True)
        rows = [
            f"{key.study},{number},{trial},{name},{guess},{rng.integers(400, 900)}"
            for trial, (name, guess) in enumerate(guesses, 1)
        ]
        (study / "results" / f"{number}.csv").write_text(
            "\n".join(["study,participant,trial,stimulus,response,rt_ms", *rows])
        )
    return study


def training_step(**settings: object) -> Work:
    setup = settle(settings)
    trainer, images = (
        Trainer(build_model(setup), build_task(setup)),
        torch.rand(setup.config.batch, 1, *setup.config.shape),
    )
    return partial(trainer.step, Batch(images, images))


def frame(kind: type[phosight.Simulator], count: int, side: int) -> Work:
    return partial(kind(scattered(count), side), torch.full((1, count), 100.0 if "Cortical" in kind.__name__ else 1.0))


def rendering(count: int) -> Work:
    dots = scattered(count)
    x, y, sigma = (torch.tensor(values, dtype=torch.float32) for values in (dots.x, dots.y, dots.sigma))
    return partial(phosight.render, torch.ones(1, count), x, y, sigma, field=(-10, 10, -10, 10))


def commands() -> None:
    """From a cold start, with the fewest steps, so that what is left is the fixed cost."""
    few = f"data = '{photo_folder(100)}'\nsteps = 10\n"
    Path("sweep.toml").write_text(f"{few}[sweep]\nseed = [0, 1]\n")
    Path("consent.txt").write_text("I agree.")
    Path("study.toml").write_text(f"{STUDY}\nparticipants = 12")
    lines = [
        "--help",
        f"map {map_file(10)} --plot small.png",
        f"map {map_file(10_000)} --plot large.png",
        "train --steps 10 --out first",
        "train --steps 10 --out second",
        "evaluate run",
        f"encode run {photo(24)} --out large",
        "simulate large/stimulation.csv --map run --out again",
        "schedule large/stimulation.csv --map run --current 60 --out pulses.csv",
        *(f"encode {name} {photo(24)} --out {name}-photo" for name in ("otsu", "search", "text")),
        f"spell EXIT --map {map_file(100)} --out spelt",
        f"spell EXIT --map {map_file(100)} --trace --out traced",
        "exam run --tests light --trials 8 --out examined",
        "study make study.toml --out study",
        "export run --out run.onnx",
        "compare run --seeds 1",
        "sweep sweep.toml --out sweep",
        "reproduce 1 --steps 10 --restarts 1 --out first-experiment",
    ]
    for line in lines:
        once("phosight", [line], command)


def electrodes() -> None:
    image = phosight.read_image(photo(2))
    once("open_map", ELECTRODES, lambda count: partial(phosight.open_map, f"foveal:{count}"))
    repeated("PhospheneMap.read", ELECTRODES, lambda count: partial(phosight.PhospheneMap.read, map_file(count)))
    once("load, onto a map", ELECTRODES, lambda count: partial(phosight.load, "run", map=map_file(count)))
    repeated("render", ELECTRODES, rendering)
    for kind in SIMULATORS:
        repeated(f"{kind.__name__}, a frame", ELECTRODES, partial(frame, kind, side=256))
    repeated("Stream, a frame", ELECTRODES, lambda count: partial(phosight.Stream("run", map=map_file(count)), image))
    repeated("train, a step", ELECTRODES, lambda count: training_step(map=map_file(count)))


def without_training() -> None:
    """From nothing to the first result, and then frame by frame."""
    sign = Image.open(SIGN)
    for name in ("otsu", "dither", "search", "text"):
        once(
            f"{name}, first frame",
            ELECTRODES,
            lambda n, name=name: lambda: phosight.Stream(name, map=map_file(n))(sign),
        )
        repeated(
            f"{name}, a frame", ELECTRODES, lambda n, name=name: partial(phosight.Stream(name, map=map_file(n)), sign)
        )
    for trace in (False, True):
        spell = partial(phosight.spell, "EXIT", trace=trace)
        once(
            f"spell, {trace=}",
            ELECTRODES,
            lambda n, spell=spell, trace=trace: partial(spell, map=map_file(n), out=f"spelt{n}{trace}"),
        )
    once(
        "check_simulator",
        ELECTRODES,
        lambda n: partial(phosight.check_simulator, phosight.CorticalSimulator(scattered(n))),
    )


def evidence() -> None:
    brief = partial(phosight.exam, ["run", "dither"], tests="motion,acuity,letters", trials=20)
    once("exam, electrodes", ELECTRODES, lambda count: partial(brief, map=map_file(count), out=f"exam{count}"))
    once(
        "exam, trials", (200, 2000), lambda n: partial(phosight.exam, "run", tests="acuity", trials=n, out=f"trials{n}")
    )
    Path("consent.txt").write_text("I agree.")
    Path("people.toml").write_text(STUDY)
    people = 12, 1000
    once(
        "make_study, people",
        people,
        lambda n: partial(phosight.make_study, "people.toml", participants=n, out=f"study{n}"),
    )
    once("analyse_study, people", people, lambda n: partial(phosight.analyse_study, answered(Path(f"study{n}"))))


def pixels() -> None:
    for kind in SIMULATORS:
        repeated(f"{kind.__name__}, a frame, px", SIDES, partial(frame, kind, 1000))
    repeated("train, a step, px of percept", SIDES, lambda side: training_step(size=side // 2))
    repeated("read_image, megapixels", (2, 24), lambda size: partial(phosight.read_image, photo(size)))
    once("encode, frames of 1080p", (25, 250), lambda n: partial(phosight.encode, "run", clip(n), out=f"clip{n}"))


def photos() -> None:
    few = 200, 2000
    once("encode, photos", few, lambda n: partial(phosight.encode, "run", photo_folder(n), out=f"coded{n}"))
    once(
        "simulate, rows", few, lambda n: partial(phosight.simulate, f"coded{n}/stimulation.csv", map="run", out=f"s{n}")
    )
    schedule = partial(phosight.schedule, map="run", current=60)
    once("schedule, rows", few, lambda n: partial(schedule, f"coded{n}/stimulation.csv", out=f"pulses{n}.csv"))
    once("evaluate, photos", few, lambda n: partial(phosight.evaluate, "run", data=photo_folder(n)))
    # A new link marks every other link to the photo as changed, so all are made first.
    sources = {count: Source(DataSettings(data=photo_folder(count)), (128, 128)) for count in (100, 2000, 20_000)}
    for turn in ("first", "cached"):
        once(f"reading photos to train, {turn}", list(sources), lambda count: sources[count].splits)


if __name__ == "__main__":
    sections = {
        section.__name__: section for section in (commands, electrodes, without_training, evidence, pixels, photos)
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["PHOSIGHT_CACHE"] = str(Path(scratch, "cache"))
        phosight.train(data=photo_folder(100), steps=10, out="run")
        for name in sys.argv[1:] or sections:
            sections[name]()
            print(f"peak memory so far: {peak_megabytes():.0f} MB")
