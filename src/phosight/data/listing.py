"""The pictures under a folder, and an account of everything else in it."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.data.image_files import is_percept, is_picture

NOT_PICTURES = "files that are not pictures"
LABELS = "label files and folders"
_PERCEPTS = "percepts from an earlier call"
_HIDDEN = "hidden files and folders"
_LOOPS = "links to a folder above them"


@dataclass
class Listing:
    """`pictures` in name order, and what was `skipped`, by reason."""

    folder: Path
    pictures: list[Path] = field(default_factory=list)
    skipped: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def report(self) -> None:
        """Say how much was skipped, and why."""
        for reason, paths in self.skipped.items():
            if paths:
                names = ", ".join(path.relative_to(self.folder).as_posix() for path in sorted(paths)[:3])
                log.warning(f"skipped {len(paths)} in {self.folder}: {reason} ({names}{', ...' if paths[3:] else ''})")


def list_folder(folder: Path) -> Listing:
    """Sort everything under a folder, following links. A folder of nothing but percepts is taken to be meant."""
    listing = Listing(folder)
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        labelled = {name.removesuffix("_seg.png") for name in names if name.endswith("_seg.png")}
        for path in [Path(parent, name) for name in folders]:
            if reason := _why_skip_folder(path, labelled):
                listing.skipped[reason].append(path)
                folders.remove(path.name)
        for path in (Path(parent, name) for name in names):
            reason = _why_skip_file(path, labelled)
            (listing.skipped[reason] if reason else listing.pictures).append(path)
    listing.pictures = listing.pictures or listing.skipped.pop(_PERCEPTS, [])
    # Paths themselves sort differently on Windows, and the order decides which photos are held out.
    listing.pictures.sort(key=lambda path: path.parts)
    return listing


def _why_skip_folder(path: Path, labelled: set[str]) -> str | None:
    if path.name.startswith((".", "__MACOSX")):
        return _HIDDEN
    if path.name in labelled:
        return LABELS
    return _LOOPS if path.is_symlink() and any(map(path.samefile, path.absolute().parents)) else None


def _why_skip_file(path: Path, labelled: set[str]) -> str | None:
    if path.name.startswith("."):
        return _HIDDEN
    if path.name.endswith("_seg.png") or ("_parts_" in path.name and path.name.split("_parts_")[0] in labelled):
        return LABELS
    if not is_picture(path):
        return NOT_PICTURES
    return _PERCEPTS if is_percept(path) else None


def _refuse(error: OSError) -> None:
    raise PhosightError(f"cannot read folder {error.filename}: {error.strerror}")
