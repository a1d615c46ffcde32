"""Scores for each participant, and intervals and paired tests over participants."""

from itertools import combinations

import numpy as np
import pandas as pd

from phosight.evaluation.statistics import confidence_margin, paired_p
from phosight.exams.battery.acuity import Acuity
from phosight.study.key import Key

ALPHA = 0.05
ACCURACY, ACUITY, TIME = "accuracy", "acuity_logmar", "time_ms"
COMPARISON = ["test", "measure", "first", "second", "difference", "low", "high", "p", "clear"]


def by_participant(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each block: its share right, its median time, and its acuity if it showed rings."""
    blocks = trials.groupby(["test", "condition", "participant"], sort=False)
    scores = blocks.agg(**{ACCURACY: ("right", "mean"), TIME: ("rt_ms", "median")})
    acuity = {name: _acuity(marks) for name, marks in blocks if pd.notna(marks["logmar"].iat[0])}
    scores[[ACUITY, "off_scale"]] = [acuity.get(name, (np.nan, 0)) for name in scores.index]
    return scores.reset_index()


def _acuity(marks: pd.DataFrame) -> tuple[float, int]:
    """Leaving out those who saw no gap would flatter a condition, so they count at its largest ring."""
    (logmar,) = Acuity().score(marks.astype({"logmar": float}), np.ones((1, len(marks))))
    return min(logmar, marks["logmar"].max()), int(np.isinf(logmar))


def main_measure(scores: pd.DataFrame) -> str:
    """Of one test. Rings differ in size from map to map, so the share right cannot compare them."""
    return ACUITY if scores[ACUITY].notna().any() else ACCURACY


def summary(key: Key, scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each test and condition, with means, their 95 % intervals, and the exam's prediction."""
    predictions, rows = {(each.test, each.condition): each for each in key.predictions}, []
    for test in key.choices:
        for condition, own in scores[scores["test"] == test].groupby("condition"):
            row = {"test": test, "condition": key.label(condition), "participants": len(own)}
            for measure in (ACCURACY, TIME, ACUITY):
                mean, low, high = _with_interval(own[measure].to_numpy())
                limits = {ACCURACY: (0, 1), TIME: (0, np.inf)}.get(measure, (-np.inf, np.inf))
                low, high = np.clip([low, high], *limits)
                row |= {measure: mean, f"{measure}_low": low, f"{measure}_high": high}
            exam = predictions.get((test, condition))
            row |= {"off_scale": int(own["off_scale"].sum()), "examined": exam is not None}
            for name, part in (("exam", "score"), ("exam_low", "low"), ("exam_high", "high")):
                row[name] = getattr(exam, part, None)
            rows.append(row)
    return pd.DataFrame(rows).astype(dict.fromkeys(["exam", "exam_low", "exam_high"], float))


def comparisons(key: Key, scores: pd.DataFrame) -> pd.DataFrame:
    """Paired tests of conditions that share an encoder or a map. Scores and times are each corrected as one family."""
    pairs = [
        (first, second)
        for (first, one), (second, other) in combinations(enumerate(key.conditions), 2)
        if one.map == other.map or one.encoder == other.encoder
    ]
    rows = []
    for test, own in scores.groupby("test", sort=False):
        for measure in (main_measure(own), TIME):
            for first, second in pairs:
                differences = _differences(own, measure, first, second)
                names = test, measure, key.label(first), key.label(second)
                rows.append((*names, *_with_interval(differences), _p(differences)))
    tests = pd.DataFrame(rows, columns=COMPARISON[:-1])
    tests["p"] = tests.groupby(tests["measure"] == TIME)["p"].transform(_holm)
    return tests.assign(clear=tests["p"] < ALPHA)


def _differences(scores: pd.DataFrame, measure: str, first: int, second: int) -> np.ndarray:
    """An acuity that is off the scale is only a bound, so it never counts as the better one."""
    one, other = (scores[scores["condition"] == each].sort_values("participant") for each in (first, second))
    differences = one[measure].to_numpy() - other[measure].to_numpy()
    if measure != ACUITY:
        return differences
    return np.where(np.where(differences < 0, one["off_scale"], other["off_scale"]), 0, differences)


def _with_interval(values: np.ndarray) -> tuple[float, float, float]:
    mean, margin = float(values.mean()), confidence_margin(values)
    return mean, mean - margin, mean + margin


def _p(differences: np.ndarray) -> float:
    """A few people may well differ by the same count of trials. A t-test is then certain, so a sign test stands in."""
    p = paired_p(differences, np.zeros_like(differences))
    return max(p, 2.0 ** (1 - len(differences))) if np.ptp(differences) < 1e-9 else p


def _holm(p: pd.Series) -> pd.Series:
    rising = p.sort_values()
    return (rising * np.arange(len(p), 0, -1)).cummax().clip(upper=1).reindex(p.index)
