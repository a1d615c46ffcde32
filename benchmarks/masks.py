"""The figures of docs/masks.md. Usage: masks.py OUT CAMVID OBJECTS [SEEDS [BACKBONE]]

Finished runs under OUT are reused, so this can be stopped and started again.
"""

import sys
from pathlib import Path

import phosight

RULES = "threshold", "otsu", "dither", "canny", "sobel"
EVERY_PHOTO = 430


def main(out: str, camvid: str, objects: str, seeds: str = "3", backbone: str = "resnet18") -> None:
    tasks = {"road": (camvid, "3"), "cars-and-people": (camvid, "8,9,10"), "objects": (objects, None)}
    for name, (data, classes) in tasks.items():
        settings = {"task": "mask", "data": data, "classes": classes, "map": "grid:20x20", "backbone": backbone}
        runs = [
            phosight.train(out=Path(out, f"{name}-{seed}"), resume=True, seed=seed, **settings).path
            for seed in range(int(seeds))
        ]
        terms = {"data": data, "classes": classes, "tests": "masks", "trials": EVERY_PHOTO}
        exam = phosight.exam([*runs, *RULES], out=Path(out, f"{name}-exam"), overwrite=True, **terms)
        for row in exam["results"]:
            print(f"{name}: {row['encoder']} {row['score']:.3f}")
        print(f"{name}: best constant picture {exam['results'][0]['constant']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
