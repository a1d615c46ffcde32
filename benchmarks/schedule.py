"""Time and peak memory of `phosight schedule` on 1,000 electrodes at 35 frames a second, with 30 % of them on.

python benchmarks/schedule.py [MINUTES]...
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import apart, peak_megabytes

import phosight
from phosight.implant.stimulation_tables import stimulation_writer

LAYOUT, FPS = "foveal:1000", 35


def measure(minutes: float) -> dict[str, float]:
    names, rng, schedule = phosight.open_map(LAYOUT).names, np.random.default_rng(0), phosight.schedule
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "stimulation.csv")
        with stimulation_writer(table, names) as add:
            for frame in range(round(60 * minutes * FPS)):
                amplitudes = 8 * rng.integers(4, 16, len(names)) * (rng.random(len(names)) < 0.3)
                add(f"{frame / FPS:.6f}", amplitudes.astype(np.float32))
        wall, cpu = time.perf_counter(), time.process_time()
        pulses = schedule(table, map=LAYOUT, out=Path(folder, "pulses.csv"), raster_groups=7)
        spent = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
        return spent | {"peak_mb": peak_megabytes(), "written_mb": pulses.stat().st_size / 2**20}


if __name__ == "__main__":
    if sys.argv[1:2] == ["one"]:
        print(json.dumps(measure(float(sys.argv[2]))))
    else:
        for minutes in sys.argv[1:] or (1, 5):
            print(f"{minutes} min:", ", ".join(f"{key} {value:.1f}" for key, value in apart("one", minutes).items()))
