"""Convey the image itself."""

from phosight.common.registry import Recipe
from phosight.tasks.base import Task


class Intensity(Task):
    recipes = (Recipe({"shades": True, "blur": 0.8}, when={"photos": True}),)
