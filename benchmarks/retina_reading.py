"""How well capitals are read through a retinal run, against the rules on its patient.

    python benchmarks/retina_reading.py RUN OUT [--split tuning] [--data FOLDER]

Without --data, the pictures are clean white capitals on black in every style of the held-out fonts.
"""

import argparse
import io
import string
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageFont, ImageOps

import phosight
from phosight.data.glyphs import FAMILIES, font_file
from phosight.data.letters import TUNING_FAMILIES, VALIDATION_FAMILIES


def write_capitals(folder: Path, families: tuple[str, ...]) -> None:
    folder.mkdir(parents=True)
    rows = ["file,text"]
    for name in (name for family in families for name in FAMILIES[family].split()):
        font = ImageFont.truetype(io.BytesIO(font_file(name)), 128)
        for letter in string.ascii_uppercase:
            mask = font.getmask(letter)
            ink = Image.fromarray(np.array(mask, np.uint8).reshape(mask.size[::-1]))
            ImageOps.expand(ink, 4).save(folder / f"{name}-{letter}.png")
            rows.append(f"{name}-{letter}.png,{letter}")
    (folder / "labels.csv").write_text("\n".join(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("out")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--data")
    parser.add_argument("--rules", default="otsu,dither")
    parser.add_argument("--trials", type=int, default=400)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as capitals:
        write_capitals(Path(capitals, "tuning"), TUNING_FAMILIES)
        write_capitals(Path(capitals, "validation"), VALIDATION_FAMILIES)
        encoders = [given.run, *filter(None, given.rules.split(","))]
        terms = {"split": given.split, "trials": given.trials, "tests": "text", "overwrite": True}
        results = phosight.exam(encoders, out=given.out, data=given.data or capitals, **terms)["results"]
    for row in results:
        print(f"{row['encoder']}: {row['score']:.1%} of {row['trials']}; by blur {row['blurs']}; dials {row['dials']}")
