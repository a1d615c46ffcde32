"""Image files as a viewer shows them, in grey, and label files as region numbers."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from phosight.common import bounds, files
from phosight.common.errors import PhosightError
from phosight.implant.field import Shape

# The last two cannot be read, and are listed so that they are refused instead of skipped.
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm"}
SUFFIXES |= {".heic", ".heif"}
Box = tuple[float, float, float, float]


def list_images(folder: Path) -> list[Path]:
    """Every image under a folder, in name order, leaving out hidden files and ADE20K's mask files."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        masked = {name.removesuffix("_seg.png") for name in names if name.endswith("_seg.png")}
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX")) and name not in masked]
        for name in names:
            is_mask = name.endswith("_seg.png") or ("_parts_" in name and name.split("_parts_")[0] in masked)
            if not name.startswith(".") and not is_mask and name[name.rfind(".") :].lower() in SUFFIXES:
                found.append(Path(parent, name))
    return sorted(found)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            bounds.check(image.width * image.height, bounds.IMAGE_PIXELS, "pixels")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "not in a known image format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise PhosightError(f"cannot read image {path}: {cause}") from None


def open_grey(path: Path, side: int) -> Image.Image:
    """An upright grey image over a white page. A large JPEG is decoded at no less than twice `side`."""
    with _opened(path) as image:
        image.draft("L", (2 * side, 2 * side))
        return to_grey(ImageOps.exif_transpose(image))


def to_grey(image: Image.Image) -> Image.Image:
    """Any Pillow image as 8-bit grey."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.float32)
        clear = values == image.info.get("transparency", np.nan)
        level = np.where(clear, 1, np.nan_to_num(values) / (1 if image.mode == "F" else 65535))
        return Image.fromarray((255 * level.clip(0, 1)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L")


def open_labels(path: Path) -> Image.Image:
    """Region numbers. In ADE20K's `_seg.png` they are classes; in other colour files, colours."""
    with _opened(path) as image:
        image = ImageOps.exif_transpose(image)
        if len(image.getbands()) == 1:
            return Image.fromarray(np.asarray(image).astype(np.int32))
        red, green, blue = np.asarray(image.convert("RGB"), dtype=np.int32).transpose(2, 0, 1)
    return Image.fromarray(red // 10 * 256 + green if path.name.endswith("_seg.png") else red << 16 | green << 8 | blue)


def boundaries(labels: np.ndarray) -> np.ndarray:
    """True where the right or the lower neighbour has another label."""
    changed = np.zeros(labels.shape, dtype=bool)
    changed[..., :-1] = labels[..., 1:] != labels[..., :-1]
    changed[..., :-1, :] |= labels[..., 1:, :] != labels[..., :-1, :]
    return changed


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


def read_image(path: files.PathLike, shape: Shape = (128, 128)) -> Tensor:
    """One file as the encoder sees it: (1, 1, H, W), centre-cropped."""
    return as_batch([fit(open_grey(files.existing(path, "image"), max(shape)), shape)])


def write_png(path: Path, picture: np.ndarray) -> None:
    with files.atomic(path, durable=False) as scratch:
        Image.fromarray(picture).save(scratch, "PNG", compress_level=1)
