"""A study as its TOML file states it."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.settings import Settings, as_list, given_only, normal_keys, read_toml, unknown_setting

_PLURALS = {"encoder": "encoders", "map": "maps", "test": "tests"}


def _test_names(given: Any) -> list[str]:
    names = ",".join(map(str, as_list(given))).lower().replace("_", "-").split(",")
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


class StudySettings(Settings):
    """A condition is one encoder on one map. A block is one test in one condition, and has `trials` trials."""

    encoders: Annotated[list[Any], BeforeValidator(as_list)]
    maps: Annotated[list[Any], BeforeValidator(as_list)] = Field(default=[])
    tests: Annotated[list[str], BeforeValidator(_test_names)] = Field(min_length=1)
    data: str | None = None
    consent: str
    participants: int = Field(ge=1, le=1000)
    trials: int = Field(default=24, ge=1, le=500)
    practice: int = Field(default=3, ge=0, le=50)
    fixation_ms: int = Field(default=600, ge=0, le=10_000)
    show_ms: int = Field(default=1000, ge=16, le=60_000)
    distance_cm: float = Field(default=57, ge=15, le=500)
    exam_trials: int = Field(default=200, ge=8, le=10_000)
    white: float | None = Field(default=None, gt=0)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _own_pictures_by_default(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"tests": "pictures"} | values if "data" in values else values

    @classmethod
    def read(cls, config: files.PathLike | None, changes: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The study's own settings, and the others, which are for its encoders: the simulator, limits and so on."""
        values = {} if config is None else _beside(Path(config).expanduser().parent, _plural(read_toml(config)))
        values |= _plural(normal_keys(given_only(changes)))
        terms = {key: values.pop(key) for key in list(values) if key not in cls.model_fields}
        for key in terms:
            if difflib.get_close_matches(key, list(cls.model_fields), cutoff=0.8):
                raise unknown_setting(key, cls.model_fields)
        if "consent" not in values:
            raise PhosightError('a study needs your own consent text: name its file with consent = "consent.txt"')
        return cls.parse(values), terms


def _plural(values: dict[str, Any]) -> dict[str, Any]:
    for one, many in _PLURALS.items():
        if one in values and many in values:
            raise PhosightError(f"both {one} and {many} are given: keep {many}")
    return {_PLURALS.get(key, key): value for key, value in values.items()}


def _beside(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """A path in the file is looked for beside it first."""

    def found(value: Any) -> Any:
        if isinstance(value, list):
            return [found(each) for each in value]
        return str(folder / value) if isinstance(value, str) and (folder / value).exists() else value

    return values | {key: found(values[key]) for key in ("encoders", "maps", "data", "consent") if key in values}
