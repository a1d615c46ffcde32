"""Letters drawn in time, one electrode after its neighbour (Beauchamp et al., 2020)."""

import numpy as np
from scipy.spatial import KDTree

from phosight.data.strokes import STROKES
from phosight.encoders.patient import Patient
from phosight.encoders.spelling.lettering import Lettering
from phosight.encoders.spelling.poses import Pose

# The typeface's own strokes, but for the letters that a hand writes in another order.
_WRITTEN = STROKES | {
    "B": "00 08|00 40 *80 82 *84 44 04|44 *84 86 *88 48 08",
    "D": "00 08|00 20 *80 84 *88 28 08",
    "E": "00 08|00 80|04 64|08 88",
    "F": "00 08|00 80|04 64",
    "P": "00 08|00 40 *80 82 *84 44 04",
    "R": "00 08|00 40 *80 82 *84 44 04|44 88",
}
_STEP = 0.25
"""Pixels between the points at which a stroke looks for its nearest electrode."""
_GRAZED = 0.3


class Tracing(Lettering):
    """One letter at a time, in the pose at which its whole trace, added up, is clearest."""

    def __init__(self, patient: Patient) -> None:
        super().__init__(patient)
        self._top, self._tree = patient.top, KDTree(self.places)

    def strokes(self, text: str, pose: Pose) -> list[np.ndarray]:
        """The electrodes of each stroke, in writing order."""
        return [self._along(path) for path in pose.paths(text, _WRITTEN)]

    def light(self, text: str, pose: Pose) -> np.ndarray:
        levels = np.zeros(len(self.placer.footprints.able), int)
        levels[np.concatenate(self.strokes(text, pose))] = self._top
        return levels

    def _along(self, path: np.ndarray) -> np.ndarray:
        travelled = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
        stops = np.linspace(0, travelled[-1], round(travelled[-1] / _STEP) + 2)
        nearest = self._tree.query(np.stack([np.interp(stops, travelled, axis) for axis in path.T], 1))[1]
        first = np.flatnonzero(np.diff(nearest, prepend=-1))
        # An electrode that is nearest only for a moment would make a stair of a slope.
        stays = np.diff(first, append=len(nearest))
        kept = stays >= _GRAZED * np.median(stays)
        kept[[0, -1]] = True
        return self.electrodes[nearest[first[kept]]]
