"""Validated settings: unknown keys are refused, and a mistake becomes one line."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.common.tables import read_text

Point = Annotated[tuple[float, float], BeforeValidator(lambda xy: xy.split(",") if isinstance(xy, str) else xy)]
"""A setting of two numbers, which may also be given as `X,Y`."""


class Settings(BaseModel):
    """Base of every group of settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
    needs: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Keys that have an effect only when other settings have the given values."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate; a value of None means that the key was not given."""
        try:
            return cls.model_validate(given_only(values))
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0]) if first["loc"] else ""
            if first["type"] == "extra_forbidden":
                raise unknown_setting(key, cls.model_fields) from None
            if first["type"] == "value_error":
                raise PhosightError(str(first["ctx"]["error"])) from None
            if first["type"] == "missing" and len(first["loc"]) > 1:
                raise PhosightError(f"{key} = {values[key]!r}: it needs more values, with commas between") from None
            if first["type"] == "missing":
                raise PhosightError(f"the setting {key!r} is missing") from None
            raise PhosightError(f"{key} = {first['input']!r}: {first['msg'][0].lower()}{first['msg'][1:]}") from None

    @classmethod
    def select(cls, values: Mapping[str, Any]) -> Self:
        """Validate this group's keys, and leave the others to their owners."""
        return cls.parse({key: value for key, value in values.items() if key in cls.model_fields})

    @classmethod
    def split_off(cls, values: dict[str, Any]) -> Self:
        """As `select`, and remove those keys from `values`."""
        return cls.parse({key: values.pop(key) for key in cls.model_fields if key in values})

    def changed(self, **changes: Any) -> Self:
        """A validated copy with some keys changed."""
        return self.parse(self.model_dump() | changes)


def unknown_setting(key: str, known: Iterable[str]) -> PhosightError:
    close = difflib.get_close_matches(key, list(known), n=1)
    return PhosightError(f"unknown setting {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def given_only(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys whose value is None, which means that they were not given."""
    return {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in values.items() if v is not None}


def as_list(given: Any) -> list[Any]:
    """A setting that takes one value or several."""
    if given is None:
        return []
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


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
