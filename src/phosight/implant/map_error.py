"""How the true map may differ from the measured one."""

import numpy as np
from pydantic import Field

from phosight.common.settings import Settings
from phosight.implant.phosphene_map import PhospheneMap


class MapError(Settings):
    """Position error (sd in degrees, per axis), gain drift (sd of log gain) and the share of failed electrodes."""

    position_error: float = Field(default=0, ge=0, le=90)
    gain_drift: float = Field(default=0, ge=0, le=3)
    failure: float = Field(default=0, ge=0, lt=1)

    @property
    def has_map_error(self) -> bool:
        return bool(self.position_error or self.gain_drift or self.failure)

    def true_map(self, measured: PhospheneMap, rng: np.random.Generator) -> PhospheneMap:
        """One map that the patient might really have."""
        across, up, drift = rng.standard_normal((3, len(measured)))
        working = rng.random(len(measured)) >= self.failure
        return measured.replace(
            x=measured.x + self.position_error * across,
            y=measured.y + self.position_error * up,
            gain=measured.gain * np.exp(self.gain_drift * drift) * working,
        )
