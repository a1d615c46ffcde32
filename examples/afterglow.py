"""A simulator of your own, with state: phosphenes that linger. Usage: afterglow.py [STEPS]"""

import sys
from pathlib import Path

import torch

import phosight


class Afterglow(phosight.Simulator):
    """Each phosphene is as bright as its stimulation, or as what is left of its earlier brightness."""

    def __init__(self, patient, resolution=128):
        super().__init__(patient, resolution)
        self.dots = phosight.GaussianSimulator(patient, resolution)
        self.constant("half_life", 0.2)

    def step(self, stimulation, state=None, dt=None):
        glow = stimulation
        if state is not None:
            glow = torch.maximum(glow, state * 0.5 ** ((dt or 0.1) / self.half_life))
        return self.dots(glow), glow


simulator = Afterglow(phosight.open_map("grid:12x12"))
phosight.check_simulator(simulator)
steps = sys.argv[1] if sys.argv[1:] else 300
run = phosight.train(simulator=simulator, video=True, clip_seconds=1, size=64, steps=steps)
results = phosight.compare(run, simulator=simulator, rules="threshold", seeds=1)
picture = Path(__file__).parent.parent / "docs" / "sign.png"
table = phosight.encode(run, picture, simulator=simulator, out=run.path / "encoded")
print(f"readability {run.metrics['readability']:.2f}; see {results['report']} and {table}")
