"""A user's folder, dealt into what rules are tuned on and what is scored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phosight.common.errors import PhosightError
from phosight.common.tables import from_text, read_table
from phosight.data.folders import Photo, content_mark, find_photos, split_names, split_of
from phosight.exams.interface import Split
from phosight.model.model import Model

LABELS = "labels.csv"
_FILE_HEADINGS, _TEXT_HEADINGS = {"file", "filename", "image"}, {"text", "label"}


@dataclass(frozen=True)
class Labelled:
    """A picture, and its text in capitals without spaces or punctuation. A picture with no text has none."""

    name: str
    path: Path
    text: str
    label: str
    """The text as it was written."""


def label_files(folder: Path) -> list[Path]:
    """The tables of text in a folder or its subfolders."""
    return sorted(path for path in (*folder.glob("*"), *folder.glob("*/*")) if path.name.lower() == LABELS)


def read_labels(folder: Path) -> list[Labelled]:
    pictures: dict[Path, Labelled] = {}
    for path in label_files(folder):
        table = read_table(path, "labels", lambda cells: None not in _columns(cells), "the columns file and text")
        file_column, text_column = _columns(table.header)
        assert file_column is not None and text_column is not None
        for row, cells in table.rows:
            file = from_text(cells[file_column]).replace("\\", "/")
            picture = next(filter(Path.is_file, (path.parent / file, path.parent / "images" / file)), None)
            if picture is None:
                raise table.error(row, f"there is no picture {file!r} in {path.parent} or its images folder")
            text = "".join(filter(str.isalnum, cells[text_column].upper()))
            name = (path.parent.relative_to(folder) / file).as_posix()
            if pictures.setdefault(picture, Labelled(name, picture, text, from_text(cells[text_column]))).text != text:
                raise table.error(row, f"{picture.name} has a second text; crop each word into a picture of its own")
    return list(pictures.values())


def _columns(header: list[str]) -> list[int | None]:
    return [
        next((index for index, cell in enumerate(header) if cell.lower() in names), None)
        for names in (_FILE_HEADINGS, _TEXT_HEADINGS)
    ]


def pictures_seen(models: Iterable[Model], folder: Path) -> frozenset[str]:
    """The content marks of what some models were trained on."""
    seen: set[str] = set()
    for trained_on in filter(None, (model.trained_on for model in models)):
        seen |= trained_on.pictures or set()
        if trained_on.pictures is None and Path(trained_on.data) == folder.resolve():
            # An older run kept no list.
            photos = find_photos(folder, labelled=False)
            seen |= {content_mark(photos[index].path) for index in split_names([p.name for p in photos], folder)[0]}
    return frozenset(seen)


@dataclass(frozen=True)
class Folder:
    path: Path
    seen: frozenset[str] = frozenset()
    """The content marks of pictures that an encoder was trained on. They are never scored as held out."""

    def dealt[Item: (Labelled, Photo)](self, items: Sequence[Item]) -> dict[Split, list[Item]]:
        if len(items) < 2:
            raise PhosightError(f"{self.path} needs at least 2 pictures, since some are kept for tuning the rules")
        tuning, validation = _as_named(items) or _in_turns(items)
        validation = [item for item in validation if not self.seen or content_mark(item.path) not in self.seen]
        if not validation:
            raise PhosightError(
                f"an encoder was trained on every picture to be scored in {self.path}: give --data others"
            )
        return {"tuning": tuning, "validation": validation}


def _as_named[Item: (Labelled, Photo)](items: Sequence[Item]) -> tuple[list[Item], list[Item]] | None:
    """Tuning and validation pictures, if subfolders tell them apart."""
    named: dict[str | None, list[Item]] = {}
    for item in items:
        split = "tuning" if "tuning" in item.name.lower().split("/")[:-1] else split_of(item.name)
        named.setdefault(split, []).append(item)
    tuning = named.get("tuning") or named.get("training") or named.get(None)
    validation = named.get("validation") or named.get(None)
    return (tuning, validation) if tuning and validation and tuning is not validation else None


def _in_turns[Item: (Labelled, Photo)](items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """A quarter for tuning: from all over, as files may be sorted, and in runs, as neighbours may be alike."""
    run = int(np.clip(len(items) // 40, 1, 10))
    return (
        [item for index, item in enumerate(items) if index // run % 4 == 0],
        [item for index, item in enumerate(items) if index // run % 4],
    )


def spread_out[Anything](items: Sequence[Anything], count: int) -> list[Anything]:
    """At most `count` of the items, evenly spread and in order."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]
