"""Convey the text in a camera's view, as plain bright capitals that fill the field."""

from phosight.common.registry import Recipe
from phosight.implant.field import Shape
from phosight.networks.head import Head
from phosight.networks.reader import Reader
from phosight.tasks.base import Task


class Print(Task):
    """Copying a sign faithfully keeps its heavy, touching strokes, so a head reads it first and sets it again."""

    usual_rule = "otsu"
    recipes = (Recipe({"steps": 3600, "head_phase": 0.72, "decoder_phase": 0.06}, when={"learns": True}),)

    def head(self, shape: Shape) -> Head:
        return Reader(shape)
