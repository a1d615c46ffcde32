"""Two trainings at once against one alone, and short commands against importing PyTorch."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "sign.png"


def seconds(folder: str, *commands: str) -> float:
    """Until all of these have ended, started together."""
    start = time.perf_counter()
    running = [
        subprocess.Popen(
            [sys.executable, *line.split("|")], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        for line in commands
    ]
    assert not any([process.wait() for process in running]), commands  # noqa: C419
    return time.perf_counter() - start


def phosight(line: str) -> str:
    return "|".join(["-m", "phosight", *line.split()]).replace("PICTURE", str(PICTURE))


with tempfile.TemporaryDirectory() as scratch:
    seconds(scratch, phosight("train --steps 10 --out run"))
    alone = seconds(scratch, phosight("train --steps 200 --out alone"))
    both = seconds(scratch, *(phosight(f"train --steps 200 --out {name}") for name in "ab"))
    print(f"a 200-step training: {alone:.1f} s; two at once: {both:.1f} s ({both / alone:.2f}x)")
    torch = min(seconds(scratch, "-c|import torch") for _ in range(3))
    print(f"importing PyTorch: {torch:.2f} s")
    for line in ("encode run PICTURE --out encoded --overwrite", "export run --out run.onnx --overwrite"):
        took = min(seconds(scratch, phosight(line)) for _ in range(3))
        print(f"{line.split()[0]}: {took:.2f} s ({took / torch:.2f}x)")
