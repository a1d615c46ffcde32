"""The map between primary visual cortex and the visual field (Polimeni et al., 2006).

Cortical positions are mm on one flattened hemisphere: x runs from the foveal pole towards the periphery, and
positive y is the side that sees the upper field. The left hemisphere sees the right half of the field.
"""

from typing import Literal

import numpy as np

CortexModel = Literal["monopole", "dipole", "wedge-dipole"]
Hemisphere = Literal["left", "right"]
K, A, B, WEDGE = 17.3, 0.75, 120.0, 0.95


def magnification(eccentricity: np.ndarray, model: CortexModel = "dipole") -> np.ndarray:
    """Millimetres of cortex per degree."""
    if model == "monopole":
        return K / (eccentricity + A)
    return K * (B - A) / ((eccentricity + A) * (eccentricity + B))


def to_cortex(position: np.ndarray, model: CortexModel = "dipole") -> np.ndarray:
    """Complex field positions (degrees) to complex positions on the hemisphere that sees each."""
    z = np.abs(position.real) + 1j * position.imag
    if model == "monopole":
        return K * np.log(1 + z / A)
    if model == "wedge-dipole":
        z = np.abs(z) * np.exp(1j * WEDGE * np.angle(z))
    return K * np.log(B * (z + A) / (A * (z + B)))


def to_field(site: np.ndarray, model: CortexModel = "dipole", hemisphere: Hemisphere = "left") -> np.ndarray:
    """Complex cortical positions (mm) to complex field positions; NaN for a site outside V1."""
    growth = np.exp(site / K)
    z = A * (growth - 1) if model == "monopole" else A * B * (growth - 1) / (B - A * growth)
    if model == "wedge-dipole":
        z = np.abs(z) * np.exp(1j * np.angle(z) / WEDGE)
    in_v1 = (z.real >= -1e-9) & (np.abs(z) <= 90) & (np.abs(site.imag) <= K * np.pi / 2)
    z = np.where(in_v1, z, np.nan)
    return z if hemisphere == "left" else -np.conj(z)
