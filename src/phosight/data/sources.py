"""From the `data` setting to splits."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from pydantic import Field
from torch.utils.data import Dataset

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.common.settings import Settings
from phosight.data import folders
from phosight.data.photos import PhotoSet
from phosight.data.sets import ImageSet, Splits, TrainedOn
from phosight.implant.field import Shape

LETTERS, PRINT = GENERATED = "letters", "print"
Piece = tuple[Path, range]


class DataSettings(Settings):
    needs: ClassVar = {
        "clip_seconds": {"video": True},
        "fps": {"video": True},
        "second_letter": {"data": LETTERS, "video": False},
        "small_letters": {"data": LETTERS, "video": False},
    }
    data: str = LETTERS
    video: bool = False
    clip_seconds: float = Field(default=10, gt=0, le=3600)
    fps: float = Field(default=35, ge=1, le=1000)
    second_letter: bool = False
    small_letters: bool = False


@dataclass(frozen=True)
class Source:
    """Generated data, a path or a user's `dataset`, as stills or as clips."""

    settings: DataSettings
    shape: Shape
    labelled: bool = False
    dataset: Dataset | None = None

    def splits(self) -> Splits:
        data, video = self.settings.data, self.settings.video
        if self.labelled and (data in GENERATED or video):
            raise PhosightError("this task needs still photos with labels: give --data a labelled folder")
        if video and (data == PRINT or self.dataset is not None):
            raise PhosightError("--video takes letters, or a folder of videos or frames")
        if self.dataset is not None:
            from phosight.data.datasets import dataset_splits

            return dataset_splits(self.dataset, self.shape, self.labelled)
        if data == PRINT:
            from phosight.data.print import print_splits

            return print_splits(self.shape)
        if data == LETTERS:
            return self._letters()
        return self._recordings() if video else self._photos()

    def for_scoring(self, trained_on: TrainedOn | None) -> ImageSet:
        """A folder's validation split or, if it has none, every photo; but never one that the run trained on."""
        trained_on = trained_on or TrainedOn("", "", frozenset())
        if self.settings.data in GENERATED or self.dataset is not None:
            return self.splits().validation
        if self.settings.video:
            return self._recordings(trained_on.pictures or frozenset()).validation
        photos, fingerprint = self._listing()
        names = [photo.name for photo in photos]
        if marked := [photo for photo in photos if folders.split_of(photo.name) == "validation"]:
            photos = marked
        elif trained_on.pictures is None and fingerprint == trained_on.fingerprint:
            photos = [photos[index] for index in folders.split_names(names, self.settings.data)[1]]
        elif trained_on.pictures is None and self.settings.data == trained_on.data:
            raise PhosightError(
                f"{trained_on.data} has changed, and this older run kept no list of the photos that it trained on: "
                "give --data a folder of photos that it has not seen"
            )
        return PhotoSet.decode(self._unseen(photos, trained_on.pictures), self.shape, for_training=False)

    @property
    def _clip_length(self) -> int:
        return max(round(self.settings.clip_seconds * self.settings.fps), 2)

    def _listing(self) -> tuple[list[folders.Photo], str]:
        photos = folders.find_photos(self.settings.data, self.labelled)
        paths = [files.existing(photo.path, "image") for photo in photos]
        return photos, folders.fingerprint([photo.name for photo in photos], paths)

    def _unseen(self, photos: list[folders.Photo], seen: frozenset[str] | None) -> list[folders.Photo]:
        unseen = [photo for photo in photos if not seen or folders.content_mark(photo.path) not in seen]
        if not unseen:
            raise PhosightError(
                f"the run trained on every photo to be scored in {self.settings.data}: give --data others"
            )
        if len(unseen) < len(photos):
            log.info(f"scoring {len(unseen)} photos; the run trained on the other {len(photos) - len(unseen)}")
        return unseen

    def _photos(self) -> Splits:
        photos, fingerprint = self._listing()
        indices = folders.split_names([photo.name for photo in photos], self.settings.data)
        trained, validated = ([photos[index] for index in part] for part in indices)
        validation = PhotoSet.decode(validated, self.shape, for_training=False)
        if not trained:
            raise PhosightError(f"data folder {self.settings.data} needs at least 2 images, since some are held out")
        marks = {photo: folders.content_mark(photo.path) for photo in (*trained, *validated)}
        held_out = {marks[photo] for photo in validated}
        distinct = [photo for photo in trained if marks[photo] not in held_out]
        if not distinct:
            log.warning("every training photo is a copy of a held-out one, so the scores say nothing of new photos")
        elif len(distinct) < len(trained):
            log.warning(f"skipped {len(trained) - len(distinct)} training photos that are copies of held-out ones")
        training = PhotoSet.decode(distinct or trained, self.shape, for_training=True)
        fitted, tuned = folders.hold_out(list(range(len(training))))
        fitting, tuning = training.subset(fitted or tuned), training.subset(tuned)
        return Splits(training, fitting, tuning, validation, fingerprint, frozenset(map(marks.__getitem__, distinct)))

    def _letters(self) -> Splits:
        from phosight.data.clips import MovingLetters
        from phosight.data.letters import LetterSet, letter_splits

        if not self.settings.video:
            return letter_splits(self.shape, self.settings.second_letter, self.settings.small_letters)
        stills = letter_splits(self.shape)
        sets = {name: part for name, part in vars(stills).items() if isinstance(part, LetterSet)}
        moving = {name: MovingLetters(part, self._clip_length, self.settings.fps) for name, part in sets.items()}
        return replace(stills, **moving, fingerprint="moving letters")  # type: ignore[arg-type]

    def _recordings(self, seen: frozenset[str] = frozenset()) -> Splits:
        """`seen` marks the frames that a run has trained on, which validation then leaves out."""
        from phosight.data.clips import RecordedClips, cache_recording, find_recordings

        data = self.settings.data
        root = files.existing(data, "data").resolve()
        recordings = find_recordings(root)
        if not recordings:
            raise PhosightError(f"{data} holds no videos or frames")
        names = [paths[0].relative_to(root).as_posix() for paths in recordings]
        pieces = [cache_recording(paths, self.shape, self.settings.fps) for paths in recordings]
        marks = {
            cache: list(map(folders.content_mark, paths)) for (cache, _), paths in zip(pieces, recordings, strict=True)
        }
        if any(folders.split_of(name) == "validation" for name in names):
            training, validation = ([pieces[i] for i in part] for part in folders.split_names(names, data))
        else:
            training, validation = _cut_ends(pieces)
        trained_on = frozenset(mark for cache, span in training for mark in marks[cache][span.start : span.stop])
        parts = training, *_cut_ends(training), [_after_seen(piece, marks[piece[0]], seen) for piece in validation]
        if not all(any(span for _, span in part) for part in parts):
            raise PhosightError(f"{data} has too few frames to hold some out")
        whole, fitting, tuning, scored = (RecordedClips(part, self.shape, self._clip_length) for part in parts)
        fingerprint = folders.fingerprint(names, [paths[0] for paths in recordings])
        return Splits(whole, fitting, tuning, scored, fingerprint, trained_on)


def _cut_ends(pieces: list[Piece]) -> tuple[list[Piece], list[Piece]]:
    """The first four fifths of each recording, and the rest."""
    cuts = [(cache, span, len(span) * 4 // 5) for cache, span in pieces]
    return [(cache, span[:cut]) for cache, span, cut in cuts], [(cache, span[cut:]) for cache, span, cut in cuts]


def _after_seen(piece: Piece, marks: list[str], seen: frozenset[str]) -> Piece:
    """The frames after the last that was trained on. A video file has one mark, and its first four fifths count."""
    cache, span = piece
    last = max((number for number, mark in enumerate(marks) if mark in seen), default=-1)
    first_unseen = span.stop * 4 // 5 if last == 0 and len(marks) == 1 else last + 1
    return cache, range(max(span.start, first_unseen), span.stop)
