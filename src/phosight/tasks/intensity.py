"""Convey the image itself."""

from phosight.common.registry import Recipe
from phosight.tasks.base import Task


class Intensity(Task):
    # Shades depend on the fine grain of one map, so photos spend fewer steps on other patients.
    recipes = (
        Recipe({"shades": True, "blur": 0.9, "variation": 0.2, "steps": 1600}, {"photos": True, "viewer": "eye"}),
    )
