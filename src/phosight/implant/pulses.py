"""The train of biphasic pulses that carries an amplitude."""

from typing import Self

from pydantic import Field, model_validator

from phosight.common.errors import PhosightError
from phosight.common.settings import Settings

MICROAMPS = "µA"
GAP_US = 53
"""The least gap within and after a biphasic pulse on a CereStim."""
SHORTEST_PHASE_US = 10


class Pulse(Settings):
    """`pulse_width` is one phase in µs, and `frequency` is pulses a second."""

    pulse_width: float = Field(default=170, gt=0)
    frequency: float = Field(default=300, ge=1)

    @model_validator(mode="after")
    def _deliverable(self) -> Self:
        if self.pulse_width < SHORTEST_PHASE_US:
            raise PhosightError(
                f"pulse_width is in µs, and {self.pulse_width:g} is under the least of {SHORTEST_PHASE_US}; "
                f"for {self.pulse_width:g} ms, write {1000 * self.pulse_width:g}"
            )
        if 2 * self.pulse_width * self.frequency > 1e6:
            raise PhosightError(
                f"{self.pulse_width:g} µs biphasic pulses do not fit in one period at {self.frequency:g} Hz"
            )
        return self

    @property
    def slot_us(self) -> float:
        """The time that one pulse takes, with its gaps."""
        return 2 * (self.pulse_width + GAP_US)

    @property
    def duty(self) -> float:
        """The share of the time in which current of one polarity flows."""
        return self.pulse_width * self.frequency * 1e-6

    def charge(self, microamps: float) -> float:
        """In nC per phase."""
        return microamps * self.pulse_width / 1000
