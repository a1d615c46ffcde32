"""The quality figures of docs/results.md. Usage: quality.py OUT BSDS500 CAMVID [SECTION ...]

A task's section takes a number of seeds, as in `letters:1`.
Finished runs under OUT are reused, so this can be stopped and started again.
"""

import sys
from pathlib import Path

import numpy as np

import phosight
from phosight.common.files import write
from phosight.experiments.sweep import train_all
from phosight.implant.map_files import map_csv

OUT, BSDS500, CAMVID = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
TASKS = {
    "letters": {},
    "photos": {"data": BSDS500},
    "capped": {"data": BSDS500, "max_active": "10%"},
    "perceptual": {"data": BSDS500, "task": "perceptual"},
    "boundaries": {"data": CAMVID, "task": "boundary", "max_active": "20%"},
    "cortical": {"simulator": "cortical"},
}
MAP_ERROR = {"position_error": 0.25, "gain_drift": 0.2, "failure": 0.1}
# For each task, what is taken out in turn.
INGREDIENTS = {
    "letters": {
        "straight-through": {"estimator": "ste"},
        "no-diffusion": {"diffusion_phases": 1},
        "no-prior": {"prior": 0},
        "adam": {"optimiser": "adam", "lr": 5e-3},
        "no-decoder-phase": {"decoder_phase": 0},
        "little-decay": {"weight_decay": 0.01},
        "one-letter": {"second_letter": False},
    },
    "capped": {
        "no-cap": {"knows_cap": False},
        "no-map": {"knows_map": False},
        "warm": {"temperature": 0.7},
        "no-decoder-phase": {"decoder_phase": 0},
    },
    "boundaries": {"no-slopes": {"slopes": False}},
    "cortical": {"no-thresholds": {"knows_thresholds": False}, "no-decoder-phase": {"decoder_phase": 0}},
}


def show(name: str, scores: dict[str, object]) -> None:
    print(name, {key: round(value, 5) for key, value in scores.items() if isinstance(value, float)}, flush=True)


def trained(name: str, **settings: object) -> phosight.Run:
    run = phosight.train(out=OUT / name, resume=True, **settings)
    show(name, run.metrics)
    return run


def task(name: str, seeds: int = 3) -> None:
    results = phosight.compare(trained(name, **TASKS[name]), screen=True, seeds=seeds)
    show(f"{name}, screening", results["screening"])
    for encoder, scores in results["encoders"].items():
        show(f"{name}, {encoder}", scores)


def irregular_map() -> None:
    trained("quadrant", map="quadrant:650", steps=400)
    trained(
        "quadrant-linear",
        map="quadrant:650",
        steps=400,
        networks="paper",
        decoder="fast",
        recipe="default",
        estimator="ste",
        optimiser="adam",
    )


def map_files() -> None:
    """Maps of three sizes, each trained with nothing but its file."""
    rng = np.random.default_rng(0)
    maps = {
        "map-24": phosight.PhospheneMap(rng.uniform(2, 11, 24), rng.uniform(2, 9, 24)),
        "map-96": phosight.open_map("utah:1"),
        "map-5000": phosight.PhospheneMap(*rng.uniform(-10, 10, (2, 5000))),
    }
    for name, phosphenes in maps.items():
        write(OUT / f"{name}.csv", map_csv(phosphenes))
        trained(name, map=OUT / f"{name}.csv")


def map_error() -> None:
    for name, error in (("short-letters-everything", {}), ("short-tolerant", MAP_ERROR)):
        run = trained(name, steps=400, **error)
        show(f"{name}, exact map", phosight.evaluate(run, **dict.fromkeys(MAP_ERROR, 0)))
        show(f"{name}, wrong map", phosight.evaluate(run, **MAP_ERROR))


def ingredients() -> None:
    """`torchrun` may share these out."""
    jobs = {
        f"short-{name}-{without}": TASKS[name] | change | {"steps": 400}
        for name, changes in INGREDIENTS.items()
        for without, change in ({"everything": {}} | changes).items()
    }
    for name, run in train_all(jobs, OUT).items():
        show(name, run.metrics)


def canny() -> None:
    trained("boundaries-canny", encoder="canny", **TASKS["boundaries"])


def video() -> None:
    clips = {"simulator": "cortical", "video": True, "steps": 800}
    still = trained("video-still", simulator="cortical", fps=10, steps=800)
    trained("video-still-decoder", init=still.path, memory=False, decoder_phase=1, **clips)
    trained("video-learned", **clips)
    trained("video-rule", encoder="threshold", **clips)


SECTIONS = {"irregular-map": irregular_map, "map-error": map_error, "ingredients": ingredients, "video": video}
SECTIONS |= {"map-files": map_files, "canny": canny}
for section in sys.argv[4:] or [*TASKS, *SECTIONS]:
    name, _, count = section.partition(":")
    task(name, int(count or 3)) if name in TASKS else SECTIONS[name]()
