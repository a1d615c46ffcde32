"""Light every phosphene whose cell is bright enough."""

from typing import ClassVar

from phosight.encoders.rule import Rule


class Threshold(Rule):
    DIALS: ClassVar = {"threshold": (0.5, 0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.55, 0.6, 0.7)}
