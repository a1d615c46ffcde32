"""How PyTorch's threads wait for work. This module must stay free of heavy imports.

By default an idle OpenMP thread spins for milliseconds, and a training step has a thousand short parallel sections.
When another program takes a core, every section waits out a spin of a thread that is not running, and a training
takes many times as long. A short spin costs nothing on an idle machine. The number of threads is never changed.
"""

import contextlib
import os
import sys
from collections.abc import Iterator

_BRIEF_SPIN = {"GOMP_SPINCOUNT": "2000", "KMP_BLOCKTIME": "0"}


@contextlib.contextmanager
def brief_spin() -> Iterator[None]:
    """OpenMP reads these once, when PyTorch is imported. A user's own choice, or an earlier import, stands."""
    chosen = "torch" in sys.modules or any(name in os.environ for name in (*_BRIEF_SPIN, "OMP_WAIT_POLICY"))
    added = {} if chosen else _BRIEF_SPIN
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
