"""Read the word nearest the gaze, and show it in the type that this map carries best."""

from typing import ClassVar

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from phosight.common.errors import require_extra
from phosight.data.framing import Framing
from phosight.encoders.base import Encoder, EncoderSettings, Request, make_up_for_fatigue
from phosight.encoders.patient import Patient
from phosight.encoders.spelling.lettering import lettering_for
from phosight.encoders.spelling.pacing import USUAL_PACE, Pace
from phosight.networks.ocr import MODULES
from phosight.networks.word_reading import nearest_word

_LONGEST_WORD = 32
_PATIENCE = 1.0
"""Seconds for which a word may be lost from view and still go on from where it was."""
_USUAL_FRAME = 1 / 30
_DETAIL, _CUT_HEIGHT = 720, 96


class TextSettings(EncoderSettings):
    pace: float = Field(default=USUAL_PACE, gt=0, le=30)
    """Seconds from one part of a word to the next."""


class Progress:
    """How far a word has been shown. It travels from frame to frame as a row of numbers, all 0 at rest."""

    SIZE = 3 + 3 * _LONGEST_WORD

    def __init__(self, row: list[float]) -> None:
        self.clock, self.lost_for, self.confidence = row[:3]
        codes = np.array(row[3:], np.uint8).reshape(3, -1)
        self.word, self.read, self.shown = (each.tobytes().decode().rstrip("\0") for each in codes)

    def row(self) -> list[float]:
        texts = "".join(each.ljust(_LONGEST_WORD, "\0") for each in (self.word, self.read, self.shown))
        return [self.clock, self.lost_for, self.confidence, *texts.encode()]


class Text(Encoder):
    """A word that fits is lit for as long as it is seen. A longer one is shown part by part, again and again."""

    Settings = TextSettings
    reads: ClassVar = ("read", "confidence", "shown")
    exportable = False
    shows_any_picture = False
    note = "The text encoder and the judge of reading share one recogniser; the labels owe nothing to it."

    def __init__(self, settings: TextSettings, patient: Patient) -> None:
        require_extra("exam", *MODULES)
        super().__init__(settings, patient)
        self.keeps, self.pace = Progress.SIZE, Pace.of(patient, settings.pace)

    def detail(self, framing: Framing) -> int:
        return max(_DETAIL, super().detail(framing))

    def view(self, frame: Image.Image, framing: Framing, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
        """The word nearest the gaze, cut from anywhere in the frame at its full resolution. Black if there is none."""
        picture = np.asarray(frame, np.float32) / (1 if frame.mode == "F" else 255)
        gaze = complex(shift[0] * self.shape[1], -shift[1] * self.shape[0]) / framing.scale(frame, self.shape)
        word = nearest_word(picture, complex(*frame.size) / 2 + gaze)
        if word is None:
            return np.zeros(self.shape, np.float32)
        cut = Image.fromarray(word.box.cut_from(picture, _CUT_HEIGHT))
        return Framing(fit=True, invert=framing.invert).apply(cut, self.shape)

    def request(
        self, pictures: Tensor, patient: Patient, state: Tensor | None, dt: float | None, temperature: float
    ) -> Request:
        tissue, kept = self.recall(state)
        streams = [Progress(row) for row in kept.tolist()]
        levels = np.zeros((len(streams), len(patient.sites)), np.float32)
        for index, picture in enumerate(pictures.float().nan_to_num()[:, 0].numpy(force=True)):
            self._advance(streams[index], picture, patient, dt or _USUAL_FRAME)
            if streams[index].shown:
                levels[index] = lettering_for(patient).set(streams[index].shown).levels
        wanted, kept = torch.from_numpy(levels).to(kept.device), kept.new_tensor([each.row() for each in streams])
        return Request(make_up_for_fatigue(wanted, patient, tissue), wanted / patient.top, kept=kept)

    def readings(self, state: Tensor | None, index: int = 0) -> dict[str, str | float]:
        progress = Progress(self.recall(state)[1][index].tolist())
        return dict(zip(self.reads, (progress.read, round(progress.confidence, 3), progress.shown), strict=True))

    def _advance(self, progress: Progress, picture: np.ndarray, patient: Patient, dt: float) -> None:
        word = nearest_word(picture, complex(*picture.shape[::-1]) / 2)
        progress.read, progress.confidence = (word.text[:_LONGEST_WORD], word.confidence) if word else ("", 0)
        if word is None or not word.sure:
            progress.shown, progress.lost_for = "", progress.lost_for + dt
            return
        if progress.read != progress.word or progress.lost_for > _PATIENCE:
            progress.word, progress.clock = progress.read, 0
        pieces = lettering_for(patient).pieces(progress.word)
        steady = len(pieces) == 1 and not patient.simulator.habituates
        part = 0 if steady else self.pace.showing(progress.clock, len(pieces))
        progress.shown = "" if part is None else pieces[part]
        # However slow the frames, no part may be skipped.
        progress.clock, progress.lost_for = progress.clock + min(dt, self.pace.lit), 0
