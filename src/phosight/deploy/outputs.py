"""The folder that `encode` and `simulate` write."""

import contextlib
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from phosight.common import files
from phosight.common.errors import PhosightError

STIMULATION = "stimulation.csv"


@contextlib.contextmanager
def output_folder(
    out: files.PathLike, names: Sequence[str], overwrite: bool, inputs: Sequence[object]
) -> Iterator[Path]:
    """Yield a scratch folder whose files move to `out` only if all goes well. Inputs are never replaced."""
    folder = Path(out).expanduser()
    files.clear_abandoned(folder)
    files.protect_inputs([folder / name for name in names], inputs)
    for name in names:
        if (folder / name).is_dir():
            raise PhosightError(f"{folder / name} is a folder and cannot be replaced: choose another --out")
        files.unused(folder / name, overwrite)
    try:
        with files.scratch_folder(folder) as scratch:
            yield scratch
            for parent in {(folder / name).parent for name in names}:
                parent.mkdir(parents=True, exist_ok=True)
            for name in names:
                (scratch / name).replace(folder / name)
    except OSError as error:
        raise PhosightError(f"cannot write to {folder}: {error.strerror or error}") from None


def percept_names(frames: Sequence[str]) -> list[str]:
    """`STEM.png` for each frame, always inside the folder, and numbered where two would share a name."""
    names, taken = [], set()
    for frame in frames:
        parts = PurePosixPath(frame.replace("\\", "/").replace(":", "_")).parts
        path = PurePosixPath(*[part for part in parts if part.strip("./")] or ["frame"])
        stem = str(path.with_suffix("") if path.suffix[1:2].isalpha() else path)
        name, number = f"{stem}.png", 1
        while _folded(name) in taken:
            name = f"{stem}-{(number := number + 1)}.png"
        taken.add(_folded(name))
        names.append(name)
    return names


def _folded(name: str) -> str:
    """Windows and macOS take names that differ in letter case, and macOS in how accents are stored, for one."""
    return unicodedata.normalize("NFC", name.casefold())
