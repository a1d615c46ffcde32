"""One of the two encoders on the page, and what it makes of each frame."""

import numpy as np
import torch
from PIL import Image

from phosight.data.images import as_bytes
from phosight.deploy.stream import Seen, Stream
from phosight.model.model import Model
from phosight.studio.controls import Controls


class Side:
    """A model under the page's framing and gaze, starting from rest."""

    def __init__(self, model: Model, controls: Controls) -> None:
        self.model, self.controls, self.stream = model, controls, Stream(model)
        self.detail = model.encoder.detail(controls.framing)
        """The pixels that `encode` asks of a file's shorter side."""

    def still(self, picture: Image.Image) -> Seen:
        self.stream.reset()
        return self._see(picture, self.model.simulator.still_seconds)

    def frame(self, picture: Image.Image, dt: float | None) -> Seen:
        """The next frame of a video or camera. With fading off, each is seen as a still is."""
        if self.model.simulator.habituates and not self.controls.fading:
            return self.still(picture)
        return self._see(picture, dt)

    def window(self, picture: Image.Image) -> tuple[float, float]:
        """The shares of the picture's width and height that the encoder is shown."""
        rows, columns = self.model.encoder.shape
        scale = self.controls.framing.scale(picture, (rows, columns))
        return columns / scale / picture.width, rows / scale / picture.height

    def panel(self, seen: Seen) -> np.ndarray:
        """The percept as `encode` writes it."""
        return as_bytes(torch.from_numpy(seen.percept)[None, None], self.model.white)[0]

    def _see(self, picture: Image.Image, dt: float | None) -> Seen:
        controls, field = self.controls, self.model.field
        across, down = self.window(picture)
        gaze = controls.gaze[0] / across * field.width, controls.gaze[1] / down * field.height
        return self.stream(picture, dt, gaze, controls.zoom, fit=controls.fit, invert=controls.invert)
