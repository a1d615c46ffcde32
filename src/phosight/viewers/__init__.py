"""Who looks at the percept while an encoder trains. `base.py` is the interface, and each viewer is one file."""

from typing import TYPE_CHECKING

from phosight.common.registry import Registry

if TYPE_CHECKING:
    from phosight.viewers.base import Viewer

VIEWERS: Registry[Viewer] = Registry(
    "viewer",
    __name__,
    eye="Eye",
    learned="LearnedViewer",
)
