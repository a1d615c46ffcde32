"""Who wins a comparison: by a judge from the exam where one applies, and otherwise by the task's own score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phosight.evaluation.glossary import meaning
from phosight.evaluation.pages import Section
from phosight.evaluation.statistics import paired_p
from phosight.exams.interface import EyeTest
from phosight.exams.page import details
from phosight.exams.standing import entered, outcome
from phosight.exams.verdicts import Contest
from phosight.model.model import Model

_TRIALS, _SIGNIFICANT = 200, 0.05


@dataclass(frozen=True)
class Decision:
    sentence: str
    score: str
    winner: str | None
    """None if the best two are too close to tell apart."""
    margin: float
    scores: dict[str, float]
    sections: Sequence[Section] = ()

    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "sections"}


def by_judge(models: Mapping[str, Sequence[Model]], test: EyeTest) -> Decision:
    """Each encoder may come in several seeds. Rules are tuned for this test."""
    entries = entered(models, test, _TRIALS)
    contest, scores = Contest.among(entries), {entry.candidate.name: entry.result.score for entry in entries}
    sentence = f"{outcome(contest)} This score decides, since it is marked from the percept with no decoder."
    return Decision(sentence, test.name, contest.winner, contest.margin, scores, [details(test, entries)])


def by_own_score(
    name: str, means: dict[str, float], per_image: Mapping[str, np.ndarray], higher_is_better: bool, block: int
) -> Decision:
    ranked = sorted(means, key=means.__getitem__, reverse=higher_is_better)
    if len(ranked) < 2:
        return Decision(f"{ranked[0]} had no rival.", name, None, 0, means)
    first, second = ranked[:2]
    margin, p = abs(means[first] - means[second]), paired_p(per_image[first], per_image[second], block, len(means) - 1)
    winner = first if p < _SIGNIFICANT else None
    verdict = f"{first} beats {second}" if winner else f"there is no clear winner between {first} and {second}"
    sentence = (
        f"By {name}, {verdict}: {means[first]:.4g} against {means[second]:.4g}, a lead of {margin:.2g} (p = {p:.2g}). "
        f"{'Higher' if higher_is_better else 'Lower'} is better. No outside judge was at hand for this data, so the "
        f"task's own score decides. {meaning(name)}"
    )
    return Decision(sentence.strip(), name, winner, margin, means)
