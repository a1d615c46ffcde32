"""Learn which electrodes of a visual prosthesis to switch on.

Names are imported on first use, so that the command line starts without PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
