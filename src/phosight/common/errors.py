"""The one error type that front ends show as a plain message."""

import importlib.util


class PhosightError(ValueError):
    """Something the user can put right. The message is one line that names the cause."""


def require_extra(extra: str, *modules: str) -> None:
    """Refuse, with the install command, when an optional dependency is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise PhosightError(f'this needs {module}: in the phosight folder, run pip install ".[{extra}]"')
