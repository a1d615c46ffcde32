"""From images to stimulation. `base.py` is the interface, and each encoder is one file."""

from typing import TYPE_CHECKING

from phosight.common.errors import PhosightError
from phosight.common.registry import Registry

if TYPE_CHECKING:
    from phosight.encoders.base import Encoder

ENCODERS: Registry[Encoder] = Registry(
    "encoder",
    __name__,
    learned="LearnedEncoder",
    threshold="Threshold",
    otsu="Otsu",
    dither="Dither",
    canny="Canny",
    sobel="Sobel",
    search="Search",
    text="Text",
    hed="Hed",
)


def named_encoders() -> list[str]:
    """Those that need no training, and so can stand wherever a run can."""
    return [name for name in ENCODERS if not ENCODERS[name].needs_training]


def usual_rules() -> list[str]:
    """Those that any encoder is compared with."""
    return [name for name in named_encoders() if ENCODERS[name].shows_any_picture]


def require_ready(name: str) -> None:
    if ENCODERS[name].needs_training:
        raise PhosightError(f"the {name} encoder must be trained first: phosight train --encoder {name}")
