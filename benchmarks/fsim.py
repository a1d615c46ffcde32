"""Our FSIM against piq's, on blurred and noisy copies of photos. Usage: fsim.py FOLDER"""

import importlib.util
import sys
import types
from pathlib import Path

import torch

from phosight import read_image
from phosight.data.images import list_images
from phosight.metrics.fsim import fsim

# piq's package imports torchvision, which its FSIM does not need, so load that one module alone.
sys.modules["piq"] = package = types.ModuleType("piq", None)
package.__path__ = [str(Path(entry, "piq")) for entry in sys.path if Path(entry, "piq").is_dir()]
reference = importlib.import_module("piq.fsim").fsim

photos = torch.cat([read_image(path) for path in list_images(Path(sys.argv[1]))[:32]])
for name, damaged in (
    ("blur", torch.nn.functional.avg_pool2d(photos, 5, 1, 2)),
    ("noise", (photos + 0.1 * torch.randn_like(photos)).clamp(0, 1)),
):
    ours, theirs = fsim(damaged, photos), reference(damaged, photos, reduction="none", chromatic=False)
    print(
        f"{name}: mean {ours.mean():.4f}, piq {theirs.mean():.4f}, largest difference {(ours - theirs).abs().max():.1e}"
    )
