"""Encoder, simulator and decoder, joined."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from phosight.implant.field import Field, Shape
from phosight.implant.phosphene_map import PhospheneMap
from phosight.networks.encoders import Encoder
from phosight.simulation.cortical import CorticalSimulator
from phosight.simulation.simulator import Simulator

State = dict[str, Tensor]


class Output(NamedTuple):
    """Everything that a batch gives on its way through."""

    stimulation: Tensor
    drive: Tensor
    percept: Tensor
    reconstruction: Tensor
    state: State


class Decoder(nn.Module):
    """The stand-in for the patient: a network of logits, made to take any percept and give an image in [0, 1]."""

    def __init__(self, network: nn.Module, shape: Shape) -> None:
        super().__init__()
        self.network, self.input_shape = network, (2 * shape[0], 2 * shape[1])

    def forward(self, percepts: Tensor) -> Tensor:
        return self.network(self.resized(percepts)).float().sigmoid()

    def resized(self, percepts: Tensor) -> Tensor:
        if percepts.shape[2:] == self.input_shape:
            return percepts
        return nn.functional.interpolate(percepts, self.input_shape, mode="bilinear", antialias=True)


class Model(nn.Module):
    """`encoder`, `simulator` and `decoder` for one `map` and `field`. Calling it gives the reconstruction."""

    def __init__(
        self, encoder: Encoder, simulator: nn.Module, decoder: nn.Module, phosphenes: PhospheneMap, field: Field
    ) -> None:
        super().__init__()
        self.encoder, self.simulator, self.decoder = encoder, simulator, decoder
        self.map, self.field = phosphenes, field

    @property
    def device(self) -> torch.device:
        return self.encoder.limiter.usable.device

    @property
    def white(self) -> float:
        return self.simulator.white if isinstance(self.simulator, Simulator) else 1.0

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.simulator(self.encoder(images)))

    def run(
        self,
        images: Tensor,
        streams: int | None = None,
        state: State | None = None,
        *,
        temperature: float = 0,
        train_encoder: bool = True,
        simulator: nn.Module | None = None,
    ) -> Output:
        """Still images; or, with `streams`, the rows run frame by frame through that many clips, from `state`."""
        state, simulator, frames = dict(state or {}), simulator or self.simulator, []
        for frame in images.split(streams or len(images)):
            with torch.set_grad_enabled(train_encoder and torch.is_grad_enabled()):
                code = self.encoder.code(frame, state.get("encoder"), temperature=temperature)
            sent = code.stimulation if code.presence is None else code.stimulation * code.presence
            after: Tensor | None
            if code.presence is not None and isinstance(simulator, CorticalSimulator):
                percept, after = simulator.relaxed_step(code.stimulation, code.presence, state.get("simulator"))
            else:
                percept, after = see(simulator, sent, state.get("simulator"))
            frames.append((sent, code.drive, percept))
            state = {name: part for name, part in (("encoder", code.state), ("simulator", after)) if part is not None}
        stimulation, drive, percept = map(torch.cat, zip(*frames, strict=True)) if frames[1:] else frames[0]
        return Output(stimulation, drive, percept, self.decoder(percept), state)


def see(
    simulator: nn.Module, stimulation: Tensor, state: Tensor | None, dt: float | None = None
) -> tuple[Tensor, Tensor | None]:
    """One frame of any simulator; a plain module has no state."""
    return (
        simulator.step(stimulation, state, dt) if isinstance(simulator, Simulator) else (simulator(stimulation), None)
    )
