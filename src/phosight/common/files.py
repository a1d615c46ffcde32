"""Writing files so that a crash or a full disk never leaves half of one."""

import contextlib
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import platformdirs

from phosight.common.errors import PhosightError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial-"
_LOCK = ".lock"


@contextlib.contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise PhosightError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a folder in `parent` that is removed afterwards. A lock beside it shows that its process is alive."""
    parent.mkdir(parents=True, exist_ok=True)
    scratch = parent / f"{PARTIAL}{uuid.uuid4().hex[:8]}"
    try:
        with filelock.FileLock(scratch.with_suffix(_LOCK)):
            scratch.mkdir()
            yield scratch
    finally:
        _remove_scratch(scratch)


def clear_abandoned(parent: Path) -> None:
    """Remove the scratch folders that killed processes left in `parent`."""
    for scratch in parent.glob(f"{PARTIAL}*"):
        with contextlib.suppress(OSError):
            if scratch.is_dir() and not is_locked(scratch.with_suffix(_LOCK)):
                _remove_scratch(scratch)


def _remove_scratch(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):
        scratch.with_suffix(_LOCK).unlink()


def is_locked(lock: Path) -> bool:
    """Whether a live process holds a lock file."""
    try:
        with filelock.FileLock(lock).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


def write(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Write a whole file atomically."""
    with atomic(path, durable=durable) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def existing(path: PathLike, what: str) -> Path:
    """The path, if something is there."""
    found = Path(path).expanduser()
    if not found.exists():
        raise PhosightError(f"{what} {path} does not exist")
    return found


def unused(path: PathLike, overwrite: bool = False) -> Path:
    """The path, if writing there replaces nothing."""
    target = Path(path).expanduser()
    if target.exists() and not overwrite:
        raise PhosightError(f"{target} already exists: choose another place, or pass --overwrite")
    return target


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Refuse an output that is an input under any name: through a link, or in another letter case.

    Inputs that are not paths of files, such as a layout's name or a map in memory, are passed over.
    """
    paths = [Path(source).expanduser() for source in inputs if isinstance(source, str | os.PathLike)]
    protected = set(map(_file_identity, paths)) - {None}
    for output in outputs:
        if _file_identity(output) in protected:
            raise PhosightError(f"{output} is an input and would be replaced: write somewhere else")


def _file_identity(path: Path) -> object:
    try:
        state = path.stat()
    except OSError:
        return None
    # Some network drives number no files.
    return (state.st_dev, state.st_ino) if state.st_ino else path.resolve()


def digest(*parts: object) -> str:
    """A short, stable name for some values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cache_folder(kind: str) -> Path:
    """Where work that can be redone is kept, readable by this user alone."""
    root = Path(os.environ.get("PHOSIGHT_CACHE") or platformdirs.user_cache_dir("phosight"))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root / kind
