"""From the `data` setting to splits."""

from dataclasses import dataclass
from pathlib import Path

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data import folders
from phosight.data.letters import LetterSet, letter_splits
from phosight.data.photos import PhotoSet
from phosight.data.sets import ImageSet, Splits
from phosight.implant.field import Shape

LETTERS = "letters"


@dataclass(frozen=True)
class Source:
    """Letters or a path, as stills or, with `clip_length` in frames, as clips."""

    data: str
    shape: Shape
    labelled: bool = False
    clip_length: int = 0
    fps: float = 35
    second_letter: bool = False

    def splits(self) -> Splits:
        if self.labelled and (self.data == LETTERS or self.clip_length):
            raise PhosightError("boundaries need still photos with labels: give --data a labelled folder")
        if self.data == LETTERS:
            return self._moving_letters() if self.clip_length else letter_splits(self.shape, self.second_letter)
        return self._recordings() if self.clip_length else self._photos()

    def for_scoring(self, trained_on: str) -> ImageSet:
        """The validation split; or, of an unsplit folder that the run never saw, every photo."""
        if self.data == LETTERS or self.clip_length:
            return self.splits().validation
        photos, names, fingerprint = self._listing()
        if fingerprint == trained_on or any(folders.split_of(name) == "validation" for name in names):
            marked = [index for index, name in enumerate(names) if folders.split_of(name) == "validation"]
            photos = [photos[index] for index in marked or folders.split_names(names, self.data)[1]]
        return PhotoSet.decode(photos, self.shape, for_training=False)

    def _listing(self) -> tuple[list[folders.Photo], list[str], str]:
        photos = folders.find_photos(self.data, self.labelled)
        names = [photo.name for photo in photos]
        paths = [files.existing(photo.path, "image") for photo in photos]
        return photos, names, folders.fingerprint(names, paths)

    def _photos(self) -> Splits:
        photos, names, fingerprint = self._listing()
        trained, validated = folders.split_names(names, self.data)
        validation = PhotoSet.decode([photos[index] for index in validated], self.shape, for_training=False)
        if not trained:
            raise PhosightError(f"data folder {self.data} needs at least 2 images, since some are held out")
        training = PhotoSet.decode([photos[index] for index in trained], self.shape, for_training=True)
        fitted, tuned = folders.hold_out(list(range(len(training))))
        return Splits(training, training.subset(fitted or tuned), training.subset(tuned), validation, fingerprint)

    def _moving_letters(self) -> Splits:
        from phosight.data.clips import MovingLetters

        stills = [part for part in vars(letter_splits(self.shape)).values() if isinstance(part, LetterSet)]
        training, fitting, tuning, validation = (MovingLetters(part, self.clip_length, self.fps) for part in stills)
        return Splits(training, fitting, tuning, validation, "moving letters")

    def _recordings(self) -> Splits:
        from phosight.data.clips import RecordedClips, cache_recording, find_recordings

        root = files.existing(self.data, "data").resolve()
        recordings = find_recordings(root)
        if not recordings:
            raise PhosightError(f"{self.data} holds no videos or frames")
        names = [paths[0].relative_to(root).as_posix() for paths in recordings]
        pieces = [cache_recording(paths, self.shape, self.fps) for paths in recordings]
        if any(folders.split_of(name) == "validation" for name in names):
            training, validation = ([pieces[i] for i in part] for part in folders.split_names(names, self.data))
        else:
            training, validation = _cut_ends(pieces)
        parts = training, *_cut_ends(training), validation
        if not all(any(span for _, span in part) for part in parts):
            raise PhosightError(f"{self.data} has too few frames to hold some out")
        whole, fitting, tuning, scored = (RecordedClips(part, self.shape, self.clip_length) for part in parts)
        return Splits(whole, fitting, tuning, scored, folders.fingerprint(names, [paths[0] for paths in recordings]))


def _cut_ends(pieces: list[tuple[Path, range]]) -> tuple[list[tuple[Path, range]], list[tuple[Path, range]]]:
    """The first four fifths of each recording, and the rest."""
    cuts = [(cache, span, len(span) * 4 // 5) for cache, span in pieces]
    return [(cache, span[:cut]) for cache, span, cut in cuts], [(cache, span[cut:]) for cache, span, cut in cuts]
