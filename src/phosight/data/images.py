"""Image files as a viewer shows them, in grey, and label files as region numbers."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, PngImagePlugin
from torch import Tensor

from phosight.common import files
from phosight.common.progress import log
from phosight.data.framing import Framing
from phosight.data.grey import Range, to_grey
from phosight.data.image_files import PERCEPT_MARK, NoPicture, is_animation, opened
from phosight.data.listing import list_folder
from phosight.implant.field import Shape

Box = tuple[float, float, float, float]
# Their further frames are previews or layers of the one picture.
_ONE_PICTURE = {"MPO", "PSD"}


def list_images(folder: Path) -> list[Path]:
    """Every image under a folder, in name order. What else is there is counted aloud."""
    listing = list_folder(folder)
    listing.report()
    return listing.pictures


def is_still(path: Path) -> bool:
    """Whether a file is one picture, and not an animation or a video."""
    try:
        with opened(path):
            named_as_picture = path.suffix.lower() in Image.EXTENSION
    except NoPicture:
        return False
    if not named_as_picture:
        # A camera's stream of JPEGs begins like a single one.
        from phosight.data.video import is_video

        if is_video(path):
            return False
    return not is_animation(path)


def open_grey(path: files.PathLike, side: int, input_range: Range | None = None) -> Image.Image:
    """An upright grey image over a white page. A large JPEG is decoded at no less than twice `side`."""
    with opened(path) as image:
        if image.format not in _ONE_PICTURE and (count := getattr(image, "n_frames", 1)) > 1:
            log.warning(f"skipped {count - 1} of the {count} frames or pages of {path}, which is read as one picture")
        image.draft("L", (2 * side, 2 * side))
        return to_grey(image, input_range, str(Path(path).parent))


def open_labels(path: Path) -> Image.Image:
    """Region numbers. In ADE20K's `_seg.png` they are classes; in other colour files, colours."""
    with opened(path) as image:
        image = ImageOps.exif_transpose(image)
        if len(image.getbands()) == 1:
            return Image.fromarray(np.asarray(image).astype(np.int32))
        red, green, blue = np.asarray(image.convert("RGB"), dtype=np.int32).transpose(2, 0, 1)
    return Image.fromarray(red // 10 * 256 + green if path.name.endswith("_seg.png") else red << 16 | green << 8 | blue)


def boundaries(labels: Tensor | None) -> Tensor:
    """1 where the right or the lower neighbour has another label."""
    assert labels is not None
    changed = torch.zeros_like(labels, dtype=torch.bool)
    changed[..., :-1] = labels[..., 1:] != labels[..., :-1]
    changed[..., :-1, :] |= labels[..., 1:, :] != labels[..., :-1, :]
    return changed.float()


def crop_box(size: tuple[int, int], shape: Shape, zoom: float = 1, across: float = 0.5, down: float = 0.5) -> Box:
    """The largest window of `shape` in a picture of `size` (width, height), shrunk by `zoom` and placed."""
    scale = min(size[0] / shape[1], size[1] / shape[0]) / zoom
    width, height = min(shape[1] * scale, size[0]), min(shape[0] * scale, size[1])
    left, top = (size[0] - width) * across, (size[1] - height) * down
    return left, top, min(left + width, size[0]), min(top + height, size[1])


def fit(image: Image.Image, shape: Shape, box: Box | None = None) -> np.ndarray:
    """A window, by default the centre, at `shape`. Labels are resized by nearest neighbour."""
    method = Image.Resampling.NEAREST if image.mode == "I" else Image.Resampling.BILINEAR
    return np.asarray(image.resize(shape[::-1], method, box or crop_box(image.size, shape)))


def as_batch(pictures: list[np.ndarray] | np.ndarray) -> Tensor:
    """8-bit grey pictures as float32 (B, 1, H, W) in [0, 1]."""
    return torch.from_numpy(np.asarray(pictures)[:, None] / np.float32(255))


def as_bytes(pictures: Tensor, white: float = 1.0) -> np.ndarray:
    """(B, 1, H, W) as 8-bit (B, H, W), with `white` and above at 255."""
    return (pictures[:, 0].detach() * (255 / white)).clamp_(0, 255).round_().to("cpu", torch.uint8).numpy()


def read_image(
    path: files.PathLike,
    shape: Shape = (128, 128),
    *,
    zoom: float = 1,
    fit: bool = False,
    invert: bool = False,
    input_range: Range | None = None,
) -> Tensor:
    """One file as the encoder sees it, (1, 1, H, W): its centre, or with `fit` the whole of it."""
    framing = Framing(zoom, fit, invert)
    picture = open_grey(files.existing(path, "image"), framing.detail(shape), input_range)
    return torch.from_numpy(framing.apply(picture, shape))[None, None]


def write_png(path: Path, picture: np.ndarray) -> None:
    """Write a percept, marked so that it is never taken for a photo."""
    mark = PngImagePlugin.PngInfo()
    mark.add_text(*PERCEPT_MARK)
    with files.atomic(path, durable=False) as scratch:
        Image.fromarray(picture).save(scratch, "PNG", compress_level=1, pnginfo=mark)
