"""From stimulation to percept. `base.py` is the interface, and each model is one file."""

from typing import TYPE_CHECKING

from phosight.common.registry import Registry

if TYPE_CHECKING:
    from phosight.simulators.base import Simulator

SIMULATORS: Registry[Simulator] = Registry(
    "simulator",
    __name__,
    gaussian="GaussianSimulator",
    cortical="CorticalSimulator",
    retinal="RetinalSimulator",
)
