"""Opening picture files with Pillow, which decides what each one is."""

import contextlib
import functools
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from phosight.common import bounds
from phosight.common.errors import PhosightError
from phosight.common.files import PathLike

# Pillow recognises these, but cannot decode them or would start another program to do so.
_FOREIGN = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
# The further frames of other formats are pages, layers or previews, and have no times.
_ANIMATED = {"AVIF", "FLI", "GIF", "PNG", "WEBP"}
_DAMAGE = OSError, ValueError, SyntaxError, EOFError, IndexError, RuntimeError, struct.error
PERCEPT_MARK = "Software", "phosight"
"""The PNG text by which percepts are later told from photos."""


class NoPicture(PhosightError):
    """Pillow knows no picture format that begins like this file."""


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[Image.Image]:
    """The picture, not yet decoded. Whatever goes wrong in decoding it names the file."""
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles it if it lies on its side.
        with Path(path).open("rb") as file, _identify(file) as image:
            if image.format in _FOREIGN:
                raise Image.UnidentifiedImageError
            bounds.check(image.width * image.height, bounds.IMAGE_PIXELS, "pixels")
            yield image
    except Image.UnidentifiedImageError:
        raise NoPicture(f"cannot read image {path}: it is damaged, or not in a known image format") from None
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        raise PhosightError(f"cannot read image {path}: {error}") from None


def _identify(file: BinaryIO) -> Image.Image:
    with contextlib.suppress(Image.UnidentifiedImageError):
        return Image.open(file)
    _register_heif()
    return Image.open(file)


@functools.cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


@functools.cache
def picture_suffixes() -> set[str]:
    """The endings that Pillow gives to pictures."""
    _register_heif()
    formats = Image.registered_extensions()
    return {suffix for suffix, name in formats.items() if Image.MIME.get(name, "").startswith("image/")}


def is_picture(path: Path) -> bool:
    """Whether a file is named like a picture, so that a damaged one is refused and not skipped, or else holds one."""
    if path.suffix.lower() in picture_suffixes():
        return True
    if not path.is_file():
        return False
    with contextlib.suppress(PhosightError), opened(path):
        return True
    return False


def is_animation(path: Path) -> bool:
    """Whether this is a picture with frames in time."""
    with contextlib.suppress(NoPicture), opened(path) as image:
        return image.format in _ANIMATED and getattr(image, "is_animated", False)
    return False


def is_percept(path: Path) -> bool:
    """Whether phosight wrote this picture."""
    if path.suffix == ".png":
        with contextlib.suppress(PhosightError), opened(path) as image:
            return PERCEPT_MARK in image.info.items()
    return False
