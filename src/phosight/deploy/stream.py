"""A trained model, one frame at a time."""

from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.data import images
from phosight.networks.model import Model, see
from phosight.training.run_folder import load


class Seen(NamedTuple):
    """What the encoder was shown (H, W), what it sent (N,), and what the patient would see (H, W)."""

    image: np.ndarray
    stimulation: np.ndarray
    percept: np.ndarray


class Stream:
    """Call it with each frame in turn. It keeps the encoder's and the simulator's state until `reset`."""

    def __init__(self, run: PathLike | Model, **changes: Any) -> None:
        self.model = run if isinstance(run, Model) else load(run, **changes)
        self.reset()

    def reset(self) -> None:
        """Back to rest."""
        self._sent: Tensor | None = None
        self._seen: Tensor | None = None

    @torch.no_grad()
    def __call__(
        self,
        frame: np.ndarray | Tensor | Image.Image,
        dt: float | None = None,
        gaze: tuple[float, float] = (0, 0),
        zoom: float = 1,
    ) -> Seen:
        """Encode a grey or RGB frame of any size, 8-bit or in [0, 1], that lasts `dt` seconds.

        The encoder sees the frame's centre, magnified by `zoom` and moved by `gaze` (degrees right and up).
        """
        if not zoom > 0 or not (dt is None or dt > 0) or not np.isfinite([zoom, *gaze, dt or 1]).all():
            raise PhosightError("zoom and dt must be above 0, and gaze must be finite")
        image = torch.from_numpy(self._window(_grey(frame), gaze, zoom))[None, None].to(self.model.device)
        stimulation, self._sent = self.model.encoder.step(image, self._sent, dt)
        percept, self._seen = see(self.model.simulator, stimulation, self._seen, dt)
        return Seen(*(part.numpy(force=True) for part in (image[0, 0], stimulation[0], percept[0, 0])))

    def _window(self, picture: Image.Image, gaze: tuple[float, float], zoom: float) -> np.ndarray:
        shape, field = self.model.encoder.shape, self.model.field
        left, top, right, bottom = images.crop_box(picture.size, shape)
        if zoom != 1 or any(gaze):
            width, height = (right - left) / zoom, (bottom - top) / zoom
            left = (picture.width - width) / 2 + gaze[0] / field.width * width
            top = (picture.height - height) / 2 - gaze[1] / field.height * height
            # What lies beyond the frame is black.
            picture = picture.crop((round(left), round(top), round(left) + round(width), round(top) + round(height)))
        return images.fit(picture, shape) / np.float32(1 if picture.mode == "F" else 255)


def _grey(frame: np.ndarray | Tensor | Image.Image) -> Image.Image:
    if isinstance(frame, Image.Image):
        return images.to_grey(frame)
    pixels = np.squeeze(frame.numpy(force=True) if isinstance(frame, Tensor) else frame)
    if pixels.ndim != 2 and pixels.shape[2:] not in ((3,), (4,)):
        raise PhosightError(f"a frame must be (height, width) or (height, width, 3); got {pixels.shape}")
    if pixels.dtype in (np.uint8, np.uint16):
        return images.to_grey(Image.fromarray(pixels))
    if not (pixels.min() >= 0 and pixels.max() <= 1 + 1e-5):
        raise PhosightError("a frame must be 8-bit, or finite and in [0, 1]")
    return Image.fromarray((pixels if pixels.ndim == 2 else pixels[..., :3] @ (0.299, 0.587, 0.114)).astype(np.float32))
