"""Decoded photos and clips on disk. Past its bound, a cache drops what was used least recently."""

import contextlib
import functools
import os
import time
import uuid
from collections.abc import Iterable
from pathlib import Path

import filelock

from phosight.common import files
from phosight.common.errors import PhosightError

_GIGABYTES = 10
_DECODING = 2
"""Raise this when a file comes to be decoded differently, so that older entries are not used."""
_CLOCK_STEP_NS = 2 * 10**9
"""File systems round times by up to this much."""


class Cache:
    """One kind of entry. A process holds a lease, and nothing used since the oldest lease began is dropped."""

    def __init__(self, kind: str) -> None:
        self.folder = files.cache_folder(kind)
        _lease(self.folder)

    def entry(self, sources: Iterable[Path], *settings: object, suffix: str) -> Path:
        """Where the result for these files, as they are now, belongs. If it is there, it counts as just used."""
        # Windows gives the creation time as ctime; elsewhere ctime also shows edits that put mtime back.
        states = [(source, source.stat()) for source in sources]
        stamps = [(source, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for source, state in states]
        path = self.folder / f"{files.digest(_DECODING, stamps, *settings)}{suffix}"
        self.use(path)
        return path

    def use(self, path: Path) -> bool:
        """Mark an entry as just used, and say whether it exists."""
        try:
            os.utime(path)
        except FileNotFoundError:
            return False
        return True

    def trim(self) -> None:
        """Drop half-written entries of dead processes, and the oldest entries until the rest fit."""
        in_use_since, entries = _oldest_lease(self.folder), []
        for entry in os.scandir(self.folder):
            with contextlib.suppress(FileNotFoundError):
                if entry.is_file():
                    entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, Path(entry)))
        excess = sum(size for _, size, _ in entries) - _bound()
        for _, size, path in sorted(entries):
            with contextlib.suppress(OSError):
                if (excess > 0 or path.name.startswith(files.PARTIAL)) and path.stat().st_mtime_ns < in_use_since:
                    path.unlink()
                    excess -= size


def _bound() -> float:
    given = os.environ.get("PHOSIGHT_CACHE_GB") or _GIGABYTES
    try:
        return float(given) * 1e9
    except ValueError:
        raise PhosightError(f"PHOSIGHT_CACHE_GB must be a number of gigabytes; got {given!r}") from None


@functools.cache
def _lease(folder: Path) -> filelock.BaseFileLock:
    """A lock named after this moment, which is held until the process ends."""
    (folder / "leases").mkdir(parents=True, exist_ok=True)
    _oldest_lease(folder)
    name = f"{time.time_ns() - _CLOCK_STEP_NS}-{uuid.uuid4().hex[:8]}"
    lock = filelock.FileLock(folder / "leases" / name, thread_local=False)
    lock.acquire()
    return lock


def _oldest_lease(folder: Path) -> int:
    """When the oldest live process began to use the cache. The leases of ended ones are removed."""
    starts = [time.time_ns()]
    for lease in folder.glob("leases/[0-9]*-*"):
        if files.is_locked(lease):
            starts.append(int(lease.name.split("-")[0]))
        else:
            lease.unlink(missing_ok=True)
    return min(starts)
