"""The README's pictures, from a run on print. Usage: readme_picture.py RUN DOCS_FOLDER

The signs are the exam's first trials, in fonts that no training uses. The rule's dials are those that tuning gives it.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

import phosight
from phosight.data.images import as_batch
from phosight.exams.battery import CameraLetters, CameraWords

RUN, FOLDER = sys.argv[1], Path(sys.argv[2])
ROWS = "camera", "best\nrule", "phosight"
PANELS = [(CameraWords, "paper", 4), (CameraLetters, "grid:7x7", 3)]

figure = Figure((10.5, 4.7), layout="constrained")
for part, (test, layout, count) in zip(figure.subfigures(1, 2, width_ratios=[4.15, 3]), PANELS, strict=True):
    ours = phosight.load(RUN, map=layout)
    (row,) = phosight.exam(
        "otsu", map=layout, tests=test.name, split="tuning", trials=8, out="out/readme", overwrite=True
    )["results"]
    rule = phosight.load("otsu", map=layout, dials=row["dials"])
    frames = [trial.frames[0] for trial in test().trials(ours.encoder.patient.sites, "validation", count)]
    images = as_batch(frames)
    with torch.no_grad():
        pictures = [images, *(model.still(images).percept / (0.7 * model.white) for model in (rule, ours))]
    part.suptitle(f"{len(ours.map):,} electrodes")
    for (line, column), axes in np.ndenumerate(part.subplots(len(ROWS), count)):
        axes.imshow(pictures[line][column, 0], cmap="gray", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[], ylabel=ROWS[line] if test is CameraWords and not column else None)
    if test is CameraWords:
        Image.fromarray(frames[0]).save(FOLDER / "sign.png")
figure.savefig(FOLDER / "print.png", dpi=120)
Image.open(FOLDER / "print.png").convert("L").save(FOLDER / "print.png", optimize=True)
