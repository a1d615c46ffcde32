"""Participants' files as they are handed over, to one table of marked trials and an account of every file."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.tables import Row, Table, from_text, read_table
from phosight.study.key import Key, comparable

_NEEDED = ("study", "participant", "trial", "stimulus", "response", "rt_ms")
_OPTIONAL = ("shown_ms", "showings")
# 900.000 is more likely 900 with three decimals.
_GROUPED = re.compile(r"[1-9][.,]\d{3}|[1-9]\d\d?[.,](?!000)\d{3}")
USED = "used"


class Answer(NamedTuple):
    stimulus: str
    response: str
    rt_ms: float
    shown_ms: float
    showings: float


@dataclass
class Record:
    """What one file holds of one participant, by trial number, and what became of it."""

    file: str
    path: Path
    participant: int | None = None
    answers: dict[int, Answer] = field(default_factory=dict)
    status: str = USED
    reason: str = ""

    def is_part_of(self, other: Record) -> bool:
        return all(
            trial in other.answers and other.answers[trial][:3] == own[:3] for trial, own in self.answers.items()
        )


def read_answers(key: Key, sources: Sequence[files.PathLike]) -> list[Record]:
    """A record for each file and participant. At most one of each participant's is `USED`."""
    records = [record for name, path in _listed(sources) for record in _read(key, name, path)]
    by_participant: dict[int, list[Record]] = {}
    for record in records:
        if record.participant is not None:
            by_participant.setdefault(record.participant, []).append(record)
    for participant, own in by_participant.items():
        _choose(own, len(key.participants[participant - 1]))
    return records


def marked_trials(key: Key, records: Sequence[Record]) -> pd.DataFrame:
    """A row for each trial that counts, which practice does not."""
    rows = [
        {"participant": record.participant, "trial": trial}
        | shown.model_dump(exclude={"practice"})
        | answer._asdict()
        | {"right": answer.response == comparable(shown.answer)}
        for record in records
        if record.status == USED
        for trial, answer in record.answers.items()
        if not (shown := key.stimuli[answer.stimulus]).practice
    ]
    return pd.DataFrame(rows).sort_values(["participant", "trial"], ignore_index=True)


def _listed(sources: Sequence[files.PathLike]) -> Iterator[tuple[str, Path]]:
    for source in sources:
        found = files.existing(source, "answers")
        # Short names first, so that a copy is reported and not its original.
        for path in sorted(found.rglob("*"), key=lambda each: (len(each.name), each)) if found.is_dir() else [found]:
            name = path.relative_to(found) if found.is_dir() else Path(path.name)
            if path.is_file() and not any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts):
                yield name.as_posix(), path


def _headings(cells: list[str]) -> list[str]:
    return ["_".join(cell.lower().replace("(", " ").replace(")", " ").replace("-", " ").split()) for cell in cells]


def _read(key: Key, name: str, path: Path) -> list[Record]:
    try:
        table = read_table(path, "file", lambda cells: set(_headings(cells)) >= set(_NEEDED), ", ".join(_NEEDED))
    except PhosightError as error:
        return [Record(name, path, status="foreign", reason=str(error))]
    try:
        return _records(key, name, path, table)
    except PhosightError as error:
        return [Record(name, path, status="damaged", reason=str(error))]


def _records(key: Key, name: str, path: Path, table: Table) -> list[Record]:
    """One file may hold several participants, if files were pasted together."""
    headings, others = _headings(table.header), set()
    records: dict[int, Record] = {}
    if twice := [heading for heading in (*_NEEDED, *_OPTIONAL) if headings.count(heading) > 1]:
        raise PhosightError(f"{table.source} has two columns called {twice[0]}: remove one")
    columns = {heading: index for index, heading in enumerate(headings)}
    for row in table.rows:
        # A row with no stimulus is a note or a total that someone added.
        if not table.text(row, columns["stimulus"]):
            continue
        if (study := table.text(row, columns["study"]).lower()) != key.study:
            others.add(study)
            continue
        participant, trial, answer = _answer(key, table, row, columns)
        record = records.setdefault(participant, Record(name, path, participant))
        if record.answers.setdefault(trial, answer)[:3] != answer[:3]:
            raise table.error(row[0], f"participant {participant} has a second, different answer in trial {trial}")
    reason = f"it has answers from study {', '.join(map(repr, sorted(others)))}, and this is {key.study!r}"
    foreign = Record(name, path, status="foreign", reason=reason if others else "it has no answers")
    return [*records.values(), *[foreign] * (bool(others) or not records)]


def _answer(key: Key, table: Table, row: Row, columns: dict[str, int]) -> tuple[int, int, Answer]:
    participant, trial = (_whole(table, row, columns[name]) for name in ("participant", "trial"))
    plan = key.participants[participant - 1] if 1 <= participant <= len(key.participants) else []
    stimulus = table.text(row, columns["stimulus"]).lower()
    if not 1 <= trial <= len(plan) or plan[trial - 1] != stimulus:
        raise table.error(row[0], f"{stimulus!r} is not trial {trial} of participant {participant}")
    response = comparable(from_text(table.text(row, columns["response"])))
    choices = key.choices[key.stimuli[stimulus].test]
    if not (response in map(comparable, choices) if choices else response.isalnum()):
        raise table.error(row[0], f"{response!r} cannot have been the answer: use the file as the browser saved it")
    rt_ms, shown_ms, showings = (
        _whole(table, row, columns[name]) if name in columns else math.nan for name in ("rt_ms", *_OPTIONAL)
    )
    return participant, trial, Answer(stimulus, response, rt_ms, shown_ms, showings)


def _whole(table: Table, row: Row, column: int) -> int:
    """The page writes only whole numbers, so a mark within one is a spreadsheet's grouping of thousands."""
    text = table.text(row, column)
    value = int(re.sub(r"\D", "", text)) if _GROUPED.fullmatch(text) else table.number(row, column, {"": 1, "ms": 1})
    if value < 0 or value % 1:
        raise table.error(row[0], f"{table.header[column]} is {text!r}, and the page wrote a whole number from 0")
    return int(value)


def _choose(records: list[Record], trials: int) -> None:
    """Among one participant's records. Two complete ones that differ are two people or two sittings: neither counts."""
    distinct: list[Record] = []
    for record in sorted(records, key=lambda each: -len(each.answers)):
        if original := next((other for other in distinct if record.is_part_of(other)), None):
            record.status, record.reason = "repeated", f"its answers are all in {original.file}"
        elif len(record.answers) < trials:
            record.status, record.reason = "incomplete", f"it has {len(record.answers)} of {trials} trials"
        if original is None:
            distinct.append(record)
    complete = [record for record in distinct if record.status == USED]
    for record in complete if len(complete) > 1 else ():
        rivals = ", ".join(other.file for other in complete if other is not record)
        record.status, record.reason = "repeated", f"{rivals} has other answers under this number: remove all but one"
