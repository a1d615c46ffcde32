"""The rectangle of the visual field that images and percepts cover."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from phosight.common import bounds
from phosight.common.errors import PhosightError

Shape = tuple[int, int]
Resolution = int | Shape


class VisualField(NamedTuple):
    """Outer pixel edges in degrees from fixation, x to the right and y up."""

    left: float
    right: float
    bottom: float
    top: float

    @classmethod
    def parse(cls, edges: str | Sequence[float]) -> VisualField:
        """Read `L,R,B,T` or four numbers."""
        try:
            field = cls(*map(float, edges.split(",") if isinstance(edges, str) else edges))
        except TypeError, ValueError:
            raise PhosightError(f"field must be four numbers, left,right,bottom,top; got {edges!r}") from None
        if not (0 < field.width < math.inf and 0 < field.height < math.inf):
            raise PhosightError(f"field needs left < right and bottom < top; got {edges!r}")
        return field

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def shape(self, resolution: Resolution) -> Shape:
        """Rows and columns. A single number is the longer side, and keeps pixels square."""
        if not isinstance(resolution, Sequence):
            scale = resolution / max(self.width, self.height)
            resolution = math.ceil(self.height * scale - 0.5), math.ceil(self.width * scale - 0.5)
        if min(resolution) < 1:
            raise PhosightError(f"a picture of {resolution[0]}x{resolution[1]} pixels is empty")
        bounds.check(max(resolution), bounds.RESOLUTION, "resolution")
        return resolution[0], resolution[1]
