"""From a study's settings to a folder that runs in a browser."""

import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log, progress
from phosight.common.tables import read_text
from phosight.data.images import write_png
from phosight.evaluation.report import terms_of
from phosight.exams.candidates import Candidate, enrol
from phosight.exams.sitting import sit
from phosight.exams.viewing import sites_of
from phosight.study import design
from phosight.study.key import KEY, Condition, Key, Prediction, Stimulus
from phosight.study.material import PICTURES, Item, Material, choose_material
from phosight.study.screen import extent, screen_frames
from phosight.study.settings import StudySettings

WEB, RESULTS = "web", "results"
_ASSETS = Path(__file__).parent / WEB
_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True)
_MOST_CONDITIONS, _MOST_ITEMS = 12, 50_000
# Names of these letters spell no word, and no spreadsheet takes them for a number or a date.
_CONSONANTS = list("bcdfghjklmnpqrstvwxz")


@dataclass
class _Library:
    """Every stimulus, under a name that says nothing about it."""

    folder: Path
    settings: StudySettings
    rng: np.random.Generator
    stimuli: dict[str, Stimulus] = field(default_factory=dict)
    playing: dict[str, dict[str, Any]] = field(default_factory=dict)
    checksum: int = 0

    def add(self, item: Item, candidate: Candidate, **about: Any) -> str:
        name = "".join(self.rng.choice(_CONSONANTS, 12))
        for number, picture in enumerate(screen_frames(candidate.model, item, self.settings.white)):
            write_png(self.folder / f"{name}-{number}.png", picture)
            self.checksum = zlib.crc32(picture.tobytes(), self.checksum)
        frame_ms = round(1000 * item.frame_seconds) if len(item.frames) > 1 else self.settings.show_ms
        self.playing[name] = {"name": name, "frames": len(item.frames), "frameMs": frame_ms}
        self.stimuli[name] = Stimulus(answer=item.answer, logmar=item.logmar, **about)
        return name


@dataclass
class _Test:
    """One test. `scored` and `practice` hold the names of its items in each condition."""

    material: Material
    scored: list[list[str]] = field(default_factory=list)
    practice: list[list[str]] = field(default_factory=list)
    predictions: list[Prediction] = field(default_factory=list)


