"""The map between the retina and the visual field (Watson, 2014).

Retinal positions are complex µm from the fovea. y points to superior retina, which sees the lower field; x has the
field's sign, so nasal retina is positive in a right eye.
"""

from typing import Literal

import numpy as np

Eye = Literal["left", "right"]
EYES = dict.fromkeys(["l", "left", "le", "os"], "left") | dict.fromkeys(["r", "right", "re", "od"], "right")


def micrometres(degrees: np.ndarray) -> np.ndarray:
    """Complex positions in degrees to µm, without the flip between field and retina."""
    radius = np.abs(degrees)
    return degrees * (268 + 0.3427 * radius - 8.3309e-3 * radius**2)


def to_retina(position: np.ndarray) -> np.ndarray:
    """Complex field positions (degrees) to the places on the retina that see them."""
    return micrometres(np.conj(position))


def to_field(site: np.ndarray) -> np.ndarray:
    """Complex retinal positions (µm) to complex field positions; NaN beyond 90°."""
    # Watson's own formula for this direction is a separate fit, which would move a site by 2 % on the way back.
    degrees = np.linspace(0, 90, 9001)
    return np.interp(np.abs(site), micrometres(degrees), degrees, right=np.nan) * np.exp(-1j * np.angle(site))
