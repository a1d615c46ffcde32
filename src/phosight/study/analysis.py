"""From participants' files to a page and tables."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.common.tables import write_frame
from phosight.study import statistics
from phosight.study.answers import USED, marked_trials, read_answers
from phosight.study.key import Key
from phosight.study.making import RESULTS
from phosight.study.page import Findings, headline, write_report

_TABLES = "summary", "comparisons", "participants", "trials"


def analyse_study(
    study: files.PathLike,
    answers: files.PathLike | Sequence[files.PathLike] | None = None,
    *,
    out: files.PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Mark the `answers` (files or folders; by default the study's `results`), and write the analysis into `out`."""
    key, folder = Key.read(study), Path(out or Path(study, "analysis")).expanduser()
    sources = [answers] if isinstance(answers, str | os.PathLike) else list(answers or [Path(study, RESULTS)])
    names = "report.html", *(f"{name}.csv" for name in _TABLES)
    page, *tables = (files.unused(folder / name, overwrite) for name in names)
    records = read_answers(key, sources)
    files.protect_inputs([page, *tables], [record.path for record in records if record.participant])
    left_out = [f"{each.file} is {each.status}: {each.reason}" for each in records if each.status != USED]
    if len(left_out) == len(records):
        why = "; ".join(left_out[:5]) or f"put participants' CSV files in {sources[0]}"
        raise PhosightError(f"there is no complete file of this study to analyse: {why}")
    for line in left_out:
        log.warning(line)
    trials = marked_trials(key, records)
    scores = statistics.by_participant(trials)
    found = Findings(key, records, trials, scores, statistics.summary(key, scores), statistics.comparisons(key, scores))
    named = (table.assign(condition=table["condition"].map(key.label)) for table in (scores, trials))
    for path, table in zip(tables, (found.summary, found.comparisons, *named), strict=True):
        write_frame(path, table)
    write_report(page, found)
    parts = {"summary": found.summary, "comparisons": found.comparisons, "files": found.files()}
    return {"headline": headline(found), **{name: _plain(table) for name, table in parts.items()}, "report": str(page)}


def _plain(table: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(table.to_json(orient="records", double_precision=15))
