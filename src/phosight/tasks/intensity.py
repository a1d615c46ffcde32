"""Convey the image itself."""

from phosight.tasks.base import Task


class Intensity(Task):
    pass
