"""The exam's report."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from phosight.evaluation.glossary import ARROWS, HIGHER, LOWER
from phosight.evaluation.pages import FIGURE_SIZE, Section, brightened, write_page
from phosight.evaluation.report import terms_of
from phosight.exams.battery.reading import CONFIDENT
from phosight.exams.interface import EyeTest, Split
from phosight.exams.sitting import Result
from phosight.exams.verdicts import Contest, Entry, contests, electrodes_needed, grouped, headline, span, stated

_REMARKS = {
    "clearly_wrong": (
        "clearly wrong",
        "{:.0%}",
        f"Clearly wrong is the share of trials misread with a probability over {CONFIDENT}; lower is better.",
    ),
    "dark_without_text": (
        "dark without text",
        "{:.0%}",
        "Dark without text is the share of pictures with no text for which no electrode is on; higher is better.",
    ),
    "iou_per_photo": ("mean per photo", "{:.2f}", "The mean per photo gives small objects the weight of large ones."),
    "magnification": ("magnification", "{:.1f}×", "Magnification is the percept's size over the ring's."),
}
_METHOD = (
    f"Each score is followed by its 95 % interval. {ARROWS} Before a judge "
    "looks, the percept is blurred, as by someone who cannot resolve single phosphenes; blurs are in mean spacings "
    "between them. A rule's dials are tuned for each test, on other material. A judge is a program and no person."
)
_TUNING = "These scores are on tuning material, which the rules were also tuned on. Use them to choose, not to report."


def write_report(path: Path, entries: Sequence[Entry], split: Split, left_out: dict[str, str]) -> None:
    omissions = [f"The {name} test was left out, because {reason}." for name, reason in left_out.items()]
    sections = [Section("Scores", _METHOD, overview(entries))]
    if held := contests(entries):
        text = "The best two on each map saw the same trials. A lead is clear if its 95 % interval stays above 0."
        sections.append(Section("Margins", text, pd.DataFrame(map(_margin_row, held))))
    if len({entry.candidate.electrodes for entry in entries}) > 1:
        sections += _over_maps(entries)
    sections += [details(test, group) for test, group in grouped(entries, lambda entry: entry.result.test).items()]
    terms = dict.fromkeys(
        (entry.candidate.name, entry.candidate.map, terms_of(entry.candidate.model)) for entry in entries
    )
    sections.append(
        Section(
            "Who took the exam", table=pd.DataFrame(terms.keys(), columns=["encoder", "map", "simulator and limits"])
        )
    )
    write_page(path, "phosight eye exam", sections, [*headline(entries), *omissions, *[_TUNING] * (split == "tuning")])


def overview(entries: Sequence[Entry]) -> pd.DataFrame:
    """A row for each test and map, and a column for each encoder."""
    rows, several = [], _several_maps(entries)
    for test, group in grouped(entries, lambda entry: entry.result.test).items():
        for name, rivals in grouped(group, lambda entry: entry.candidate.map).items():
            heading = f"{test.name}{f', {name}' * several}\N{NO-BREAK SPACE}{LOWER if test.lower_is_better else HIGHER}"
            rows.append({"": heading} | {entry.candidate.name: _with_interval(entry.result) for entry in rivals})
    return pd.DataFrame(rows)


def _several_maps(entries: Sequence[Entry]) -> bool:
    return len({entry.candidate.map for entry in entries}) > 1


def _with_interval(result: Result) -> str:
    score = stated(result.score, result.test)
    return f"{score} {span(result.interval, result.test)}" if math.isfinite(result.score) else score


def _margin_row(contest: Contest) -> dict[str, str]:
    test, first = contest.first.result.test, contest.first.candidate
    return {
        "test": f"{test.name}, {first.map}",
        "first, second": f"{first.name}, {contest.second.candidate.name}",
        "lead": f"{contest.lead()}, {'' if contest.winner else 'not '}clear",
    }


def details(test: EyeTest, entries: Sequence[Entry]) -> Section:
    several, first = _several_maps(entries), entries[0].result
    labels = [f"{entry.candidate.name}{f' on {entry.candidate.map}' * several}" for entry in entries]
    rows = [{"encoder": label} | _detail_row(entry.result) for label, entry in zip(labels, entries, strict=True)]
    notes = [note for name, (_, _, note) in _REMARKS.items() if any(name in entry.result.remarks for entry in entries)]
    if first.constant is not None:
        notes.insert(0, "The constant picture is the best one that ignores the camera.")
    pictures, inputs = {"input": first.inputs}, first.inputs
    for label, entry in zip(labels, entries, strict=True):
        if not entry.result.inputs.equal(inputs):
            inputs = pictures[f"input for {label}"] = entry.result.inputs
        pictures[label] = brightened(entry.result.percepts)
    text = " ".join([test.description, f"There were {len(first.marks):,} trials.", *notes])
    return Section(f"Test: {test.name}", text, pd.DataFrame(rows), pictures=pictures)


def _detail_row(result: Result) -> dict[str, str]:
    test, (main, *others) = result.test, result.by_blur
    row = {f"score at blur {main:g}" if others else "score": _with_interval(result)}
    row |= {f"at blur {blur:g}": stated(result.by_blur[blur], test) for blur in others}
    floors = {"chance": result.chance, "constant picture": result.constant}
    row |= {name: stated(value, test) for name, value in floors.items() if value is not None}
    for name, value in result.remarks.items():
        heading, form, _ = _REMARKS[name]
        row[heading] = form.format(value).replace("%", "\N{NO-BREAK SPACE}%")
    if result.dials:
        row["tuned dials"] = ", ".join(f"{name} {value:g}" for name, value in result.dials.items())
    return row


def _over_maps(entries: Sequence[Entry]) -> list[Section]:
    figures = [_curves(test, group) for test, group in grouped(entries, lambda entry: entry.result.test).items()]
    curves = Section("Scores against electrodes", "Live electrodes in the field, with 95 % intervals.", figure=figures)
    rows = [
        {
            "test": row["test"],
            "encoder": f"{row['encoder']} with {row['electrodes']:,}",
            "the best rule needs": f"{row['bound']} {row['rule_needs']:,}",
        }
        for row in electrodes_needed(entries)
    ]
    text = "How many the best rule needs for the same score, read off its curve between the maps that were examined."
    if not rows:
        text = "This needs a rule in the exam, and another encoder that does better than guessing."
    return [curves, Section("Electrodes that a rule needs", text, pd.DataFrame(rows) if rows else None)]


def _curves(test: EyeTest, entries: Sequence[Entry]) -> Figure:
    figure = Figure(FIGURE_SIZE, layout="constrained")
    axes, scale = figure.subplots(), 100 if test.unit == "%" else 1
    for name, own in grouped(entries, lambda entry: entry.candidate.name).items():
        points = sorted((entry.candidate.electrodes, entry.result.score, *entry.result.interval) for entry in own)
        counts, score, low, high = pd.DataFrame(points).replace(math.inf, math.nan).to_numpy().T
        axes.plot(counts, scale * score, "o-", label=name)
        axes.fill_between(counts, scale * low, scale * high, alpha=0.15)
    ticks = sorted({entry.candidate.electrodes for entry in entries})
    better = "lower" if test.lower_is_better else "higher"
    axes.set(title=test.name, xlabel="electrodes", ylabel=f"{test.unit} ({better} is better)", xscale="log")
    if test.unit == "%":
        axes.set_ylim(-3, 103)
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_formatter(NullFormatter())
    for label in axes.legend(axes.lines, [str(line.get_label()) for line in axes.lines]).texts:
        label.set_parse_math(False)
    return figure
