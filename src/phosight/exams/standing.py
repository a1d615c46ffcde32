"""How a trained run stands against rules, in the one test that is nearest to what it was trained for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from phosight.common.errors import PhosightError
from phosight.data.sets import Splits
from phosight.data.sources import LETTERS, PRINT
from phosight.evaluation.report import map_name
from phosight.exams.battery import CameraLetters, Letters, Masks, Photos
from phosight.exams.battery.likeness import Likeness
from phosight.exams.candidates import Candidate, beside
from phosight.exams.interface import EyeTest
from phosight.exams.material import Folder, pictures_seen
from phosight.exams.sitting import Result, sit
from phosight.exams.verdicts import Contest, Entry, stated
from phosight.model.groups import OWN
from phosight.model.model import Model
from phosight.tasks.base import Task

_FEWEST_TRIALS, _REPORT_TRIALS = 8, 100
_FEWEST_PHOTOS = 20


def nearest_test(model: Model, *, slow_judges: bool) -> EyeTest | None:
    """The test of what the model was trained to show, if there is one and its judge is at hand."""
    data = model.config.dataset.data
    test: EyeTest | None = None
    if model.config.choices.task == OWN:
        return None
    if data in (LETTERS, PRINT):
        test = Letters() if data == LETTERS else CameraLetters()
    elif data != OWN and not model.config.dataset.video:
        test = _test_on(Folder(Path(data), pictures_seen([model], Path(data))), model, slow_judges)
    return None if test is None or test.obstacle() else test


def _test_on(folder: Folder, model: Model, slow_judges: bool) -> EyeTest | None:
    try:
        if model.setup.members.task.lights_regions:
            return Masks(folder, model.config.classes)
        if slow_judges and not model.setup.members.task.labelled:
            photos = Photos(folder)
            return photos if len(photos.photos["validation"]) >= _FEWEST_PHOTOS else None
    except PhosightError:
        # Training read this folder, so all that can be wrong is that too little of it is held out.
        pass
    return None


def against_a_rule(model: Model, splits: Splits, task: Task) -> str:
    """A paragraph for a run's report."""
    test = nearest_test(model, slow_judges=False) or Likeness(splits, task)
    choices = model.config.choices
    rule = task.usual_rule or ("threshold" if model.config.dataset.data == LETTERS else "dither")
    if rule == choices.encoder:
        rule = "dither" if rule == "threshold" else "threshold"
    contest = Contest.among(
        entered({"this run": [model], f"the {rule} rule": [beside(model, rule)]}, test, _REPORT_TRIALS)
    )
    return f"{outcome(contest)} {test.description}"


def outcome(contest: Contest) -> str:
    """The winner, the margin and the floor, in words."""
    first, second, result = contest.first.candidate.name, contest.second.candidate.name, contest.first.result
    test = result.test
    verdict = f"{first} beats {second}" if contest.winner else f"there is no clear winner between {first} and {second}"
    scores = f"{stated(result.score, test)} against {stated(contest.second.result.score, test)}"
    floor = ("Chance is", result.chance) if result.chance is not None else ("A constant picture gets", result.constant)
    return (
        f"In the {test.name} test, {verdict}: {scores}, a lead of {contest.lead()} over {len(result.marks)} held-out "
        f"trials. {floor[0]} {stated(floor[1] or 0, test)}, and higher is better."
    )


def entered(models: Mapping[str, Sequence[Model]], test: EyeTest, most: int) -> list[Entry]:
    """Each encoder's result, as the mean over its seeds. If the first was barely trained, the test is as short."""
    count = int(np.clip(next(iter(models.values()))[0].config.schedule.steps, _FEWEST_TRIALS, most))
    entries = []
    for name, seeds in models.items():
        results = [sit(model, test, "validation", count, quick=True) for model in seeds]
        entries.append(Entry(Candidate(name, map_name(seeds[0]), seeds[0]), _mean(results)))
    return entries


def _mean(results: Sequence[Result]) -> Result:
    low, high = np.mean([result.interval for result in results], axis=0)
    return replace(
        results[0],
        score=float(np.mean([result.score for result in results])),
        interval=(low, high),
        resampled=np.mean([result.resampled for result in results], axis=0),
    )
