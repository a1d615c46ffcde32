"""Progress bars and notices. Both go to standard error, so that standard output holds results alone."""

import contextlib
import logging
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("phosight")


@contextlib.contextmanager
def progress(label: str, total: int | None, done: int = 0, *, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yield a function that moves the bar on, by one unless it is given a count."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    time_left = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, time_left, console=console, disable=not show, refresh_per_second=2) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda count=1: bar.advance(task, count)
