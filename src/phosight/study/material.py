"""What a participant is asked in each test, and about which pictures: the exam's, or the lab's own."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data import images, video
from phosight.data.folders import content_mark
from phosight.data.framing import Framing
from phosight.data.listing import NOT_PICTURES, list_folder
from phosight.encoders.sampling import Sites
from phosight.exams.battery import GENERATED, choose_tests
from phosight.exams.battery.acuity import gap_logmar
from phosight.exams.interface import EyeTest, Trial
from phosight.exams.judges.geometry import DIRECTIONS, SIDES
from phosight.exams.material import Folder, label_files, pictures_seen, read_labels
from phosight.exams.viewing import FRAME_SECONDS
from phosight.implant.field import Shape
from phosight.model.model import Model
from phosight.study.key import comparable
from phosight.study.settings import StudySettings

PICTURES = "pictures"
_MOST_LABELS, _CLIP_FPS, _LONGEST_CLIP = 12, 25, 5


@dataclass(frozen=True)
class Question:
    """What is shown, and what is asked afterwards. Without `choices` the answer is typed, in up to `length` signs."""

    shown: str
    prompt: str
    choices: Sequence[str] = ()
    compass: bool = False
    length: int = 30


_LETTER = Question("a letter", "Which letter was it?", length=1)
_WORD = Question("a short English word", "Which word was it?")
_QUESTIONS = {
    "light": Question("a patch of light", "Where in the frame was the light?", DIRECTIONS, compass=True),
    "motion": Question("a moving bar", "Which way did it move?", DIRECTIONS, compass=True),
    "acuity": Question("a ring with a gap, large or small", "On which side was the gap?", SIDES, compass=True),
    "letters": _LETTER,
    "words": _WORD,
    "camera-letters": _LETTER,
    "camera-words": _WORD,
    "text": Question("a character or a word", "What did it say?"),
}


@dataclass(frozen=True)
class Item:
    """8-bit frames (T, H, W) that each last `frame_seconds`, and the right answer. A still is one frame."""

    frames: np.ndarray
    answer: str
    frame_seconds: float
    logmar: float | None = None


class ExamMaterial:
    """The trials of one of the exam's tests. Practice comes from its tuning material."""

    def __init__(self, test: EyeTest) -> None:
        self.name, self.question = test.name, _QUESTIONS[test.name]
        self.exam: EyeTest | None = test
        self._test = test

    def items(self, sites: Sites, count: int, practice: int) -> tuple[list[Item], list[Item]]:
        scored = self._test.trials(sites, "validation", count)
        if len(scored) < count:
            raise _too_few(self.name, len(scored), count)
        rehearsed = self._test.trials(sites, "tuning", practice)[:practice] if practice else []
        return [self._item(trial, sites) for trial in scored], [self._item(trial, sites) for trial in rehearsed]

    def _item(self, trial: Trial, sites: Sites) -> Item:
        logmar = gap_logmar(trial, sites) if self._test.unit == "logMAR" else None
        return Item(trial.frames, trial.answer, FRAME_SECONDS, logmar)


class OwnMaterial:
    """The lab's pictures and clips, with a choice among their labels. No judge can predict that."""

    name = PICTURES
    exam: EyeTest | None = None

    def __init__(self, folder: Folder, seed: int) -> None:
        by_label: dict[str, list[Path]] = {}
        spelling: dict[str, str] = {}
        for path, label in _labelled(folder.path):
            if not folder.seen or content_mark(path) not in folder.seen:
                by_label.setdefault(spelling.setdefault(comparable(label), label), []).append(path)
        if not 2 <= len(by_label) <= _MOST_LABELS:
            raise PhosightError(
                f"{folder.path} has {len(by_label)} label(s) on pictures that no encoder was trained on, and a choice "
                f"needs 2 to {_MOST_LABELS}: put them in a subfolder for each label, or list them in labels.csv"
            )
        self.question = Question("a picture", "What did it show?", sorted(by_label, key=str.casefold))
        rng = np.random.default_rng(seed)
        shuffled = [[(paths[i], label) for i in rng.permutation(len(paths))] for label, paths in by_label.items()]
        # The labels take turns, so that any number of pictures is as balanced as it can be.
        self._pictures = [picture for turn in zip_longest(*shuffled) for picture in turn if picture]

    def items(self, sites: Sites, count: int, practice: int) -> tuple[list[Item], list[Item]]:
        if len(self._pictures) < count + practice:
            raise _too_few(self.name, len(self._pictures), count + practice)
        chosen = self._pictures[: count + practice]
        items = [Item(_frames(path, sites.shape), label, 1 / _CLIP_FPS) for path, label in chosen]
        return items[:count], items[count:]


Material = ExamMaterial | OwnMaterial


def choose_material(settings: StudySettings, models: Sequence[Model]) -> list[Material]:
    known, folder = [*_QUESTIONS, PICTURES], None
    for name in settings.tests:
        if name not in known:
            raise PhosightError(f"{name!r} is no test for people; choose from {', '.join(known)}")
        if name not in GENERATED and settings.data is None:
            raise PhosightError(f'the {name} test needs your labelled pictures: name their folder with data = "DIR"')
    if settings.data is not None:
        if GENERATED.keys() >= set(settings.tests):
            raise PhosightError(f"none of these tests uses data: add {PICTURES!r} or 'text' to tests")
        path = files.existing(settings.data, "data folder")
        folder = Folder(path, pictures_seen(models, path))
    return [_material(name, folder, settings.seed) for name in settings.tests]


def _material(name: str, folder: Any, seed: int) -> Material:
    if name == PICTURES:
        return OwnMaterial(folder, seed)
    return ExamMaterial(*choose_tests([name], None if name in GENERATED else folder, None))


def _too_few(test: str, found: int, needed: int) -> PhosightError:
    return PhosightError(
        f"the {test} test needs {needed} pictures, so that nobody sees one twice, and has {found}: "
        "add some, or lower trials"
    )


def _labelled(folder: Path) -> list[tuple[Path, str]]:
    """Each file and its label: from labels.csv, or else the name of its subfolder."""
    if label_files(folder):
        return [(picture.path, picture.label) for picture in read_labels(folder) if picture.label]
    listing = list_folder(folder)
    clips = sorted(filter(video.is_video, listing.skipped[NOT_PICTURES]), key=os.fspath)
    listing.skipped[NOT_PICTURES] = [path for path in listing.skipped[NOT_PICTURES] if path not in clips]
    listing.skipped["in no subfolder, so without a label"] = loose = []
    labelled = []
    for path in listing.pictures + clips:
        label, *below = path.relative_to(folder).parts
        labelled.append((path, label)) if below else loose.append(path)
    listing.report()
    return labelled


def _frames(path: Path, shape: Shape) -> np.ndarray:
    if images.is_still(path):
        return images.as_bytes(images.read_image(path, shape))
    times, pictures, lasts = [], [], 0.0
    for frame in video.read_frames(path, max(shape)):
        if frame.time > _LONGEST_CLIP:
            raise PhosightError(f"{path.name} is longer than the {_LONGEST_CLIP} s that a trial may last: trim it")
        times.append(frame.time)
        pictures.append(np.round(255 * Framing().apply(frame.image, shape)).astype(np.uint8))
        lasts = frame.time + frame.duration
    ticks = np.arange(max(round((lasts - times[0]) * _CLIP_FPS), 1)) / _CLIP_FPS + times[0]
    return np.stack(pictures)[np.searchsorted(times, ticks + 1e-6) - 1]
