"""What every test of the exam offers."""

import importlib.util
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import stats

from phosight.encoders.sampling import Sites
from phosight.exams.viewing import Seen

Split = Literal["tuning", "validation"]
BLOCK = 100
"""Trials are shown and marked this many at a time."""


@dataclass(frozen=True)
class Trial:
    """What the camera sees, as 8-bit frames (T, H, W), and the right answer. A still picture is one frame."""

    frames: np.ndarray
    answer: str
    truth: np.ndarray | None = None
    """Whatever else marking needs, such as where a shape lies."""


class EyeTest(ABC):
    """Stimuli, a judge, and a score. By default the score is the share of trials answered rightly."""

    name: str
    description: str
    """The task, the judge and the score, for someone who reads the report."""
    unit = "%"
    lower_is_better = False
    blurs: tuple[float, ...] = (0.6, 0.45, 0.8)
    """In mean electrode spacings. The first gives the score."""
    true_size = False
    """Whether the answer depends on visual angles, so that a rule may not zoom."""
    modules: tuple[str, ...] = ()
    """What the judge needs to be installed."""

    @abstractmethod
    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        """About `count` trials, always the same ones. The two splits share none."""

    @abstractmethod
    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        """A row for each trial, with `right` from 0 to 1. Rules are tuned by a smoother `merit`, if it has one."""

    @abstractmethod
    def chance(self, trials: Sequence[Trial]) -> float | None:
        """The score of guessing, where there is one."""

    def score(self, marks: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
        """One score for each row of `weights` (R, trials), which says how often each trial counts."""
        return weights @ marks["right"].to_numpy(float) / weights.sum(1)

    def interval(self, marks: pd.DataFrame, resampled: np.ndarray) -> tuple[float, float]:
        """The score's 95 % interval, given its values in a bootstrap."""
        low, high = percentile_interval(resampled)
        if self.unit != "%":
            return low, high
        # A bootstrap finds no doubt in a perfect score, and Wilson's interval does.
        wilson = stats.binomtest(int(marks["right"].sum()), len(marks)).proportion_ci(method="wilson")
        return min(low, wilson.low), max(high, wilson.high)

    def constant(self, sites: Sites, trials: Sequence[Trial]) -> float | None:
        """The score of the best picture that ignores the camera, where that differs from chance."""
        return None

    def controls(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        """Pictures with nothing to show, on which the implant should stay dark."""
        return []

    def remarks(self, marks: pd.DataFrame) -> dict[str, float]:
        """Further figures, by name."""
        return {}

    def obstacle(self) -> str | None:
        """Why the test cannot be given, if it cannot."""
        if any(importlib.util.find_spec(module) is None for module in self.modules):
            return 'its judge is not installed: in the phosight folder, run pip install ".[exam]"'
        return None

    def rng(self, split: Split) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(f"{self.name} {split}".encode()))


def percentile_interval(resampled: np.ndarray) -> tuple[float, float]:
    return float(np.quantile(resampled, 0.025, method="lower")), float(np.quantile(resampled, 0.975, method="higher"))


def answers(trials: Sequence[Trial], responses: Sequence[str]) -> pd.DataFrame:
    """The marks of a judge that names one answer in each trial."""
    marks = pd.DataFrame({"answer": [trial.answer for trial in trials], "response": responses})
    return marks.assign(right=marks["answer"] == marks["response"])
