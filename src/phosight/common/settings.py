"""Validated settings: unknown keys are refused, and a mistake becomes one line."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.common.tables import read_text


class Settings(BaseModel):
    """Base of every group of settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate; a value of None means that the key was not given."""
        given = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in values.items() if v is not None}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0]) if first["loc"] else ""
            if first["type"] == "extra_forbidden":
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                hint = f"; did you mean {close[0]!r}?" if close else ""
                raise PhosightError(f"unknown setting {key!r}{hint}") from None
            if first["type"] == "value_error":
                raise PhosightError(str(first["ctx"]["error"])) from None
            if first["type"] == "missing":
                raise PhosightError(f"the setting {key!r} is missing") from None
            raise PhosightError(f"{key} = {first['input']!r}: {first['msg'][0].lower()}{first['msg'][1:]}") from None

    def changed(self, **changes: Any) -> Self:
        """A validated copy with some keys changed."""
        return self.parse(self.model_dump() | changes)


def read_toml(path: PathLike) -> dict[str, Any]:
    """A TOML file, with keys spelt as settings whether written `max-active` or `Max_Active`."""
    try:
        return normal_keys(tomllib.loads(read_text(path, "configuration file")))
    except tomllib.TOMLDecodeError as error:
        hint = " (write Windows paths in 'single quotes')" if "\\" in read_text(path, "configuration file") else ""
        raise PhosightError(f"{path} is not valid TOML: {error}{hint}") from None


def normal_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same values under lower-case keys with underscores."""
    normal = {key.strip().lower().replace("-", "_"): value for key, value in values.items()}
    if len(normal) != len(values):
        raise PhosightError(f"a setting is given twice, in two spellings, among {', '.join(values)}")
    return normal
