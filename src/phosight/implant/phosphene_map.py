"""Where each electrode's phosphene appears, and how it looks."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.implant.field import VisualField
from phosight.implant.map_options import MapOptions
from phosight.implant.map_reading import read_columns

PADDING_SIGMAS = 3
SIGMA_CURRENT = 100.0
THRESHOLD_TRAIN = {"threshold_pulse_width": 170.0, "threshold_frequency": 300.0, "threshold_duration": 166.0}
"""The train of Fernández et al. (2021), in µs, Hz and ms."""
_SHAPE_COLUMNS = ("sigma", "sigma_current", "elongation", "orientation")
_WIRING_COLUMNS = ("cortex_x", "cortex_y", "channel", "group")
NUMBER_COLUMNS = ("x", "y", *_SHAPE_COLUMNS, "gain", "threshold", *THRESHOLD_TRAIN, *_WIRING_COLUMNS)


class PhospheneMap:
    """One entry per electrode, in a fixed order. Lengths and angles are degrees; x is right and y is up.

    A NaN in an optional column takes the default: `sigma` a fifth of the distance to the nearest neighbours,
    `gain` 1, `threshold` (µA) drawn by the cortical simulator. `elongation` is the long axis over `sigma`, and
    `orientation` is its angle. `cortex_x` and `cortex_y` (mm) matter only to crosstalk.
    `sigma_current` is the current (µA) at which `sigma` was measured: 100 by default, and 0 for a size that was not.
    `threshold_pulse_width` (µs), `threshold_frequency` (Hz) and `threshold_duration` (ms) state the train with which
    `threshold` was measured. `channel` (on the stimulator) and `group` (in the raster) are whole numbers, or NaN.
    A dead electrode needs no position: it is then `unplaced`, and `x` and `y` hold the middle of the others.
    `eye` is the one that an implant on the retina lies in, and `simulator` names the one that suits a real array.
    `field` and `sampling` are what a layout prescribes; `convention` and `ignored_columns` say how a file was read.
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sigma: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
        gain: ArrayLike | None = None,
        threshold: ArrayLike | None = None,
        dead: ArrayLike | None = None,
        elongation: ArrayLike | None = None,
        orientation: ArrayLike | None = None,
        cortex_x: ArrayLike | None = None,
        cortex_y: ArrayLike | None = None,
        sigma_current: ArrayLike | None = None,
        threshold_pulse_width: ArrayLike | None = None,
        threshold_frequency: ArrayLike | None = None,
        threshold_duration: ArrayLike | None = None,
        channel: ArrayLike | None = None,
        group: ArrayLike | None = None,
        field: Sequence[float] | None = None,
        eye: str | None = None,
        simulator: str | None = None,
        sampling: str = "area",
        convention: str = "",
        ignored_columns: Sequence[str] = (),
    ) -> None:
        count = np.asarray(x).size
        if count == 0:
            raise PhosightError("a map needs at least one electrode")
        bounds.check(count, bounds.ELECTRODES, "electrodes")
        self.names = [f"e{number + 1}" for number in range(count)] if names is None else [str(n).strip() for n in names]
        if len(self.names) != count:
            raise PhosightError(f"the map has {count} positions but {len(self.names)} names")
        if len(set(self.names)) != count:
            raise PhosightError(f"electrode name {Counter(self.names).most_common(1)[0][0]!r} is used twice")
        self.dead = self._column("dead", dead, 0.0).astype(bool)
        position = np.stack([self._column("x", x), self._column("y", y)])
        self.unplaced = np.isnan(position).any(axis=0)
        self._require(~self.unplaced | (self.dead & ~self.unplaced.all()), "has no position")
        self.x, self.y = np.where(self.unplaced, position[:, ~self.unplaced].mean(axis=1, keepdims=True), position)
        self.sigma = self._column("sigma", sigma)
        self.sigma_current = self._column("sigma_current", sigma_current, SIGMA_CURRENT) * ~np.isnan(self.sigma)
        if np.isnan(self.sigma).any():
            self.sigma = self._column("sigma", sigma, self.neighbour_distance(2) / 5)
        self.gain = self._column("gain", gain, 1.0)
        self.threshold = self._column("threshold", threshold)
        self.threshold_pulse_width = self._train("threshold_pulse_width", threshold_pulse_width)
        self.threshold_frequency = self._train("threshold_frequency", threshold_frequency)
        self.threshold_duration = self._train("threshold_duration", threshold_duration)
        self.elongation = self._column("elongation", elongation, 1.0)
        self.orientation = self._column("orientation", orientation, 0.0)
        self.cortex_x, self.cortex_y = self._column("cortex_x", cortex_x), self._column("cortex_y", cortex_y)
        self.channel, self.group = self._whole("channel", channel), self._whole("group", group)
        self._require(self.sigma > 0, "needs a size above 0")
        self._require(self.sigma_current >= 0, "has a negative sigma_current")
        self._require(self.gain >= 0, "has a negative gain")
        self._require(~(self.threshold < 0), "has a negative threshold")
        within = (self.elongation >= 1) & (self.elongation <= bounds.ELONGATION)
        self._require(within, f"needs an elongation from 1 to {bounds.ELONGATION}")
        self.field = None if field is None else VisualField.parse(field)
        if eye not in (None, "left", "right"):
            raise PhosightError(f"eye must be 'left' or 'right', not {eye!r}")
        self.eye, self.simulator = eye, simulator
        self.sampling, self.convention, self.ignored_columns = sampling, convention, tuple(ignored_columns)

    @classmethod
    def read(cls, path: PathLike, **options: Any) -> PhospheneMap:
        """Read a text table or a workbook. The options are those of `MapOptions`."""
        return cls(**read_columns(path, MapOptions.parse(options)))

    def __len__(self) -> int:
        return len(self.names)

    def replace(self, **columns: Any) -> PhospheneMap:
        """A copy with some columns changed."""
        others = ("names", "dead", "field", "eye", "simulator", "sampling", "convention", "ignored_columns")
        return PhospheneMap(**(self.numbers() | {name: getattr(self, name) for name in others} | columns))

    def numbers(self) -> dict[str, Any]:
        """Every column of numbers by its name, with NaN for the position of an unplaced electrode."""
        position = {axis: np.where(self.unplaced, np.nan, getattr(self, axis)) for axis in "xy"}
        return {name: getattr(self, name) for name in NUMBER_COLUMNS} | position

    def view(self, field: str | Sequence[float] | None = None) -> VisualField:
        """The given field, else the layout's, else the smallest square around the live phosphenes.

        A real array may be far from square, and half of a picture would miss it, so it gets the smallest rectangle.
        """
        if field is not None:
            return VisualField.parse(field)
        if self.field is not None:
            return self.field
        live = ~self.dead
        if not live.any():
            raise PhosightError("every electrode of the map is dead")
        x, y, angle = self.x[live], self.y[live], np.radians(self.orientation[live])
        padding, stretch = PADDING_SIGMAS * self.sigma[live], self.elongation[live]
        pad_x = padding * np.hypot(stretch * np.cos(angle), np.sin(angle))
        pad_y = padding * np.hypot(stretch * np.sin(angle), np.cos(angle))
        left, right, bottom, top = (x - pad_x).min(), (x + pad_x).max(), (y - pad_y).min(), (y + pad_y).max()
        if self.simulator is not None:
            return VisualField.parse((left, right, bottom, top))
        half, mid_x, mid_y = max(right - left, top - bottom) / 2, (left + right) / 2, (bottom + top) / 2
        return VisualField.parse((mid_x - half, mid_x + half, mid_y - half, mid_y + half))

    def inside(self, field: VisualField) -> np.ndarray:
        """Which phosphenes have their centre in the field."""
        return (self.x >= field.left) & (self.x <= field.right) & (self.y >= field.bottom) & (self.y <= field.top)

    def usable(self, field: VisualField) -> np.ndarray:
        """Which electrodes may be stimulated: those alive and on screen."""
        return ~self.dead & self.inside(field)

    def neighbour_distance(self, neighbours: int) -> np.ndarray:
        """Each phosphene's mean distance to its nearest live neighbours (1° if it has none)."""
        points = np.column_stack([self.x, self.y])
        distinct = np.unique(points[~self.dead], axis=0)
        if len(distinct) < 2:
            return np.ones(len(self))
        distances, _ = KDTree(distinct).query(points, k=min(neighbours + 1, len(distinct)))
        return distances[:, 1:].mean(axis=1)

    @cached_property
    def spacing(self) -> float:
        """The median distance from a live phosphene to the nearest other one."""
        return float(np.median(self.neighbour_distance(1)[~self.dead]))

    def _column(self, name: str, values: ArrayLike | None, default: ArrayLike = np.nan) -> np.ndarray:
        try:
            column = np.broadcast_to(np.asarray(np.nan if values is None else values, dtype=np.float64), len(self))
        except ValueError:
            raise PhosightError(f"{name} needs one number, or one for each of {len(self)} electrodes") from None
        self._require(~np.isinf(column), f"has an infinite {name}")
        return np.where(np.isnan(column), default, column)

    def _train(self, name: str, values: ArrayLike | None) -> np.ndarray:
        column = self._column(name, values, np.where(np.isnan(self.threshold), np.nan, THRESHOLD_TRAIN[name]))
        self._require(~(column < 1), f"has a {name} under 1; pulse width is in µs, frequency in Hz and duration in ms")
        return column

    def _whole(self, name: str, values: ArrayLike | None) -> np.ndarray:
        column = self._column(name, values)
        self._require(~((column < 0) | (column % 1 > 0)), f"needs a whole number from 0 as its {name}")
        return column

    def _require(self, valid: np.ndarray, problem: str) -> None:
        if not valid.all():
            raise PhosightError(f"electrode {self.names[int(np.argmin(valid))]!r} {problem}")
