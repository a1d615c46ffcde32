"""A trained model, one frame at a time."""

from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from phosight.common.errors import PhosightError
from phosight.common.files import PathLike
from phosight.data.framing import Framing
from phosight.data.grey import to_grey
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
        window = Framing(zoom, fit, invert).apply(_grey(frame), self.model.encoder.shape, shift)
        image = torch.from_numpy(window)[None, None].to(self.model.device)
        stimulation, self._sent = self.model.encoder.step(image, self._sent, dt)
        percept, self._seen = see(self.model.simulator, stimulation, self._seen, dt)
        return Seen(*(part.numpy(force=True) for part in (image[0, 0], stimulation[0], percept[0, 0])))


def _grey(frame: np.ndarray | Tensor | Image.Image) -> Image.Image:
    if isinstance(frame, Image.Image):
        return to_grey(frame)
    pixels = np.squeeze(frame.numpy(force=True) if isinstance(frame, Tensor) else frame)
    if pixels.ndim != 2 and pixels.shape[2:] not in ((3,), (4,)):
        raise PhosightError(f"a frame must be (height, width) or (height, width, 3); got {pixels.shape}")
    if pixels.dtype == np.uint8:
        return to_grey(Image.fromarray(pixels))
    if pixels.dtype == np.uint16:
        pixels = pixels / np.float32(65535)
    if not (pixels.min() >= 0 and pixels.max() <= 1 + 1e-5):
        raise PhosightError("a frame must be 8-bit, or finite and in [0, 1]")
    return Image.fromarray((pixels if pixels.ndim == 2 else pixels[..., :3] @ (0.299, 0.587, 0.114)).astype(np.float32))
