"""A task of your own: show only the outlines of what is bright. Usage: outlines.py [STEPS]"""

import sys
from pathlib import Path

from torch.nn.functional import max_pool2d

import phosight


class Outlines(phosight.Task):
    def targets(self, batch):
        """The brightest pixel nearby, less the darkest."""
        return max_pool2d(batch.images, 3, 1, 1) + max_pool2d(-batch.images, 3, 1, 1)


run = phosight.train(task=Outlines(), map="grid:24x24", size=64, steps=sys.argv[1] if sys.argv[1:] else 300)
results = phosight.compare(run, task=Outlines(), rules="sobel", seeds=1)
table = phosight.encode(run, Path(__file__).parent.parent / "docs" / "sign.png", out=run.path / "encoded")
print(f"readability {run.metrics['readability']:.2f}; see {results['report']} and {table}")
