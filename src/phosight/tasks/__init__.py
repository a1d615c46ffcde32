"""What a percept should convey. `base.py` is the interface, and each task is one file."""

from typing import TYPE_CHECKING

from phosight.common.registry import Registry

if TYPE_CHECKING:
    from phosight.tasks.base import Task

TASKS: Registry[Task] = Registry(
    "task",
    __name__,
    intensity="Intensity",
    perceptual="Perceptual",
    boundary="Boundary",
    print="Print",
    mask="Mask",
)
