"""The built-in members of each kind of part, and the defaults that a member brings."""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from phosight.common.errors import PhosightError


class Registry[Member]:
    """Classes by name. Each lives in the file of its name, and is imported on first use so that `--help` is quick."""

    def __init__(self, kind: str, package: str, **classes: str) -> None:
        self.kind = kind
        self._paths = {name: f"{package}.{name}:{member}" for name, member in classes.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __getitem__(self, name: str) -> type[Member]:
        if not isinstance(name, str) or name not in self._paths:
            raise PhosightError(f"{self.kind} = {name!r}: choose from {', '.join(self)}")
        return pkgutil.resolve_name(self._paths[name])

    def name_of(self, part: object) -> str | None:
        """The name of a part whose class is exactly one of these."""
        path = f"{type(part).__module__}:{type(part).__name__}"
        return next((name for name, known in self._paths.items() if known == path), None)


@dataclass(frozen=True)
class Recipe:
    """Defaults for some settings, which hold `when` other settings have the given values."""

    defaults: Mapping[str, Any]
    when: Mapping[str, Any] = field(default_factory=dict)
