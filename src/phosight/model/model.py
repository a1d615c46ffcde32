"""Encoder, simulator and decoder, joined."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from phosight.common.devices import full_precision
from phosight.data.sets import TrainedOn
from phosight.encoders.base import Encoder
from phosight.encoders.patient import Patient
from phosight.implant.map_view import listed, notices
from phosight.model.setup import Setup
from phosight.simulators.base import Simulator
from phosight.simulators.own import as_simulator

State = dict[str, Tensor]
"""What the encoder and the simulator carry from frame to frame, under those names. Empty is rest."""


class Perceived(NamedTuple):
    stimulation: Tensor
    drive: Tensor
    """What was wanted before rounding and limits, as a share of the largest amplitude."""
    percept: Tensor
    state: State


class Model(nn.Module):
    """`encoder`, `simulator` and `decoder` for one `map` and `field`. Calling it gives the reconstruction."""

    simulator: Simulator

    def __init__(self, setup: Setup, encoder: Encoder, decoder: nn.Module) -> None:
        super().__init__()
        self.setup, self.config, self.map, self.field = setup, setup.config, setup.map, setup.config.patient.field
        self.name = setup.config.choices.encoder
        self.trained_on: TrainedOn | None = None
        self.encoder = encoder
        self.add_module("simulator", encoder.patient.simulator)
        self.decoder = decoder

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "simulator":
            # A module that a user swaps in must also survive a later change of settings.
            self.setup = replace(self.setup, parts=replace(self.setup.parts, simulator=value))
            value = as_simulator(value, self.map, self.field)
            self.encoder.patient.__dict__["simulator"] = value
        super().__setattr__(name, value)

    @property
    def device(self) -> torch.device:
        return self.encoder.patient.device

    @property
    def white(self) -> float:
        return self.encoder.patient.simulator.white

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.simulator(self.encoder(images)))

    def draw_true_map(self, rng: np.random.Generator) -> Simulator:
        """The simulator on one draw of the map error. The encoder keeps to the measured map."""
        return self.encoder.patient.simulator.with_map_error(self.config.map_error, rng)

    def still(self, images: Tensor) -> Perceived:
        """Pictures that are each shown alone, from rest."""
        return self.frame(images, {}, self.simulator.still_seconds)

    def frame(self, images: Tensor, state: State, dt: float | None = None) -> Perceived:
        """The next frame of some clips. Anything non-finite is refused."""
        self.encoder.check_input(images, state.get("encoder"))
        perceived = self.perceive(images.float(), state, dt)
        self.encoder.check_output(perceived.drive)
        return perceived

    def perceive(
        self,
        images: Tensor,
        state: State,
        dt: float | None = None,
        *,
        patient: Patient | None = None,
        simulator: Simulator | None = None,
        temperature: float = 0,
        use_head: bool = True,
    ) -> Perceived:
        """Encode one frame and simulate it, without checks. `patient` is what is believed, `simulator` the truth."""
        simulator = simulator or self.simulator
        sent, drive, remembered, presence = self.encoder.encode(
            images, state.get("encoder"), dt, patient=patient, temperature=temperature, use_head=use_head
        )
        with full_precision(sent.device):
            if presence is None:
                percept, after = simulator.step(sent, state.get("simulator"), dt)
            else:
                percept, after = simulator.relaxed_step(sent, presence, state.get("simulator"), dt)
                sent = sent * presence
        carried = {name: part for name, part in (("encoder", remembered), ("simulator", after)) if part is not None}
        return Perceived(sent, drive, percept, carried)

    def perceive_batch(self, images: Tensor, streams: int | None, state: State, **options: Any) -> Perceived:
        """Stills; or, with `streams`, rows that run frame by frame through that many clips."""
        if streams is None:
            return self.perceive(images, {}, (options.get("simulator") or self.simulator).still_seconds, **options)
        frames = []
        for frame in images.split(streams):
            *outputs, state = self.perceive(frame, state, 1 / self.config.dataset.fps, **options)
            frames.append(outputs)
        stimulation, drive, percept = map(torch.cat, zip(*frames, strict=True))
        return Perceived(stimulation, drive, percept, state)

    def notices(self) -> list[str]:
        """How the map was read, and which electrodes will never be seen."""
        return [*notices(self.map, self.field), *patient_notices(self.encoder.patient)]


def patient_notices(patient: Patient) -> list[str]:
    lines, unlit, budget = patient.simulator.notices(), patient.unlit(), patient.budget
    if unlit.any():
        strongest = f"{budget.full_scale:.4g} {budget.unit}"
        lines.append(
            f"{unlit.sum()} cannot be lit by the {strongest} that the limits allow: {listed(patient.sites.map, unlit)}"
        )
    return lines