def make_study(config: files.PathLike | None = None, *, out: files.PathLike, **changes: Any) -> Path:
    """Write a study into a new folder, and return the page that starts it. Keywords override the TOML file."""
    settings, terms = StudySettings.read(config, changes)
    folder, consent = Path(out).expanduser(), _paragraphs(settings.consent)
    files.clear_abandoned(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise PhosightError(f"{folder} is not empty, and a study is never replaced: choose another --out")
    if "dials" in terms:
        raise PhosightError("dials would have no effect here: the exam tunes a rule for each test")
    candidates = enrol(settings.encoders, settings.maps, terms)
    materials = choose_material(settings, [candidate.model for candidate in candidates])
    _require_feasible(settings, candidates)
    with files.scratch_folder(folder) as scratch:
        library = _Library(scratch / WEB / "pictures", settings, np.random.default_rng(settings.seed))
        with progress("making stimuli", len(materials) * len(candidates)) as advance:
            tests = [_prepared(material, candidates, library, advance) for material in materials]
        plans = [list(_blocks(number, tests, candidates, library)) for number in range(settings.participants)]
        key = _key(tests, candidates, library, plans)
        _write_pages(scratch / WEB, key, plans, consent)
        files.write(scratch / KEY, key.model_dump_json())
        (scratch / RESULTS).mkdir()
        for name in (KEY, RESULTS, WEB):
            (scratch / name).replace(folder / name)
    return folder / WEB / "index.html"


def _paragraphs(consent: str) -> list[str]:
    paragraphs = [part.strip() for part in re.split(r"\n\s*\n", "\n".join(read_text(consent, "consent").splitlines()))]
    if not any(paragraphs):
        raise PhosightError(f"consent {consent} is empty: write in it what participants agree to")
    return list(filter(None, paragraphs))


def _require_feasible(settings: StudySettings, candidates: list[Candidate]) -> None:
    conditions = len(candidates)
    if conditions > _MOST_CONDITIONS or conditions**2 * settings.trials * len(settings.tests) > _MOST_ITEMS:
        raise PhosightError(
            f"a study has at most {_MOST_CONDITIONS} conditions and {_MOST_ITEMS:,} for conditions² × trials × tests, "
            f"and this has {conditions} conditions: use fewer encoders, maps or trials"
        )
    for candidate in candidates:
        extent(candidate.model.field)
    if settings.participants % (cycle := len(design.orders(conditions))):
        log.warning(f"the {cycle} orders of conditions are balanced only by a multiple of {cycle} participants")
    if PICTURES in settings.tests and any(candidate.model.encoder.options for candidate in candidates):
        log.info(f"no judge marks the {PICTURES} test, so rules keep their default dials in it")


def _prepared(
    material: Material, candidates: list[Candidate], library: _Library, advance: Callable[[], object]
) -> _Test:
    test, settings = _Test(material), library.settings
    obstacle = material.exam and material.exam.obstacle()
    if obstacle:
        log.warning(f"the {material.name} test gets no prediction and untuned rules, because {obstacle}")
    for condition, candidate in enumerate(candidates):
        encoder, about = candidate.model.encoder, {"test": material.name, "condition": condition}
        scored, practice = material.items(
            sites_of(candidate.model), len(candidates) * settings.trials, settings.practice
        )
        untuned = encoder.dials
        if material.exam and not obstacle:
            result = sit(candidate.model, material.exam, "validation", settings.exam_trials)
            test.predictions.append(Prediction.model_validate(result.figures() | about))
            encoder.dials = untuned | result.dials
        try:
            test.scored.append([library.add(item, candidate, practice=False, **about) for item in scored])
            test.practice.append([library.add(item, candidate, practice=True, **about) for item in practice])
        finally:
            encoder.dials = untuned
        advance()
    return test


def _blocks(participant: int, tests: list[_Test], candidates: list[Candidate], library: _Library) -> Iterator[dict]:
    """What one participant's page needs to know of each block. That includes neither condition nor answer."""
    for test in tests:
        stimuli = [library.stimuli[name] for name in test.scored[0]]
        sets = design.matched_sets([(each.logmar or 0, each.answer) for each in stimuli], len(candidates))
        for condition, items in design.blocks_of(participant, sets, library.rng):
            yield {
                "question": asdict(test.material.question),
                "box": extent(candidates[condition].model.field),
                "practice": [library.playing[name] for name in test.practice[condition]],
                "trials": [library.playing[test.scored[condition][item]] for item in items],
            }


def _key(tests: list[_Test], candidates: list[Candidate], library: _Library, plans: list[list[dict]]) -> Key:
    timing = library.settings.model_dump(include={"fixation_ms", "show_ms", "distance_cm"})
    # Answers from any other study must be told apart, even if it has the same seed.
    identity = np.random.default_rng(int(files.digest(plans, library.stimuli, library.checksum, timing), 16))
    return Key(
        study="".join(identity.choice(_CONSONANTS, 8)),
        timing=timing,
        conditions=[Condition(encoder=each.name, map=each.map, terms=terms_of(each.model)) for each in candidates],
        choices={test.material.name: list(test.material.question.choices) for test in tests},
        predictions=[prediction for test in tests for prediction in test.predictions],
        stimuli=library.stimuli,
        participants=[
            [trial["name"] for block in plan for trial in block["practice"] + block["trials"]] for plan in plans
        ],
    )


def _write_pages(folder: Path, key: Key, plans: list[list[dict]], consent: list[str]) -> None:
    # Sorted by date, the pictures would fall into their conditions.
    now = time.time()
    for picture in (folder / "pictures").iterdir():
        os.utime(picture, (now, now))
    shutil.copytree(_ASSETS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.html"))
    files.write(folder / "index.html", _TEMPLATES.get_template("index.html").render(participants=len(plans)))
    shared = {"study": key.study, "fixationMs": key.timing["fixation_ms"], "distanceCm": key.timing["distance_cm"]}
    for number, blocks in enumerate(plans, start=1):
        plan = shared | {"participant": number, "blocks": blocks}
        page = _TEMPLATES.get_template("participant.html").render(plan=plan, consent=consent)
        files.write(folder / f"participant-{number}.html", page, durable=False)
