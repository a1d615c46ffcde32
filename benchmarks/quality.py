"""The quality figures of docs/results.md. Usage: quality.py OUT DATA [SECTION[:SEEDS] ...]

DATA holds the folders bsds500, street-letters and street-words. Finished runs and exams under OUT are reused, so this
can be stopped and started again.
"""

import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import phosight

OUT, DATA = Path(sys.argv[1]), Path(sys.argv[2])
RULES = ["otsu", "threshold", "dither"]
CLEAN = "letters,words"
SHOWN = ["test", "map", "encoder", "score", "low", "high", "trials", "clearly_wrong", "dark_without_text"]


def trained(name: str, seeds: int, init: str | None = None, **settings: Any) -> list[phosight.Run]:
    """With `init`, each run takes the head of that run of its seed, which does not depend on the map."""
    runs = []
    for seed in range(seeds):
        start = {"init": OUT / f"{init}-{seed}", "head_phase": 0, "steps": 900} if init else {}
        runs.append(phosight.train(out=OUT / f"{name}-{seed}", seed=seed, resume=True, **settings, **start))
    return runs


def examine(name: str, encoders: list[Any], **options: Any) -> None:
    folder = OUT / "exams" / name
    if not (folder / "results.csv").exists():
        phosight.exam(encoders, out=folder, **options)
    table = pd.read_csv(folder / "results.csv")
    columns = [column for column in table if column in SHOWN or column.startswith("blurs")]
    print(f"\n{name}\n{table[columns].to_string(index=False, float_format='{:.3f}'.format)}", flush=True)


def printed(seeds: int) -> list[phosight.Run]:
    return trained("print", seeds, data="print")


def street(seeds: int) -> None:
    words, letters = (
        {"data": DATA / name, "tests": "text", "trials": 400} for name in ("street-words", "street-letters")
    )
    examine("street-words", [*printed(seeds), "otsu"], **words)
    examine("street-letters", [*trained("print-49", seeds, "print", data="print", map="grid:7x7"), "otsu"], **letters)
    examine("street-letters-196", ["otsu"], map="grid:14x14", **letters)


def clean(seeds: int) -> None:
    examine("clean", [*printed(seeds), *trained("letters", seeds), *RULES], tests=CLEAN)


def cortical(seeds: int) -> None:
    printed(seeds)
    runs = trained("cortical-print", seeds, "print", data="print", simulator="cortical")
    examine("cortical", [*runs, *trained("cortical-letters", seeds, simulator="cortical"), *RULES], tests=CLEAN)


def photos(seeds: int) -> None:
    examine(
        "photos", [*trained("photos", seeds, data=DATA / "bsds500"), "dither"], data=DATA / "bsds500", tests="photos"
    )


def moved(seeds: int) -> None:
    """Runs that are moved to another map or to half their cap, beside runs that were trained there."""
    printed(seeds)
    words = {"data": DATA / "street-words", "tests": "text", "trials": 400}
    there = trained("print-900", seeds, "print", data="print", map="grid:30x30")
    examine("moved-map", [*printed(seeds), *there], map="grid:30x30", **words)
    capped = [trained(f"print-cap{cap}", seeds, "print", data="print", max_active=cap) for cap in (200, 100)]
    examine("moved-cap", [*capped[0], *capped[1]], max_active=100, **words)


def learned_viewer(seeds: int) -> None:
    for name, settings in {"letters": {}, "photos": {"data": DATA / "bsds500"}}.items():
        for run in trained(f"learned-{name}", seeds, viewer="learned", **settings):
            print(run.path.name, json.dumps(run.metrics), flush=True)


SECTIONS = {each.__name__.replace("_", "-"): each for each in (street, clean, cortical, photos, moved, learned_viewer)}
for section in sys.argv[3:] or SECTIONS:
    title, _, count = section.partition(":")
    SECTIONS[title](int(count or 3))
