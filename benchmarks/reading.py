"""The figures of docs/reading.md. Usage: reading.py search|text|scenes|spell|speed [--data DIR] [--split tuning]

DIR holds the folders street-letters, street-words, street-scenes and bsds500.
"""

import argparse
import itertools
import string
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from timing import milliseconds

import phosight
from phosight.deploy.stream import Seen
from phosight.exams.battery import GENERATED
from phosight.exams.judges.reader import read
from phosight.exams.material import spread_out
from phosight.exams.sitting import sit
from phosight.exams.viewing import blurred
from phosight.model.model import Model

PATIENT = Path(__file__).parents[1] / "examples" / "patient.csv"
CHARACTERS = string.ascii_uppercase


def judged(model: Model, percepts: Sequence[np.ndarray], texts: Sequence[str]) -> np.ndarray:
    """What the exam's reader makes of each percept."""
    views = blurred(torch.tensor(np.array(percepts)), model.encoder.patient.sites, 0.6)
    return read(views, texts, CHARACTERS)["response"].to_numpy()


def search(options: argparse.Namespace) -> None:
    """Each encoder's dials are tuned for each test, as in the exam."""
    models = {name: phosight.load(name, map=options.map or "paper") for name in ("threshold", "dither", "search")}
    for name in options.tests or GENERATED:
        results = [sit(model, GENERATED[name](), options.split, options.count, quick=True) for model in models.values()]
        print(name, {encoder: round(each.score, 3) for encoder, each in zip(models, results, strict=True)}, flush=True)


def text(options: argparse.Namespace) -> None:
    for folder, layout in (("street-words", "paper"), ("street-letters", "grid:7x7")):
        stream, root = phosight.Stream("text", map=layout), options.data / folder / options.split
        labels = spread_out(pd.read_csv(root / "labels.csv", keep_default_na=False).values.tolist(), options.count)
        seen, texts = [_still(stream, root / "images" / file) for file, _ in labels], [t.upper() for _, t in labels]
        right = judged(stream.model, [each.percept for each in seen], texts) == texts
        shown = np.array([each.readings["shown"].replace("0", "O") for each in seen])
        wrong, dark = (shown != "") & (shown != texts), shown == ""
        print(
            f"{folder} ({len(texts)}): read {right.mean():.1%}, other text {wrong.mean():.1%}, dark {dark.mean():.1%}"
        )
    photos = options.data / "bsds500" / "images" / ("training" if options.split == "tuning" else "validation")
    dark = [not _still(stream, photo).stimulation.any() for photo in sorted(photos.iterdir())]
    print(f"bsds500 ({len(dark)}): dark {np.mean(dark):.1%}")


def scenes(options: argparse.Namespace) -> None:
    """With the gaze on the middle of each labelled word. A long word is read if every part of it is."""
    stream, root, rows = phosight.Stream("text"), options.data / "street-scenes", []
    for label in pd.read_csv(root / "labels.csv", keep_default_na=False).itertuples():
        photo, word = Image.open(root / "images" / label.file), label.text.upper()
        across, down = label.left + label.width / 2 - photo.width / 2, label.top + label.height / 2 - photo.height / 2
        degrees = stream.model.field.width / min(photo.size)
        stream.reset()
        # Half a second a frame shows each part of a word in every other frame.
        frames = (stream(photo, 0.5, (across * degrees, -down * degrees)) for _ in itertools.count())
        first = next(frames)
        whole = _read_in_parts(stream.model, itertools.chain([first], itertools.islice(frames, 1, None, 2)))
        rows.append((first.readings["read"] == word, whole == word, not first.stimulation.any()))
        if whole != word:
            print(f"{label.file}: {word} was recognised as {first.readings['read']!r}, and read as {whole!r}")
    found, right, dark = np.mean(rows, 0)
    print(f"street-scenes ({len(rows)}): recognised {found:.1%}, read from the percept {right:.1%}, dark {dark:.1%}")


def spell(options: argparse.Namespace) -> None:
    model = phosight.load("search", map=options.map or PATIENT)
    for trace in (False, True):
        with tempfile.TemporaryDirectory() as out:
            table = phosight.spell(" ".join(CHARACTERS), map=model, trace=trace, out=out)
            sent, showings = pd.read_csv(table, index_col="frame"), pd.read_csv(Path(out, "spelling.csv"))
        sums = [sent.loc[row.start_s - 1e-3 : row.end_s - 1e-3].sum() for row in showings.itertuples()]
        percepts = model.simulator(torch.tensor(np.array(sums), dtype=torch.float32))[:, 0].numpy()
        pairs = zip(CHARACTERS, judged(model, percepts, CHARACTERS), strict=True)
        misread = [f"{letter} as {response}" for letter, response in pairs if letter != response]
        print(f"{'traced' if trace else 'lit at once'}: {26 - len(misread)} of 26 read; {', '.join(misread)}")


def speed(options: argparse.Namespace) -> None:
    """Every frame is another photo, so that the frame before is no help."""
    photos = sorted((options.data / "street-scenes" / "images").iterdir())
    frames = [ImageOps.fit(Image.open(photo).convert("RGB"), (1280, 720)) for photo in photos]
    small = [np.asarray(frame.convert("L").resize((228, 128))) for frame in frames]
    cortical = {"map": "foveal:1000", "simulator": "cortical"}
    cases = [("search", patient, small) for patient in ({"map": "paper"}, cortical, {"map": "grid:100x100"})]
    for name, patient, clip in [*cases, ("text", {"map": "paper"}, frames)]:
        start, stream = time.perf_counter(), phosight.Stream(name, **patient)
        stream(clip[0])
        ready = time.perf_counter() - start
        each = milliseconds(lambda: list(map(stream, clip)), budget=0, fewest=1) / len(clip)  # noqa: B023
        print(f"{name} {patient}: first frame after {ready:.2f} s, then {1000 / each:.1f} frames/s")


def _still(stream: phosight.Stream, path: Path) -> Seen:
    stream.reset()
    return stream(Image.open(path))


def _read_in_parts(model: Model, frames: Iterator[Seen]) -> str:
    whole, shown = "", ""
    for seen in frames:
        part = str(seen.readings["shown"])
        whole, shown = whole + judged(model, [seen.percept], ["A" * len(part)])[0], shown + part
        if not part or shown == seen.readings["read"]:
            break
    return whole


if __name__ == "__main__":
    parts = {part.__name__: part for part in (search, text, scenes, spell, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--split", choices=["tuning", "validation"], default="validation")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--map")
    parser.add_argument("--tests", nargs="+", choices=GENERATED)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
