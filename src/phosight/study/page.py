"""The page on which a study's results are read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from phosight.evaluation.pages import FIGURE_SIZE, Section, write_page
from phosight.exams.verdicts import listed
from phosight.study.answers import USED, Record
from phosight.study.design import orders
from phosight.study.key import Key
from phosight.study.statistics import ACCURACY, ACUITY, ALPHA, TIME, main_measure

# Each measure's heading, scale, decimals and unit.
_MEASURES = {ACCURACY: ("accuracy", 100, 0, "%"), ACUITY: ("acuity", 1, 2, "logMAR"), TIME: ("time", 1, 0, "ms")}
_SCORES = (
    "Each figure is a mean over participants, with its 95 % interval. Time is each one's median, from the end of the "
    "picture to the answer. The exam's prediction is a program's score for the same test."
)
_ACUITY = (
    " Acuity is the gap found in 62.5 % of trials; lower is better. Someone who did not find even the largest is off "
    "the scale and counts at that size, so the condition is at least as bad as shown."
)
_PAIRED = (
    "Conditions that share an encoder or a map are compared by paired t-tests over participants. The p values are "
    "corrected by Holm's method, so if no condition differs, the chance of any clear score is at most "
    f"{100 * ALPHA:g} %, and so is that of any clear time. Differences are the first minus the second, with "
    "uncorrected 95 % intervals."
)


@dataclass(frozen=True)
class Findings:
    key: Key
    records: Sequence[Record]
    trials: pd.DataFrame
    scores: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame

    def files(self) -> pd.DataFrame:
        rows = [(each.file, each.participant, each.status, each.reason) for each in self.records]
        return pd.DataFrame(rows, columns=["file", "participant", "status", "reason"], dtype=object)


def headline(found: Findings) -> list[str]:
    used, planned = set(found.scores["participant"]), len(found.key.participants)
    left_out = Counter(record.status for record in found.records if record.status != USED)
    lines = [f"{len(used)} of {planned} participants are analysed."]
    if left_out:
        lines[0] += f" Files left out: {listed([f'{count} {status}' for status, count in left_out.items()])}."
    cycle = len(orders(len(found.key.conditions)))
    if np.ptp(np.bincount([number % cycle for number in used], minlength=cycle)):
        lines[0] += " The orders of conditions are not balanced among them, so practice may favour a condition."
    if len(used) < 2:
        return [*lines, "Intervals and tests need at least two."]
    for test, own in found.comparisons[found.comparisons["measure"] != TIME].groupby("test", sort=False):
        wins = [_win(row) for row in own[own["clear"]].itertuples()]
        lines.append(f"In the {test} test, {listed(wins) if wins else 'no difference between conditions is clear'}.")
    return lines


def _win(row: Any) -> str:
    first_wins = (row.difference < 0) == (row.measure == ACUITY)
    better, worse = (row.first, row.second) if first_wins else (row.second, row.first)
    return f"{better} beats {worse} by {_stated(row.measure, abs(row.difference)).replace('%', 'points')}"


def write_report(path: Path, found: Findings) -> None:
    sections = [_test_section(found, test) for test in found.key.choices]
    if len(found.comparisons):
        rows = map(_comparison_row, found.comparisons.itertuples())
        sections.append(Section("Paired tests", _PAIRED, pd.DataFrame(rows)))
    sections += [_files_section(found), _conditions_section(found)]
    write_page(path, f"phosight study {found.key.study}", sections, headline(found))


def _stated(measure: str, value: float, low: float = np.nan, high: float = np.nan) -> str:
    _, scale, decimals, unit = _MEASURES[measure]
    value_text, *ends = ("∞" if np.isnan(each) else f"{scale * each:z.{decimals}f}" for each in (value, low, high))
    interval = "" if np.isnan(low) else " ({}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{})".format(*ends)
    return f"{value_text}\N{NO-BREAK SPACE}{unit}{interval}"


def _test_section(found: Findings, test: str) -> Section:
    scores, summary = (table[table["test"] == test] for table in (found.scores, found.summary))
    main, rows, choices = main_measure(scores), [], found.key.choices[test]
    for _, own in summary.iterrows():
        row = {"condition": own["condition"]}
        for measure in dict.fromkeys([main, ACCURACY, TIME]):
            row[_MEASURES[measure][0]] = _stated(measure, *own[[measure, f"{measure}_low", f"{measure}_high"]])
        if main == ACUITY:
            row["off the scale"] = f"{own['off_scale']} of {own['participants']}"
        no_score = "off the scale" if own["examined"] else "none"
        predicted = own[["exam", "exam_low", "exam_high"]]
        rows.append(row | {"exam's prediction": no_score if np.isnan(own["exam"]) else _stated(main, *predicted)})
    text = (
        _SCORES + _ACUITY * (main == ACUITY) + (f" Guessing gets {100 / len(choices):.3g} % right." if choices else "")
    )
    figures = [_figure(scores, summary, main, with_exam=True), _figure(scores, summary, TIME, with_exam=False)]
    return Section(f"Test: {test}", text, pd.DataFrame(rows), figures)


def _figure(scores: pd.DataFrame, summary: pd.DataFrame, measure: str, with_exam: bool) -> Figure:
    figure, (name, scale, _, unit) = Figure(FIGURE_SIZE, layout="constrained"), _MEASURES[measure]
    axes, places = figure.subplots(), np.arange(len(summary))
    people = scale * scores.pivot(index="condition", columns="participant", values=measure).to_numpy()
    axes.plot(people, places, ".-", color="0.75", linewidth=0.6)[0].set_label("a participant")
    mean, low, high = scale * summary[[measure, f"{measure}_low", f"{measure}_high"]].to_numpy().T
    axes.errorbar(mean, places, xerr=[mean - low, high - mean], fmt="o", capsize=3, label="mean", zorder=3)
    if with_exam and summary["exam"].notna().any():
        axes.plot(scale * summary["exam"], places - 0.15, "D", color="C1", label="exam")
    axes.set_yticks(places, summary["condition"].str.replace(" on ", "\non "), parse_math=False)
    axes.set(xlabel=f"{name} ({unit})", ylim=(len(places) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _comparison_row(row: Any) -> dict[str, str]:
    p = "–" if np.isnan(row.p) else "under 0.001" if row.p < 0.001 else f"{row.p:.3f}"
    return {
        "test": f"{row.test}, {_MEASURES[row.measure][0].replace(row.test, 'logMAR')}",
        "first, second": f"{row.first}, {row.second}",
        "difference": _stated(row.measure, row.difference, row.low, row.high).replace("%", "points"),
        "p": p + ", clear" * row.clear,
    }


def _files_section(found: Findings) -> Section:
    missing = sorted(set(range(1, len(found.key.participants) + 1)) - set(found.scores["participant"]))
    text = "Only complete files count, and each participant counts once."
    if missing:
        text += f" None counts for participant {listed(list(map(str, missing)))}."
    if again := int((found.trials["showings"] > 1).sum()):
        text += f" {again} trial(s) were shown again after an interruption; they count."
    table = found.files()
    return Section("Files", text, table.iloc[np.argsort(table["status"] == USED, kind="stable")])


def _conditions_section(found: Findings) -> Section:
    key, rows = found.key, []
    for number, condition in enumerate(key.conditions):
        dials = [
            f"{each.test}: {', '.join(f'{name} {value:g}' for name, value in each.dials.items())}"
            for each in key.predictions
            if each.condition == number and each.dials
        ]
        rows.append((condition.encoder, condition.map, condition.terms, "; ".join(dials) or None))
    text = f"Stills were shown for {key.timing['show_ms']} ms, after {key.timing['fixation_ms']} ms of fixation."
    return Section("Conditions", text, pd.DataFrame(rows, columns=["encoder", "map", "simulator and limits", "dials"]))
