"""The key to a study: what each stimulus is, and its right answer. Participants never get it."""

import json
from typing import Any

from pydantic import BaseModel

from phosight.common import files
from phosight.common.errors import PhosightError

KEY, FORMAT = "key.json", 1


class Condition(BaseModel):
    encoder: str
    map: str
    terms: str
    """The simulator and the limits, in words."""


class Stimulus(BaseModel):
    test: str
    condition: int
    answer: str
    practice: bool
    logmar: float | None


class Prediction(BaseModel):
    """The exam's result for one test in one condition. The score is None where it is off the scale."""

    test: str
    condition: int
    score: float | None
    low: float | None
    high: float | None
    dials: dict[str, float]


class Key(BaseModel):
    format: int = FORMAT
    study: str
    timing: dict[str, Any]
    conditions: list[Condition]
    choices: dict[str, list[str]]
    """For each test. There are none where the answer is typed."""
    predictions: list[Prediction]
    stimuli: dict[str, Stimulus]
    participants: list[list[str]]
    """The stimuli that each sees, in order."""

    @classmethod
    def read(cls, folder: files.PathLike) -> Key:
        path = files.existing(folder, "study folder") / KEY
        if not path.is_file():
            raise PhosightError(f"{folder} has no {KEY}: give the folder that phosight study make wrote")
        try:
            content = json.loads(path.read_bytes())
            if content["format"] <= FORMAT:
                return cls.model_validate(content)
        except ValueError, KeyError, TypeError:
            raise PhosightError(f"{path} is truncated or damaged: restore it from a copy") from None
        raise PhosightError(f"{path} was made by a newer phosight: upgrade")

    def label(self, condition: int) -> str:
        """A condition's name, with its map if there are several."""
        chosen, several = self.conditions[condition], len({each.map for each in self.conditions}) > 1
        return f"{chosen.encoder} on {chosen.map}" if several else chosen.encoder


def comparable(answer: str) -> str:
    """Without what typing or a spreadsheet may change: letter case, spacing and leading zeros."""
    answer = " ".join(answer.casefold().split())
    return answer.lstrip("0") or "0" if answer.isdecimal() else answer
