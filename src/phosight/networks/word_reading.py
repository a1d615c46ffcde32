"""The words in a grey picture (H, W) in [0, 1], and the one nearest a place. Places are x + iy, in pixels."""

import itertools
import math
import string
import unicodedata
from typing import NamedTuple

import numpy as np

from phosight.networks.ocr import recogniser
from phosight.networks.text_detection import Box, find_lines

_SURE, _SURE_OF_A_LONE_CHARACTER, _SURE_UNDETECTED = 0.6, 0.7, 0.9
_SHOWN = string.ascii_uppercase + string.digits + ".:"
_ALPHABET = _SHOWN + "'ÀÁÂÃÄÅÇÈÉÊËÌÍÎÏÑÒÓÔÕÖÙÚÛÜÝ"
_BLANK, _BREAK = 0, len(_SHOWN) + 1
_LINE_HEIGHT = 48
_OVERVIEW_PIXELS, _PAGE_PIXELS, _SMALL_SCALE = 640 * 384, 1600 * 1200, 2 / 3
_SMALL, _MARGIN = 200, 32
_CLOSE_UP, _CLOSER = 384 + 192j, 2.5
_MOST_LINES, _FILLS = 3, 0.4
_PLAIN = 0.006


class Word(NamedTuple):
    """In capitals without accents. Its `confidence` is the probability of its least certain character."""

    text: str
    confidence: float
    box: Box

    @property
    def sure(self) -> bool:
        return self.confidence >= (_SURE if len(self.text) > 1 else _SURE_OF_A_LONE_CHARACTER)


def nearest_word(picture: np.ndarray, place: complex) -> Word | None:
    """The nearest word that is sure, or an unsure one if the place lies on it."""
    content = _content(picture)
    if content is None:
        return None
    lines = _lines(picture, _OVERVIEW_PIXELS)
    if picture.size > _OVERVIEW_PIXELS and all(line.distance(place) for line in lines):
        lines += _lines_close_up(picture, place)
    lines.sort(key=lambda line: (line.distance(place), abs(line.centre - place)))
    words = _cropped_words(picture, content, lines)
    for line in [] if words else lines[:_MOST_LINES]:
        if all(word.box.distance(place) > line.distance(place) for word in words):
            words += [word for word in _words(picture, line) if word.sure or not word.box.distance(place)]
    return min(words, key=lambda word: (word.box.distance(place), abs(word.box.centre - place)), default=None)


def all_words(picture: np.ndarray) -> list[Word]:
    """Sure or not, from left to right and from top to bottom."""
    content = _content(picture)
    if content is None:
        return []
    lines = _lines(picture, _PAGE_PIXELS)
    rows: list[list[Box]] = []
    for line in sorted(lines, key=lambda line: line.centre.imag):
        if not rows or abs(((line.centre - rows[-1][0].centre) / rows[-1][0].along).imag) > line.height / 2:
            rows.append([])
        rows[-1].append(line)
    in_order = [line for row in rows for line in sorted(row, key=lambda line: line.centre.real)]
    return _cropped_words(picture, content, lines) or [word for line in in_order for word in _words(picture, line)]


def _content(picture: np.ndarray) -> Box | None:
    """The picture without any plain margin, or None if it is all plain."""
    marked = np.abs(picture - picture[0, 0]) > _PLAIN
    rows, columns = np.flatnonzero(marked.any(1)), np.flatnonzero(marked.any(0))
    if not len(rows):
        return None
    low, high = complex(columns[0], rows[0]), complex(columns[-1] + 1, rows[-1] + 1)
    return Box((low + high) / 2, 1, (high - low).real, (high - low).imag)


def _cropped_words(picture: np.ndarray, content: Box, lines: list[Box]) -> list[Word]:
    """A picture that was cropped to its text is read best whole, and the detector may miss so large a letter."""
    if len(lines) > 1 or (lines and lines[0].width * lines[0].height < _FILLS * content.width * content.height):
        return []
    words = _words(picture, content)
    return words if all(word.sure and (lines or word.confidence >= _SURE_UNDETECTED) for word in words) else []


def _lines(picture: np.ndarray, most_pixels: int) -> list[Box]:
    if min(picture.shape) > _SMALL:
        return find_lines(picture, min(math.sqrt(most_pixels / picture.size), 1))
    # A small picture is likely a crop, whose text touches its edge.
    padded = np.pad(picture, _MARGIN, mode="edge")
    lines = find_lines(padded, min(math.sqrt(most_pixels / padded.size), _SMALL_SCALE))
    return [line._replace(centre=line.centre - _MARGIN * (1 + 1j)) for line in lines]


def _lines_close_up(picture: np.ndarray, place: complex) -> list[Box]:
    """Print around a place that is too small for the overview. Lines that the window cuts off are left out."""
    scale = min(_CLOSER * math.sqrt(_OVERVIEW_PIXELS / picture.size), 1)
    width, height = round(_CLOSE_UP.real / scale), round(_CLOSE_UP.imag / scale)
    left = int(max(min(place.real - width / 2, picture.shape[1] - width), 0))
    top = int(max(min(place.imag - height / 2, picture.shape[0] - height), 0))
    lines = find_lines(picture[top : top + height, left : left + width], scale)
    inside = [line for line in lines if abs(line.centre.real - width / 2) + line.width / 2 < width / 2]
    return [line._replace(centre=line.centre + complex(left, top)) for line in inside]


def _words(picture: np.ndarray, line: Box) -> list[Word]:
    (reading,) = recogniser().read([line.cut_from(picture, _LINE_HEIGHT)], _ALPHABET)
    chances = _as_shown(reading.probabilities)
    best, certainty = chances.argmax(1), chances.max(1)
    # O and 0 are shown nearly alike, so doubt between them is no doubt.
    round_ones = [1 + _SHOWN.index(each) for each in "O0"]
    certainty = np.where(np.isin(best, round_ones), chances[:, round_ones].sum(1), certainty)
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    peaks = np.maximum.reduceat(certainty, starts)
    breaks, words = [0, *starts[best[starts] == _BREAK], len(best)], []
    for first, last in itertools.pairwise(breaks):
        within = np.flatnonzero((starts >= first) & (starts < last) & ~np.isin(best[starts], [_BLANK, _BREAK]))
        characters = [_SHOWN[code - 1] for code in best[starts[within]]]
        if text := "".join(characters).strip(".:"):
            confidence = peaks[within][np.char.isalnum(characters)].min()
            words.append(
                Word(text, float(confidence), line.part(first / len(best), min(last + 1, len(best)) / len(best)))
            )
    return words


def _as_shown(probabilities: np.ndarray) -> np.ndarray:
    """Columns for the blank, each of `_SHOWN`, and a break between words: a space, or any other character."""
    plain = [unicodedata.normalize("NFD", character)[0] for character in _ALPHABET]
    # An apostrophe is not found, and so joins the blank.
    columns = [_BLANK, *(1 + _SHOWN.find(character) for character in plain)]
    chances = probabilities @ np.eye(_BREAK + 1)[columns]
    chances[:, _BREAK] = 1 - chances.sum(1)
    return chances
