"""The stages of a training, and how the steps are shared among them."""

import math
from enum import StrEnum
from typing import NamedTuple

from phosight.model.config import Config
from phosight.viewers import VIEWERS

_WARM_UP_STEPS, _DECAY_SHARE = 30, 0.7


class Trains(StrEnum):
    HEAD = "head"
    """The task's own network, on its own loss."""
    ENCODER = "encoder"
    """The encoder, through the simulator and the viewer."""
    DECODER = "decoder"
    """The decoder alone, on the hard stimulation."""


class Stage(NamedTuple):
    trains: Trains
    start: int
    end: int

    def done(self, step: int) -> float:
        return (step - self.start) / (self.end - self.start)


def plan_stages(config: Config) -> list[Stage]:
    """Those that get any steps, in order."""
    steps, learning = config.schedule.steps, config.learning
    if "decoder_phase" not in config.applied:
        return [Stage(Trains.DECODER, 0, steps)]
    head_end = _head_steps(config)
    encoder_end = max(math.ceil((1 - learning.decoder_phase) * steps - 1e-9), head_end)
    edges = 0, head_end, encoder_end, steps
    return [stage for stage in map(Stage, Trains, edges[:-1], edges[1:], strict=True) if stage.end > stage.start]


def _head_steps(config: Config) -> int:
    return math.floor(config.learning.head_phase * config.schedule.steps) if "head_phase" in config.applied else 0


def rate(config: Config, stage: Stage, step: int) -> float:
    """The share of the learning rate: a short warm-up, a plateau, then a straight line down, in each stage."""
    if VIEWERS[config.choices.viewer].trains_decoder and stage.trains is not Trains.HEAD:
        # A decoder that has learned with the encoder only goes on, so their two stages share one course.
        stage = Stage(stage.trains, _head_steps(config), config.schedule.steps)
    return min(1, (step - stage.start + 1) / _WARM_UP_STEPS, (1 - stage.done(step)) / _DECAY_SHARE + 0.01)


def decoder_steps(config: Config) -> int:
    """For how many steps the decoder is trained."""
    with_encoder = [Trains.ENCODER] * VIEWERS[config.choices.viewer].trains_decoder
    return max(
        sum(end - start for trains, start, end in plan_stages(config) if trains in (Trains.DECODER, *with_encoder)), 1
    )
