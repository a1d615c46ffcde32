"""A model, one frame at a time."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from phosight.common.errors import PhosightError
from phosight.data.framing import Framing
from phosight.data.grey import frame_to_grey
from phosight.model.model import State
from phosight.runs.loading import SCORING_ONLY, ModelSource, open_model


class _Arrays(NamedTuple):
    image: np.ndarray
    stimulation: np.ndarray
    percept: np.ndarray


class Seen(_Arrays):
    """What the encoder was shown (H, W), what it sent (N,), and what the patient would see (H, W)."""

    readings: Mapping[str, str | float] = MappingProxyType({})
    """What an encoder that reads made of the frame. It is not part of the tuple."""


class Stream:
    """Call it with each frame in turn. It keeps the encoder's and the simulator's state until `reset`."""

    def __init__(self, run: ModelSource, **changes: Any) -> None:
        self.model = open_model(run, changes, refusing=SCORING_ONLY)
        self.reset()

    def reset(self) -> None:
        """Back to rest."""
        self._state: State = {}

    @torch.no_grad()
    def __call__(
        self,
        frame: np.ndarray | Tensor | Image.Image,
        dt: float | None = None,
        gaze: tuple[float, float] = (0, 0),
        zoom: float = 1,
        *,
        fit: bool = False,
        invert: bool = False,
    ) -> Seen:
        """Encode a grey or RGB frame of any size, 8-bit or in [0, 1], that lasts `dt` seconds.

        The encoder sees the frame's centre, or with `fit` the whole of it, magnified by `zoom` and moved by `gaze`
        (degrees right and up). `invert` swaps dark and light.
        """
        if not (dt is None or dt > 0) or not np.isfinite([*gaze, dt or 1]).all():
            raise PhosightError("dt must be above 0, and gaze must be finite")
        shift = gaze[0] / self.model.field.width, gaze[1] / self.model.field.height
        window = self.model.encoder.view(frame_to_grey(frame), Framing(zoom, fit, invert), shift)
        image = torch.from_numpy(window)[None, None].to(self.model.device)
        stimulation, _, percept, self._state = self.model.frame(image, self._state, dt)
        seen = Seen(*(part.numpy(force=True) for part in (image[0, 0], stimulation[0], percept[0, 0])))
        seen.readings = self.model.encoder.readings(self._state.get("encoder"))
        return seen
