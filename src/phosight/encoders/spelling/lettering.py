"""The position, size and slant at which letters are clearest on one map, and how many it carries at once."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from torch import nn

from phosight.data.images import as_batch
from phosight.encoders.patient import Patient
from phosight.encoders.placing import placer_for
from phosight.encoders.spelling.clarity import clarity
from phosight.encoders.spelling.poses import Pose, drawn, line_width

CARRIED = 0.8
"""The least clarity of a letter that the map carries."""
_CLEAR_IN_A_WORD, _CLEAR_ENOUGH = 0.84, 1.1
_MOST_AT_ONCE = 12
_TRIAL_LETTERS = "SEAMBRONGKHD"
_PEN_IN_SPACINGS, _PEN_IN_WIDTHS = 0.8, 0.18
_FARTHER_BLUR = 0.4
"""In spacings, on top of the blur that the search allows for."""
_FLATTEST, _TALLEST, _TALLEST_IN_A_WORD, _STEEPEST = 1.0, 1.7, 2.4, 0.2
_TRIES_FOR_A_LETTER, _TRIES_FOR_A_LINE = 80, 12
_REMEMBERED = 512


class Setting(NamedTuple):
    """A text as it is lit."""

    pose: Pose
    levels: np.ndarray
    clarity: np.ndarray


class Lettering(nn.Module):
    """Sets texts for one patient. Everything is worked out when it is first needed, and always comes out the same."""

    def __init__(self, patient: Patient) -> None:
        super().__init__()
        self.placer, self.shape = placer_for(patient), patient.sites.shape
        self.spacing = patient.sites.spacing * patient.sites.per_degree
        footprints = self.placer.footprints
        self.electrodes = np.flatnonzero(self.placer.descent.energy > 0)
        pixels = (np.indices(footprints.shape).reshape(2, -1).T + 0.5) / footprints.shape * self.shape
        self.places = np.stack([self.placer.local_mean(each)[self.electrodes] for each in pixels.T[::-1]], 1)
        """Where the light of each of the `electrodes` lies."""
        self.set = functools.lru_cache(_REMEMBERED)(self._set)
        self._line_pose = functools.cache(self._best_line_pose)

    def capacity(self, most: int = _MOST_AT_ONCE) -> int:
        """How many letters the map carries at once. Each takes a search, so none is made for more than `most`."""
        letters = 1
        while letters < min(most, _MOST_AT_ONCE) and self._line_pose(letters + 1)[1] >= _CLEAR_IN_A_WORD:
            letters += 1
        return letters

    def pieces(self, word: str) -> list[str]:
        """The word in as few parts as the map needs, of nearly equal length."""
        size = len(word) / math.ceil(len(word) / self.capacity(len(word))) if len(word) > 1 else 1
        return [word[round(start * size) : round((start + 1) * size)] for start in range(round(len(word) / size))]

    def light(self, text: str, pose: Pose) -> np.ndarray:
        """The levels that show a text in this pose."""
        picture = drawn(pose.paths(text), self.shape, max(_PEN_IN_SPACINGS * self.spacing, _PEN_IN_WIDTHS * pose.width))
        return self.placer.place(self.placer.targets(as_batch([picture]))[0])

    def _set(self, text: str) -> Setting:
        """A lone letter gets a pose of its own, and a line that of all lines of its length."""
        pose = self._best_pose([text], _TRIES_FOR_A_LETTER) if len(text) == 1 else self._line_pose(len(text))
        return self._setting(text, pose[0])

    def _setting(self, text: str, pose: Pose) -> Setting:
        levels, footprints = self.light(text, pose), self.placer.footprints
        view = (footprints.simulated(levels) - self.placer.background).reshape(footprints.shape)
        view = gaussian_filter(view, _FARTHER_BLUR * self.spacing * view.shape[0] / self.shape[0])
        return Setting(pose, levels, clarity(view, self.shape, text, pose))

    def _best_line_pose(self, letters: int) -> tuple[Pose, float]:
        texts = [(2 * _TRIAL_LETTERS)[start : start + letters] for start in (0, 4, 8)]
        return self._best_pose(texts, _TRIES_FOR_A_LINE)

    def _best_pose(self, texts: Sequence[str], tries: int) -> tuple[Pose, float]:
        """Try the map's middle at several sizes, then other places, then ever smaller changes to the best so far."""
        letters, rng = len(texts[0]), np.random.default_rng(0)
        starts, best, highest = self._starts(letters, rng), Pose(0, 0, 1, 1), -math.inf
        for attempt in range(tries):
            pose = next(starts) if attempt < 0.4 * tries else self._nudged(best, 1.2 - attempt / tries, rng)
            pose = self._in_proportion(pose, letters)
            score = float(np.mean([self._setting(text, pose).clarity for text in texts]))
            if score > highest:
                best, highest = pose, score
            if highest >= _CLEAR_ENOUGH:
                break
        return best, highest

    def _starts(self, letters: int, rng: np.random.Generator) -> Iterator[Pose]:
        def spanning(low: np.ndarray, high: np.ndarray) -> Pose:
            (x, y), (width, height) = (low + high) / 2, np.maximum(high - low, 1)
            return Pose(x, y, width / line_width(letters), height)

        for outside in (0.04, 0.1, 0.2):
            yield spanning(*np.quantile(self.places, [outside, 1 - outside], axis=0))
        while True:
            # The electrodes nearest one of them, so that a map in separate patches is tried patch by patch.
            distance = np.abs(self.places - rng.choice(self.places)).max(1)
            patch = self.places[distance <= np.quantile(distance, rng.uniform(0.3, 1))]
            yield spanning(*np.quantile(patch, [0.08, 0.92], axis=0))

    def _nudged(self, pose: Pose, reach: float, rng: np.random.Generator) -> Pose:
        step = min(self.spacing, pose.width)
        return Pose(
            *(pose + reach * rng.normal(0, [0.4 * step, 0.4 * step, 0.12 * pose.width, 0.12 * pose.height, 0.1]))
        )

    def _in_proportion(self, pose: Pose, letters: int) -> Pose:
        """People know letters only within some range of shapes."""
        width = min(pose.width, pose.height / _FLATTEST)
        height = min(pose.height, width * (_TALLEST if letters == 1 else _TALLEST_IN_A_WORD))
        return pose._replace(width=width, height=height, slant=float(np.clip(pose.slant, -_STEEPEST, _STEEPEST)))


def lettering_for(patient: Patient) -> Lettering:
    return patient.prepared(f"lettering {id(patient.simulator)}", functools.partial(Lettering, patient))
