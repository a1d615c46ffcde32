"""The command line. It turns flags into calls and errors into one line, and has no logic of its own."""

import atexit
import gc
import logging
import os
import sys

from phosight.cli.commands import app
from phosight.common.errors import PhosightError


def main() -> None:
    # Importing PyTorch makes a million objects that all stay, and the collector would walk them again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # No command compiles kernels. PyTorch would still load Triton, which prints pages of leaks if it is not collected,
    # or else warn that it is missing.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    logging.getLogger("torch.utils.flop_counter").disabled = True
    notices = logging.getLogger("phosight")
    notices.addHandler(logging.StreamHandler())
    notices.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        app(prog_name="phosight")
    except (PhosightError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).splitlines())}")
