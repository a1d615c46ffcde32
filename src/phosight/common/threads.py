"""Sharing the CPU with other programs.

PyTorch's threads wait for each other by spinning, a thousand times in a training step, and some of that spinning has no
setting. When another program takes a core, each wait lasts until the scheduler comes round, and a step takes ten times
as long or more. So a training uses no more threads than there are cores to spare.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import psutil
import torch

from phosight.common.progress import log

_WINDOW_SECONDS = 0.3
_TOLERATED = 0.6
"""The share of a core that others may use before a thread is given up."""


class _Sample(NamedTuple):
    """Running totals in seconds."""

    clock: float
    available: float
    """Summed over the cores that this process may use: time that was idle, or its own."""

    @classmethod
    def now(cls) -> _Sample:
        times, process = psutil.cpu_times(percpu=True), psutil.Process()
        cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(times))
        idle = sum(times[core].idle + getattr(times[core], "iowait", 0) for core in cores if core < len(times))
        return cls(time.monotonic(), idle + time.process_time())


@contextlib.contextmanager
def spare_cores_only() -> Iterator[Callable[[], None]]:
    """Yield a function to call often, which fits the threads to the spare cores. They are put back at the end."""
    most, last, announced = torch.get_num_threads(), _Sample.now(), False

    def adapt() -> None:
        nonlocal last, announced
        if most == 1 or time.monotonic() - last.clock < _WINDOW_SECONDS:
            return
        before, last = last, _Sample.now()
        spare = (last.available - before.available) / (last.clock - before.clock)
        threads = max(min(int(spare + _TOLERATED), most), 1)
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
            if not announced:
                log.warning(f"other programs are busy, so training uses fewer than its {most} threads while they are")
                announced = True

    try:
        yield adapt
    finally:
        if torch.get_num_threads() != most:
            torch.set_num_threads(most)
