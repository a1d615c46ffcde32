"""A text, or a picture of one, to stimulation over time and a video of its percept."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.common.settings import Settings
from phosight.common.tables import csv_text
from phosight.data import images, video
from phosight.deploy.outputs import STIMULATION, output_folder
from phosight.encoders.base import make_up_for_fatigue
from phosight.encoders.patient import Patient
from phosight.encoders.sampling import Sites
from phosight.encoders.spelling.script import Showing, lit_at_once, traced, words_of
from phosight.implant.map_view import notices
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.stimulation_tables import stimulation_writer
from phosight.model.model import patient_notices
from phosight.networks.word_reading import all_words
from phosight.runs.loading import ModelSource, open_patient
from phosight.simulators.base import Simulator

VIDEO, SHOWINGS = "spelling.mp4", "spelling.csv"
_DETAIL = 1200
_FADED = 0.5


class _Options(Settings):
    trace: bool = False
    pace: float | None = Field(default=None, gt=0, le=30)
    dwell: float | None = Field(default=None, ge=0.005, le=5)
    white: float | None = Field(default=None, gt=0)
    overwrite: bool = False


@torch.no_grad()
def spell(text: files.PathLike, *, map: ModelSource | PhospheneMap, out: files.PathLike, **settings: Any) -> Path:
    """Write `stimulation.csv`, `spelling.mp4` and `spelling.csv` into `out`, and return the first.

    `text` is the text itself, or a picture to read it from. A new showing starts every `pace` seconds. With `trace`,
    each letter is drawn one electrode at a time, for `dwell` seconds each. Other keywords describe the patient.
    """
    options = _Options.split_off(settings)
    if options.trace and options.pace:
        raise PhosightError("a trace takes as long as its strokes, so it has no --pace: set its speed with --dwell")
    if options.dwell and not options.trace:
        raise PhosightError("dwell is the time on each electrode of a trace, so it needs --trace")
    picture = _picture(text)
    words = words_of(_read(picture) if picture else str(text))
    patient, simulator = open_patient(settings | {"map": map})
    with (
        output_folder(out, [STIMULATION, VIDEO, SHOWINGS], options.overwrite, [picture, map]) as folder,
        stimulation_writer(folder / STIMULATION, patient.sites.map.names) as add_row,
        video.video_writer(folder / VIDEO) as add_picture,
    ):
        script = traced(words, patient, options.dwell) if options.trace else lit_at_once(words, patient, options.pace)
        for line in [*notices(patient.sites.map, patient.sites.field), *patient_notices(patient), script.description]:
            log.info(line)
        player, rows = Player(patient, simulator, script.frame_seconds), []
        for showing in script.showings:
            start, light = player.time, 0.0
            for levels in showing.frames_and_gap():
                time, (stimulation, percept) = player.time, player.play(levels)
                add_row(f"{time:.6f}", stimulation[0].numpy(force=True))
                add_picture(images.as_bytes(percept, options.white or simulator.white)[0], time)
                light += float(percept.sum()) if levels.any() else 0
            times = {"start_s": start, "end_s": start + len(showing.frames) * script.frame_seconds}
            rows.append(times | _figures(showing, patient.sites) | {"light": player.share_of_rested(showing, light)})
        cells = [[round(value, 4) if isinstance(value, float) else value for value in row.values()] for row in rows]
        files.write(folder / SHOWINGS, csv_text([list(rows[0]), *cells]))
    _warn(rows)
    return Path(out).expanduser() / STIMULATION


class Player:
    """Sends frames one after another: it makes up for habituation, applies the limits, and simulates."""

    def __init__(self, patient: Patient, simulator: Simulator, frame_seconds: float) -> None:
        self.patient, self.simulator, self.frame_seconds, self.frames = patient, simulator, frame_seconds, 0
        self.state: Tensor | None = None
        self.tissue = patient.simulator.rest(1) if patient.simulator.habituates else None

    @property
    def time(self) -> float:
        return self.frames * self.frame_seconds

    def play(self, levels: np.ndarray) -> tuple[Tensor, Tensor]:
        """The stimulation (1, N) and its percept."""
        patient, wanted = self.patient, torch.tensor(levels[None], dtype=torch.float32, device=self.patient.device)
        stimulation = patient.limiter(make_up_for_fatigue(wanted, patient, self.tissue), wanted) * patient.step_size
        if self.tissue is not None:
            self.tissue = patient.simulator.advance(stimulation, self.tissue, self.frame_seconds, None)
        percept, self.state = self.simulator.step(stimulation, self.state, self.frame_seconds)
        self.frames += 1
        return stimulation, percept

    def share_of_rested(self, showing: Showing, light: float) -> float:
        """A showing's light, against what it would give if nothing had come before it."""
        rested = Player(self.patient, self.simulator, self.frame_seconds)
        fresh = sum(float(rested.play(levels)[1].sum()) * bool(levels.any()) for levels in showing.frames)
        return light / fresh if fresh else 1.0


def _picture(text: files.PathLike) -> Path | None:
    """The file that `text` names, if any. The mistyped name of a picture must not be spelt out."""
    suffix = PurePath(text).suffix.lower()
    names_one = not isinstance(text, str) or suffix in Image.registered_extensions()
    with contextlib.suppress(OSError, RuntimeError):
        names_one |= bool(suffix) and Path(text).expanduser().is_file()
    return files.existing(text, "image") if names_one else None


def _read(picture: Path) -> str:
    words = all_words(images.as_batch([np.asarray(images.open_grey(picture, _DETAIL))])[0, 0].numpy())
    if not (text := " ".join(word.text for word in words if word.sure)):
        raise PhosightError(f"no text could be read in {picture}: crop it to the text, or type the text instead")
    log.info(f"read: {text}")
    if unsure := [word.text for word in words if not word.sure]:
        log.warning(f"left out, since the reading is unsure: {' '.join(unsure)}")
    return text


def _figures(showing: Showing, sites: Sites) -> dict[str, Any]:
    """With its pose in degrees."""
    pose, clarity = showing.setting.pose, showing.setting.clarity
    return {
        "text": showing.text,
        "not_carried": showing.not_carried(),
        "clarity": float(clarity.min()),
        "x": float(sites.field.left + pose.x / sites.per_degree),
        "y": float(sites.field.top - pose.y / sites.per_degree),
        "letter_width": float(pose.width / sites.per_degree),
        "letter_height": float(pose.height / sites.per_degree),
        "slant": math.degrees(math.atan(pose.slant)),
    }


def _warn(rows: Sequence[dict[str, Any]]) -> None:
    if unclear := sorted({letter for row in rows for letter in row["not_carried"]}):
        log.warning(f"this map cannot carry {' '.join(unclear)} clearly; {SHOWINGS} says where")
    if faded := [row for row in rows if row["light"] < _FADED]:
        log.warning(
            f"{len(faded)} of the {len(rows)} showings have under half their light, the first at "
            f"{faded[0]['start_s']:.1f} s: the phosphenes habituate, so spell fewer letters at a sitting"
        )
