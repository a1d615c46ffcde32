"""Whole jobs on spare cores, since one step of a job is too small to keep several cores busy."""

from collections.abc import Callable, Iterator, Sequence

import joblib
import torch

_MOST_WORKERS = 8
"""Each takes about 0.6 GB."""


def worker_count(jobs: int) -> int:
    return min(torch.get_num_threads(), jobs, _MOST_WORKERS)


def side_by_side[Result](jobs: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """The results in order, from processes that share PyTorch's threads out among them."""
    workers = worker_count(len(jobs))
    with joblib.parallel_config("loky", inner_max_num_threads=torch.get_num_threads() // workers):
        parallel = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    return parallel(joblib.delayed(job)() for job in jobs)
