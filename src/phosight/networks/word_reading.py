"""The words in a picture, and the one nearest a place."""

import itertools
import string
import unicodedata
from typing import NamedTuple

import numpy as np

from phosight.networks.ocr import recogniser
from phosight.networks.text_detection import Box, find_lines

_ACCENTED = "ÀÁÂÃÄÅÇÈÉÊËÌÍÎÏÑÒÓÔÕÖÙÚÛÜÝ"
_ALPHABET = string.ascii_uppercase + string.digits + ".:'" + _ACCENTED
_LINE_HEIGHT = 48


class Word(NamedTuple):
    """In capitals without accents. Its `confidence` is the probability of its least certain character."""

    text: str
    confidence: float
    box: Box


def words_in(picture: np.ndarray, line: Box) -> list[Word]:
    (reading,) = recogniser().read([line.cut_from(picture, _LINE_HEIGHT)], _ALPHABET)
    return reading
