"""How clearly does a view show its letters? Each is set upright again, and compared with the whole alphabet."""

import functools

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from phosight.data.typesetting import CHARACTERS
from phosight.encoders.spelling.poses import Pose, drawn
from phosight.implant.field import Shape

ALPHABET = CHARACTERS.strip()
_SIDE, _SPAN = 24, 1.5
"""A letter is compared on a square of this many pixels, which spans this many times its size."""
_PEN, _SOFTNESS = 0.14, 0.06
_LOOKALIKES = ("O0", "I1", "S5", "B8", "Z2", "G6")


def clarity(view: np.ndarray, shape: Shape, text: str, pose: Pose) -> np.ndarray:
    """For each letter: its correlation with its own form, plus the lead of that over the nearest other form.

    The view (h, w) covers a picture of `shape`. A letter that is nearer another form scores 0 or less.
    """
    steps = _SPAN * ((np.arange(_SIDE) + 0.5) / _SIDE - 0.5)
    square, scores = np.stack(np.meshgrid(steps, steps), -1), []
    for index, character in enumerate(text):
        places = pose.to_picture(square, text, index)[..., ::-1] / shape * view.shape - 0.5
        likeness = (_forms() * _normalised(map_coordinates(view, np.moveaxis(places, -1, 0), order=1))).sum(1)
        own = likeness[ALPHABET.index(character)]
        lead = own - likeness[_rivals(character)].max()
        scores.append(own + lead if lead > 0 else own + lead - 1)
    return np.array(scores)


@functools.cache
def _forms() -> np.ndarray:
    size = _SIDE / _SPAN
    pose = Pose(_SIDE / 2, _SIDE / 2, size, size)
    pictures = [drawn(pose.paths(character), (_SIDE, _SIDE), _PEN * size) for character in ALPHABET]
    return np.stack([_normalised(gaussian_filter(each.astype(float), _SOFTNESS * size)) for each in pictures])


@functools.cache
def _rivals(character: str) -> np.ndarray:
    """Context tells a letter from the digit that looks like it, so that is no rival."""
    same = next((pair for pair in _LOOKALIKES if character in pair), character)
    return np.array([other not in same for other in ALPHABET])


def _normalised(picture: np.ndarray) -> np.ndarray:
    centred = picture.ravel() - picture.mean()
    return centred / (np.linalg.norm(centred) + 1e-30)
