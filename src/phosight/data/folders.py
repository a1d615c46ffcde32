"""Finding the photos of a folder, their splits and their label files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data.images import list_images

_MARKED_BYTES = 2**15
_SPLITS = {"training": "training", "train": "training"} | dict.fromkeys(["validation", "val", "valid"], "validation")


@dataclass(frozen=True)
class Photo:
    name: str
    path: Path
    labels: Path | None


def split_of(name: str) -> str | None:
    """The split that a relative path lies in, if any of its folders names one."""
    return next((_SPLITS[part] for part in name.lower().split("/")[:-1] if part in _SPLITS), None)


def find_photos(folder: files.PathLike, labelled: bool) -> list[Photo]:
    """The photos under a folder, or under its `images/`, with label files if `labelled`."""
    root = files.existing(folder, "data folder").resolve()
    if not root.is_dir():
        raise PhosightError(f"data {folder} is a file; give a folder of photos")
    children = {child.name.lower(): child for child in root.iterdir() if child.is_dir()}
    base = children["images"] if "images" in children and ("annotations" in children or len(children) == 1) else root
    paths = list_images(base)
    if not paths:
        raise PhosightError(f"data folder {folder} holds no images")
    photos = []
    for path in paths:
        name, labels = path.relative_to(base), None
        if labelled:
            apart = (children.get("annotations", root / "annotations") / name).with_suffix(".png")
            beside = path.with_name(f"{path.stem}_seg.png")
            labels = next((candidate for candidate in (apart, beside) if candidate.exists()), None)
            if labels is None:
                raise PhosightError(f"{path} has no labels: neither {apart} nor {beside.name} beside it exists")
        photos.append(Photo(name.as_posix(), path, labels))
    return photos


def split_names(names: list[str], folder: files.PathLike) -> tuple[list[int], list[int]]:
    """Indices for training and validation: as the folders say, or else with the last tenth held out."""
    splits = [split_of(name) for name in names]
    validation = [index for index, split in enumerate(splits) if split == "validation"]
    if not validation:
        return hold_out(list(range(len(names))))
    wanted = "training" if "training" in splits else None
    training = [index for index, split in enumerate(splits) if split == wanted]
    if not training:
        raise PhosightError(f"data folder {folder} has a validation split but nothing to train on")
    return training, validation


def hold_out(indices: list[int]) -> tuple[list[int], list[int]]:
    """Cut off the last tenth in one piece, since neighbouring frames are near copies."""
    cut = len(indices) - max(1, round(len(indices) / 10))
    return indices[:cut], indices[cut:]


def fingerprint(names: list[str], paths: list[Path]) -> str:
    """Identifies a collection of files wherever it has been moved."""
    return files.digest(names, [path.stat().st_size for path in paths])


def content_mark(path: Path) -> str:
    """Identifies one file under any name, from its size, its middle and its two ends."""
    size = files.existing(path, "image").stat().st_size
    with path.open("rb") as content:
        start = content.read(_MARKED_BYTES)
        content.seek(max(size // 2 - _MARKED_BYTES, 0))
        middle = content.read(_MARKED_BYTES)
        content.seek(max(size - _MARKED_BYTES, 0))
        return hashlib.sha256(b"%d" % size + start + middle + content.read()).hexdigest()[:16]
