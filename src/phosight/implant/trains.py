"""When pulses fall. One clock runs through all frames, and each raster group has its own turn in every period."""

from dataclasses import dataclass

import numpy as np

from phosight.implant.pulses import GAP_US, Pulse

_TICK = 1e-6
"""Tables give their times to a microsecond."""


@dataclass(frozen=True)
class Clock:
    """Its first period begins at `origin` seconds. Since it never restarts, no two groups ever fire together."""

    pulse: Pulse
    groups: int
    origin: float

    @property
    def period(self) -> float:
        return 1 / self.pulse.frequency

    @property
    def pulse_seconds(self) -> float:
        """Both phases and the gap between them."""
        return (2 * self.pulse.pulse_width + GAP_US) * 1e-6

    def trains(self, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """For each group, the onset of its first pulse in a frame, and how many it has there.

        A pulse that would run past the frame's end is left out, unless it is the only one.
        """
        turn = np.arange(self.groups) / self.groups * self.period
        times = np.array([[start], [end], [end - self.pulse_seconds]]) - self.origin
        first, begun, finished = np.ceil((times - turn - _TICK) / self.period).astype(np.int64)
        return self.origin + turn + first * self.period, np.maximum(finished - first, begun > first)
