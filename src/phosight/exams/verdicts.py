"""What the results add up to: who wins each test, and how many electrodes a rule needs to keep up."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from phosight.exams.candidates import Candidate
from phosight.exams.interface import EyeTest, percentile_interval
from phosight.exams.sitting import Result, finite


@dataclass(frozen=True)
class Entry:
    candidate: Candidate
    result: Result


@dataclass(frozen=True)
class Contest:
    """The best two encoders in one test on one map. The margin is how much better the first is."""

    first: Entry
    second: Entry
    margin: float
    interval: tuple[float, float]

    @classmethod
    def among(cls, entries: Sequence[Entry]) -> Contest:
        first, second = sorted(entries, key=lambda entry: -entry.result.goodness)[:2]
        ours, theirs = (np.append(entry.result.score, entry.result.resampled) for entry in (first, second))
        # Two scores that are both off the scale are a tie.
        lead = np.subtract(ours, theirs, out=np.zeros_like(ours), where=ours != theirs)
        lead = 0 - lead if first.result.test.lower_is_better else lead
        return cls(first, second, float(lead[0]), percentile_interval(lead[1:]))

    @property
    def winner(self) -> str | None:
        """The first, if its lead is more than the luck of the trials."""
        return self.first.candidate.name if self.interval[0] > 0 else None

    def lead(self) -> str:
        """The margin and its interval, in words."""
        test = self.first.result.test
        if not math.isfinite(self.margin):
            return "off the scale"
        return f"{number(self.margin, test)} {test.unit.replace('%', 'points')} {span(self.interval, test)}"

    def figures(self) -> dict[str, Any]:
        low, high = map(finite, self.interval)
        where = {"test": self.first.result.test.name, "map": self.first.candidate.map}
        ranks = {"winner": self.winner, "first": self.first.candidate.name, "second": self.second.candidate.name}
        return where | ranks | {"margin": finite(self.margin), "low": low, "high": high}


def grouped(entries: Iterable[Entry], key: Callable[[Entry], Any]) -> dict[Any, list[Entry]]:
    groups: dict[Any, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


def contests(entries: Sequence[Entry]) -> list[Contest]:
    groups = grouped(entries, lambda entry: (entry.candidate.map, entry.result.test))
    return [Contest.among(group) for group in groups.values() if len(group) > 1]


def electrodes_needed(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """For each result of an encoder that is no rule, the electrodes with which the best rule would match it."""
    rows = []
    for test, group in grouped(entries, lambda entry: entry.result.test).items():
        rules = grouped([entry for entry in group if entry.candidate.is_rule], lambda entry: entry.candidate.electrodes)
        best = {count: max(entry.result.goodness for entry in rules[count]) for count in sorted(rules)}
        for entry in group:
            if len(best) > 1 and not entry.candidate.is_rule and entry.result.beats_guessing:
                bound, needed = matching_count(best, entry.result.goodness)
                rows.append(entry.candidate.figures() | {"test": test.name, "bound": bound, "rule_needs": needed})
    return rows


def matching_count(curve: dict[int, float], wanted: float) -> tuple[str, int]:
    """Where a curve over rising counts first reaches a value, on a logarithmic scale and never past its ends."""
    counts, values = list(curve), list(curve.values())
    reached = next((index for index, value in enumerate(values) if value >= wanted), None)
    if reached is None:
        return "more than", counts[-1]
    if reached == 0 or math.isinf(values[reached - 1]):
        return "at most", counts[reached]
    step = slice(reached - 1, reached + 1)
    return "about", round(math.exp(np.interp(wanted, values[step], np.log(counts[step]))))


def headline(entries: Sequence[Entry]) -> list[str]:
    """A sentence for each map, which names every test."""
    sentences = []
    for name, group in grouped(entries, lambda entry: entry.candidate.map).items():
        place = f"On {name} ({group[0].candidate.electrodes:,} electrodes)"
        if held := contests(group):
            sentences.append(f"{place}, {_outcomes(held)}.")
        else:
            scores = [f"{stated(entry.result.score, entry.result.test)} in {entry.result.test.name}" for entry in group]
            sentences.append(f"{place}, {group[0].candidate.name} has {listed(scores)}.")
    return sentences


def _outcomes(held: Sequence[Contest]) -> str:
    won: dict[str, list[str]] = {}
    for contest in held:
        if contest.winner:
            test = contest.first.result.test
            scores = " against ".join(stated(entry.result.score, test) for entry in (contest.first, contest.second))
            won.setdefault(contest.winner, []).append(f"{test.name} ({scores})")
    clauses = [f"{winner} wins {listed(tests)}" for winner, tests in won.items()]
    if undecided := [contest.first.result.test.name for contest in held if not contest.winner]:
        clauses.append(f"there is no clear winner in {listed(undecided)}")
    return "; ".join(clauses)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def number(value: float | None, test: EyeTest) -> str:
    """A score without its unit."""
    if value is None or not math.isfinite(value):
        return "–"
    return f"{100 * value:.0f}" if test.unit == "%" else f"{value:.2f}"


def span(interval: tuple[float, float], test: EyeTest) -> str:
    ends = ("∞" if end == math.inf else "-∞" if end == -math.inf else number(end, test) for end in interval)
    return "({}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{})".format(*ends)


def stated(value: float, test: EyeTest) -> str:
    """A score with its unit."""
    return f"{number(value, test)}\N{NO-BREAK SPACE}{test.unit}" if math.isfinite(value) else "no score"
