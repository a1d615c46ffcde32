"""Learn which electrodes of a visual prosthesis to switch on.

Names are imported on first use, so that the command line starts without PyTorch.
"""

from typing import Any

import lazy_loader

from phosight.common.threads import brief_spin

_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with brief_spin():
        return _import_name(name)
