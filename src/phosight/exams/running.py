"""The exam from start to end."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, Field

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log, progress
from phosight.common.settings import Settings, as_list
from phosight.common.tables import write_frame
from phosight.common.workers import side_by_side
from phosight.exams.battery import choose_tests
from phosight.exams.candidates import Candidate, MapSource, enrol
from phosight.exams.interface import Split
from phosight.exams.material import Folder, pictures_seen
from phosight.exams.page import write_report
from phosight.exams.sitting import sit
from phosight.exams.verdicts import Entry, contests, electrodes_needed, headline
from phosight.model.model import Model
from phosight.runs.folder import MANIFEST
from phosight.runs.loading import ModelSource

_OUTPUTS = "report.html", "results.json", "results.csv", "trials.csv"
_WORTHWHILE_TRIALS = 4000
"""Fewer trials than this, in all, gain less than it costs to start other processes."""


def _split_at_commas(value: Any) -> Any:
    if isinstance(value, str | int):
        return [part.strip().lower() for part in str(value).split(",")]
    return value


class _Options(Settings):
    tests: Annotated[list[str] | None, BeforeValidator(_split_at_commas)] = None
    classes: Annotated[list[int] | None, BeforeValidator(_split_at_commas)] = None
    trials: int = Field(default=200, ge=8, le=10_000)
    split: Split = "validation"


def exam(
    encoders: ModelSource | Sequence[ModelSource],
    *,
    out: files.PathLike,
    map: MapSource | Sequence[MapSource] | None = None,
    data: files.PathLike | None = None,
    classes: str | Sequence[int] | None = None,
    tests: str | Sequence[str] | None = None,
    trials: int | None = None,
    split: Split | None = None,
    overwrite: bool = False,
    **terms: Any,
) -> dict[str, Any]:
    """Give each encoder (a name, a run or a model) every test on every map, and write the results into `out`.

    `terms` are the simulator, the limits, the options for reading maps, and the device. With `split="tuning"`, only
    tuning material is shown, so that settings can be chosen without a look at the validation material.
    """
    options = _Options.parse({"tests": tests, "classes": classes, "trials": trials, "split": split})
    if (Path(out).expanduser() / MANIFEST).exists():
        raise PhosightError(f"{out} is a run folder, whose report this would replace: choose another --out")
    paths = [files.unused(Path(out, name), overwrite) for name in _OUTPUTS]
    files.protect_inputs(paths, as_list(map))
    candidates = enrol(as_list(encoders), as_list(map), terms)
    chosen = choose_tests(options.tests, _data_folder(data, candidates), options.classes)
    left_out = {test.name: reason for test in chosen if (reason := test.obstacle())}
    for name, reason in left_out.items():
        if options.tests or (name == "masks" and options.classes):
            raise PhosightError(f"the {name} test cannot be given, because {reason}")
        log.warning("The %s test is left out, because %s.", name, reason)
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    sittings = [(candidate, test) for candidate in candidates for test in chosen if test.name not in left_out]
    jobs = [partial(sit, candidate.model, test, options.split, options.trials) for candidate, test in sittings]
    apart = len(jobs) * options.trials >= _WORTHWHILE_TRIALS and _can_sit_apart(as_list(encoders), candidates)
    results, entries = side_by_side(jobs) if apart else (job() for job in jobs), []
    with progress("examining", len(jobs)) as advance:
        for (candidate, test), result in zip(sittings, results, strict=True):
            # Another process hands back a copy of the test.
            entries.append(Entry(candidate, replace(result, test=test)))
            advance()
    return _publish(entries, options.split, left_out, *paths)


def _can_sit_apart(sources: list[ModelSource], candidates: list[Candidate]) -> bool:
    """A user's own objects stay in the user's process, and so does a GPU."""
    in_hand = any(isinstance(source, Model) for source in sources)
    return not in_hand and all(
        not each.model.setup.parts.given() and each.model.device.type == "cpu" for each in candidates
    )


def _data_folder(data: files.PathLike | None, candidates: list[Candidate]) -> Folder | None:
    if data is None:
        return None
    folder = files.existing(data, "data folder")
    if not folder.is_dir():
        raise PhosightError(f"data {data} is a file; give the folder that holds the pictures")
    return Folder(folder, pictures_seen([candidate.model for candidate in candidates], folder))


def _publish(
    entries: list[Entry], split: Split, left_out: dict[str, str], page: Path, summary: Path, table: Path, trials: Path
) -> dict[str, Any]:
    keys = [entry.candidate.figures() | {"test": entry.result.test.name} for entry in entries]
    rows = [key | entry.result.figures() for key, entry in zip(keys, entries, strict=True)]
    results = {
        "headline": headline(entries),
        "split": split,
        "results": rows,
        "winners": [contest.figures() for contest in contests(entries)],
        "electrodes_needed": electrodes_needed(entries),
        "left_out": left_out,
        "report": str(page),
    }
    marks = pd.concat([entry.result.marks.assign(**key) for key, entry in zip(keys, entries, strict=True)])
    files.write(summary, json.dumps(results, indent=2))
    write_frame(table, pd.json_normalize(rows, sep="_"))
    write_frame(trials, marks[list(dict.fromkeys([*keys[0], *marks]))])
    write_report(page, entries, split, left_out)
    return results
