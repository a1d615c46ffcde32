"""Writing files so that a crash or a full disk never leaves half of one."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from phosight.common.errors import PhosightError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial-"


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


def digest(*parts: object) -> str:
    """A short, stable name for some values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cache_folder(kind: str) -> Path:
    """Where work that can be redone is kept, readable by this user alone."""
    root = Path(os.environ.get("PHOSIGHT_CACHE") or platformdirs.user_cache_dir("phosight"))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root / kind
