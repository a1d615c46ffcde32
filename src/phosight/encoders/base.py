"""What every encoder offers: images (B, 1, H, W) in, and out the stimulation (B, N) that would be delivered."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from phosight.common.errors import PhosightError
from phosight.common.gradients import with_gradient_of, within
from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.data.framing import Framing
from phosight.data.sets import Splits
from phosight.data.sources import Source
from phosight.encoders.patient import Patient
from phosight.implant.field import Shape
from phosight.networks.head import Head


class EncoderSettings(Settings):
    needs: ClassVar = {"memory": {"habituates": True}}
    memory: bool = False


class Request(NamedTuple):
    """What an encoder asks for, before the limits: whole levels from 0 to the patient's top one."""

    levels: Tensor
    drive: Tensor
    """How much each electrode was wanted, from 0 to 1. The limits drop the least wanted first."""
    presence: Tensor | None = None
    """In a relaxed sample of which electrodes are on, how far each is."""
    kept: Tensor | None = None
    """(B, `keeps`): what the encoder wants back with the next frame."""


class Encoded(NamedTuple):
    stimulation: Tensor
    drive: Tensor
    state: Tensor | None
    presence: Tensor | None


class Encoder(nn.Module):
    """A subclass makes a `request`; the limits, and a memory of what was sent, are shared by all.

    No weight belongs to a patient. One is bound as `patient`, and any call can be given another.
    """

    Settings: ClassVar[type[EncoderSettings]] = EncoderSettings
    recipes: ClassVar[Sequence[Recipe]] = ()
    learns: ClassVar[bool] = False
    """Whether it has weights that are trained through the simulator."""
    needs_training: ClassVar[bool] = False
    serves_any_map: ClassVar[bool] = True
    exportable: ClassVar[bool] = True
    shows_any_picture: ClassVar[bool] = True
    """False if it shows only some kinds of thing, so that it is no rival to every other encoder."""
    reads: ClassVar[Sequence[str]] = ()
    """The names of its `readings`."""
    note: ClassVar[str] = ""
    """What a page that shows its results must say about it."""
    last_temperature: float = 0
    """Where the temperature of its relaxed samples ends in training, or 0 if it makes none."""

    def __init__(self, settings: Any, patient: Patient) -> None:
        super().__init__()
        self.settings, self.patient = settings, patient
        self.remembers = settings.memory and patient.simulator.habituates
        self.keeps = 0
        """How many numbers of its own it carries from frame to frame. They are 0 at rest."""
        self.head: Head | None = None
        self.dials: dict[str, float] = {}
        self.options: dict[str, Sequence[float]] = {}
        """The values that tuning may try for each of the `dials`."""

    @property
    def shape(self) -> Shape:
        """Of the images that it takes."""
        return self.patient.sites.shape

    def detail(self, framing: Framing) -> int:
        """The pixels that it can use along a frame's shorter side."""
        return framing.detail(self.shape)

    def view(self, frame: Image.Image, framing: Framing, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
        """Its image of a whole grey camera frame, with the gaze moved right and up by `shift` times the field."""
        return framing.apply(frame, self.shape, shift)

    def readings(self, state: Tensor | None, index: int = 0) -> dict[str, str | float]:
        """What it made of one image of a batch, from the state after that frame."""
        return {}

    def request(
        self, pictures: Tensor, patient: Patient, state: Tensor | None, dt: float | None, temperature: float
    ) -> Request:
        raise NotImplementedError

    def rest(self, batch: int) -> Tensor | None:
        """The state before the first frame, or None if it keeps none."""
        tissue = self.patient.simulator.rest(batch) if self.remembers else None
        return _joined(tissue, torch.zeros(batch, self.keeps, device=self.patient.device) if self.keeps else None)

    def recall(self, state: Tensor | None) -> tuple[Tensor | None, Tensor]:
        """The parts of a state: the simulator's as far as it `remembers` that, and what it `keeps` of its own."""
        if state is None or not self.keeps:
            return state, torch.zeros(0)
        tissue = self.patient.simulator.rest(len(state)) if self.remembers else None
        return None if tissue is None else state[:, self.keeps :].reshape_as(tissue), state[:, : self.keeps]

    def calibrate(self, pictures: Tensor, first_logit: float) -> None:
        """Adapt to a sample of the training pictures, before training."""

    @contextmanager
    def training_on(self, splits: Splits, source: Source) -> Iterator[Splits]:
        """Fit whatever is fitted apart from the training loop, and give the data for that loop."""
        yield splits

    def forward(self, images: Tensor, patient: Patient | None = None) -> Tensor:
        return self.step(images, patient=patient)[0]

    def step(
        self, images: Tensor, state: Tensor | None = None, dt: float | None = None, *, patient: Patient | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """One frame lasting `dt` seconds, and the state to pass with the next. None is rest."""
        self.check_input(images, state, patient)
        encoded = self.encode(images.float(), state, dt, patient=patient)
        self.check_output(encoded.drive)
        return encoded.stimulation, encoded.state

    def encode(
        self,
        images: Tensor,
        state: Tensor | None = None,
        dt: float | None = None,
        *,
        patient: Patient | None = None,
        temperature: float = 0,
        use_head: bool = True,
    ) -> Encoded:
        """`step` without its checks, which make a device wait. A non-finite frame gives no stimulation."""
        patient = patient or self.patient
        state = self.rest(images.shape[0]) if state is None else state
        pictures = self.head(images) if self.head is not None and use_head else images
        levels, drive, presence, kept = self.request(pictures, patient, state, dt, temperature)
        if presence is None:
            sends = (drive.detach().sum(1) + levels.detach().sum(1) + images.sum((1, 2, 3))).isfinite()[:, None]
            # A head that has nothing to show means that nothing is sent, whatever the limits leave room for.
            sends = sends if self.head is None else sends & (pictures.sum((1, 2, 3)) > 0)[:, None]
            allowed = patient.limiter(torch.where(sends, levels.detach(), 0), torch.where(sends, drive, 0))
            # Hard levels have no gradient of their own, so theirs is that of the drive.
            smooth = levels if temperature else drive * patient.top
            levels = with_gradient_of(allowed, torch.where(sends, smooth, 0) * patient.limiter.usable)
        stimulation = levels * patient.step_size
        after = patient.simulator.advance(stimulation, self.recall(state)[0], dt, presence) if self.remembers else None
        return Encoded(stimulation, drive, _joined(after, kept), presence)

    def check_input(self, images: Tensor, state: Tensor | None, patient: Patient | None = None) -> None:
        shape = (patient or self.patient).sites.shape
        if images.shape[1:] != (1, *shape) or not images.is_floating_point():
            wanted = f"floats of shape (batch, 1, {shape[0]}, {shape[1]})"
            raise PhosightError(f"images must be {wanted}; got {images.dtype} {tuple(images.shape)}")
        if not images.sum().isfinite() or (state is not None and not state.sum().isfinite()):
            raise PhosightError("the input holds NaN or infinity, so no stimulation was made")

    def check_output(self, drive: Tensor) -> None:
        weights = [weight.detach().sum() for weight in self.parameters()]
        if not torch.stack([drive.detach().sum(), *weights]).isfinite().all():
            raise PhosightError("the encoder's weights or output hold NaN or infinity, so no stimulation was made")


def make_up_for_fatigue(levels: Tensor, patient: Patient, tissue: Tensor | None) -> Tensor:
    """Add what habituation takes away to every electrode that is on."""
    if tissue is None:
        return levels
    extra = (patient.simulator.fatigue(tissue) / patient.step_size).round()
    return within(levels + (levels > 0) * extra, most=patient.top)


def _joined(tissue: Tensor | None, kept: Tensor | None) -> Tensor | None:
    if kept is None:
        return tissue
    return kept if tissue is None else torch.cat([kept, tissue.flatten(1)], 1)
