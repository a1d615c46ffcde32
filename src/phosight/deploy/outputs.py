"""The folder that `encode` and `simulate` write."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from phosight.common import files
from phosight.common.errors import PhosightError

STIMULATION = "stimulation.csv"


@contextlib.contextmanager
def output_folder(out: files.PathLike, names: Sequence[str], overwrite: bool, inputs: Sequence[Path]) -> Iterator[Path]:
    """Yield a scratch folder whose files move to `out` only if all goes well. Inputs are never replaced."""
    folder, sources = Path(out).expanduser(), {path.resolve() for path in inputs}
    for name in names:
        if (folder / name).resolve() in sources:
            raise PhosightError(f"{folder / name} is an input and would be replaced: choose another --out")
        files.unused(folder / name, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=files.PARTIAL, dir=folder))
        try:
            yield scratch
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).replace(folder / name)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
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
        while name.lower() in taken:
            name = f"{stem}-{(number := number + 1)}.png"
        taken.add(name.lower())
        names.append(name)
    return names
