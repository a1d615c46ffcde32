"""Timing and memory helpers that the benchmarks share."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np


def seconds(work: Callable[[], object], budget: float = 1.0, fewest: int = 2) -> np.ndarray:
    """The duration of each call, after one to warm up."""
    work()
    durations, end = [], time.perf_counter() + budget
    while len(durations) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        durations.append(time.perf_counter() - start)
    return np.array(durations)


def milliseconds(work: Callable[[], object], budget: float = 1.0, fewest: int = 2) -> float:
    return 1000 * float(np.median(seconds(work, budget, fewest)))


def median_and_range(ratios: np.ndarray) -> str:
    return f"{np.median(ratios):.1f}x ({ratios.min():.1f} to {ratios.max():.1f})"


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(*arguments: object) -> dict[str, float]:
    """Run this script again in a process of its own, so that its peak memory is its own, and read its JSON."""
    command = [sys.executable, sys.argv[0], *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1])
