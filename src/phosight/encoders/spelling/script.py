"""A text as a series of showings, each a list of frames."""

import string
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.encoders.patient import Patient
from phosight.encoders.spelling.clarity import ALPHABET
from phosight.encoders.spelling.lettering import CARRIED, Setting, lettering_for
from phosight.encoders.spelling.pacing import USUAL_PACE, Pace, afterglow
from phosight.encoders.spelling.tracing import Tracing

_MOST_CHARACTERS = 1000
_FRAMES_IN_A_SHOWING, _LONGEST_FRAME = 20, 0.05
_USUAL_DWELL, _GAP_AFTER_A_TRACE = 0.05, 0.5


class Showing(NamedTuple):
    """Part of a word: the levels (N,) of each frame that shows it, and how many dark frames follow."""

    text: str
    setting: Setting
    frames: list[np.ndarray]
    dark_frames: int

    def frames_and_gap(self) -> list[np.ndarray]:
        return [*self.frames, *[0 * self.frames[0]] * self.dark_frames]

    def not_carried(self) -> str:
        """Its letters that this map cannot show clearly."""
        return "".join(np.array(list(self.text))[self.setting.clarity < CARRIED])


class Script(NamedTuple):
    frame_seconds: float
    showings: Iterator[Showing]
    description: str


def words_of(text: str) -> list[str]:
    """In capitals without accents. Punctuation that the typeface lacks is left out, and said to be."""
    if len(text) > _MOST_CHARACTERS:
        raise PhosightError(f"the text is longer than {_MOST_CHARACTERS} characters: spell it in parts")
    plain = "".join(each for each in unicodedata.normalize("NFKD", text).upper() if not unicodedata.combining(each))
    unknown = sorted({each for each in plain if each not in ALPHABET and not each.isspace()})
    if foreign := [each for each in unknown if not unicodedata.category(each).startswith("P")]:
        raise PhosightError(f"cannot spell {foreign[0]!r}: the typeface has A to Z, 0 to 9, '.' and ':'")
    if unknown:
        log.warning(f"left out, since the typeface lacks them: {' '.join(unknown)}")
    # An apostrophe lies within a word, and other marks between words.
    words = plain.translate({ord(each): "" if each in "'’" else " " for each in unknown}).split()
    if not set("".join(words)) & set(string.ascii_uppercase + string.digits):
        raise PhosightError("there is nothing to spell: give at least one letter or digit")
    return words


def lit_at_once(words: list[str], patient: Patient, seconds: float | None) -> Script:
    """As many letters at a time as the map carries, one showing every `seconds`."""
    seconds = seconds or USUAL_PACE
    lettering, pace = lettering_for(patient), Pace.of(patient, seconds)
    frames = max(_FRAMES_IN_A_SHOWING, round(seconds / _LONGEST_FRAME))
    lit = max(round(frames * pace.lit / seconds), 1)

    def showings() -> Iterator[Showing]:
        for word in words:
            pieces = lettering.pieces(word)
            for number, piece in enumerate(pieces, 1):
                setting, rest = lettering.set(piece), frames * (number == len(pieces))
                yield Showing(piece, setting, [setting.levels] * lit, frames - lit + rest)

    description = f"this map carries {lettering.capacity()} letter(s) at once"
    return Script(
        seconds / frames, showings(), f"{description}: lit for {lit * seconds / frames:.3g} s every {seconds:g} s"
    )


def traced(words: list[str], patient: Patient, dwell: float | None) -> Script:
    """One electrode at a time for `dwell` seconds, with a dark frame wherever the pen lifts."""
    dwell = dwell or max(_USUAL_DWELL, patient.simulator.still_seconds or 0)
    tracing = patient.prepared(f"tracing {id(patient.simulator)}", lambda: Tracing(patient))
    gap = int(np.ceil(max(_GAP_AFTER_A_TRACE, afterglow(patient)) / dwell))
    everyone = np.arange(len(patient.sites))

    def showings() -> Iterator[Showing]:
        for word in words:
            for number, letter in enumerate(word, 1):
                setting = tracing.set(letter)
                turns = [each for stroke in tracing.strokes(letter, setting.pose) for each in (*stroke, None)][:-1]
                frames = [patient.top * (everyone == electrode) for electrode in turns]
                yield Showing(letter, setting, frames, gap * (3 if number == len(word) else 1))

    return Script(dwell, showings(), f"one electrode every {dwell:.3g} s, and {gap * dwell:.3g} s between letters")
