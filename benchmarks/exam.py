"""The figures of docs/exam.md: acuity against people, and the `otsu` rule on folders of real print.

python benchmarks/exam.py --trials 300 acuity
python benchmarks/exam.py print --letters DIR --words DIR
"""

import argparse
import tempfile
from typing import Any

import phosight

SIDES = 11, 16, 22, 32, 45
FIELD = 20
CAMERA = 256
"""Pixels. At the usual 128, the camera would limit the densest map, as it did not for the volunteers."""


def examined(encoders: str | list[str], **options: Any) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as out:
        return phosight.exam(encoders, out=out, **options)["results"]


def grid_over_the_field(side: int) -> phosight.PhospheneMap:
    """The layouts span 16 degrees, and the volunteers' phosphenes spanned 20."""
    grid, scale, half = phosight.open_map(f"grid:{side}x{side}"), FIELD / 16, FIELD / 2
    return grid.replace(x=scale * grid.x, y=scale * grid.y, sigma=scale * grid.sigma, field=(-half, half, -half, half))


def acuity(trials: int) -> None:
    for row in examined(
        "threshold", map=list(map(grid_over_the_field, SIDES)), tests="acuity", trials=trials, size=CAMERA
    ):
        print("{electrodes:>5} phosphenes: {score:.2f} logMAR ({low:.2f} to {high:.2f})".format(**row))


def real_print(letters: str, words: str, trials: int) -> None:
    for folder, maps in ((letters, ["grid:7x7", "grid:10x10", "grid:14x14"]), (words, ["paper"])):
        for row in examined("otsu", map=maps, data=folder, tests="text", trials=trials):
            line = (
                "{map}: {score:.1%} ({low:.1%} to {high:.1%}) of {trials}, clearly wrong {clearly_wrong:.1%}, {dials}"
            )
            print(folder, line.format(**row))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=600)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("acuity")
    folders = commands.add_parser("print")
    folders.add_argument("--letters", required=True)
    folders.add_argument("--words", required=True)
    given = parser.parse_args()
    acuity(given.trials) if given.command == "acuity" else real_print(given.letters, given.words, given.trials)
