"""Photos for training and scoring. Each is decoded once into a small file, so memory stays bounded."""

import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import progress
from phosight.data import images
from phosight.data.cache import Cache
from phosight.data.folders import Photo
from phosight.data.sets import Batch, ImageSet
from phosight.implant.field import Shape

_LARGEST_ZOOM = 1.5
_LONGEST_ASPECT = 2
Preprocess = Callable[[np.ndarray], np.ndarray]


class PhotoSet(ImageSet):
    """Cached photos as planes of (input, target). With labels, the target plane holds region numbers."""

    def __init__(self, names: list[str], cached: list[Path], shape: Shape, labelled: bool) -> None:
        self.names, self.cached, self.shape, self.labelled = names, cached, shape, labelled

    @classmethod
    def decode(cls, photos: list[Photo], shape: Shape, *, for_training: bool) -> PhotoSet:
        """Cache the photos: with room for random crops, or else as exactly the centre view."""
        cache = Cache("photos")
        cached = [cache.entry(_sources(photo), shape, for_training, "label numbers", suffix=".npy") for photo in photos]
        missing = [(photo, target) for photo, target in zip(photos, cached, strict=True) if not _is_whole(target)]

        def attempt(job: tuple[Photo, Path]) -> PhosightError | None:
            try:
                _store(job[1], _planes(job[0], shape, for_training))
            except PhosightError as error:
                return error
            return None

        errors = []
        bar = progress("reading photos", len(missing), show=len(missing) > 1000)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool, bar as advance:
            for error in pool.map(attempt, missing):
                if error:
                    errors.append(error)
                advance()
        if missing:
            cache.trim()
        if errors:
            raise PhosightError(f"{errors[0]}" + (f" (and {len(errors) - 1} more)" if errors[1:] else ""))
        return cls([photo.name for photo in photos], cached, shape, photos[0].labels is not None)

    def __len__(self) -> int:
        return len(self.names)

    def subset(self, indices: Sequence[int]) -> PhotoSet:
        return PhotoSet([self.names[i] for i in indices], [self.cached[i] for i in indices], self.shape, self.labelled)

    def preprocessed(self, preprocess: Preprocess, identity: str) -> PhotoSet:
        """The same photos with a costly function applied to each input once, ahead of cropping."""
        cache = Cache("photos")
        cached = [source.with_stem(files.digest(source.stem, identity)) for source in self.cached]
        with progress("preprocessing photos", len(cached), show=len(cached) > 50) as advance:
            for source, target in zip(self.cached, cached, strict=True):
                if not cache.use(target):
                    planes = np.load(source)
                    _store(target, [preprocess(planes[0].astype(np.uint8)), planes[-1]])
                advance()
        cache.trim()
        return PhotoSet(self.names, cached, self.shape, self.labelled)

    def take(self, indices: Sequence[int], rng: np.random.Generator | None) -> Batch:
        views = np.stack([self._view(np.load(self.cached[index]), rng) for index in indices])
        inputs = images.as_batch(views[:, 0].astype(np.uint8))
        names = [self.names[index] for index in indices]
        if not self.labelled:
            return Batch(inputs, images.as_batch(views[:, -1]), names)
        if rng is not None:
            # Labels do not depend on exposure, so vary it.
            inputs = inputs ** torch.from_numpy(np.exp(rng.uniform(-0.5, 0.4, (len(views), 1, 1, 1)))).float()
        return Batch(inputs, inputs, names, labels=torch.from_numpy(views[:, -1:].astype(np.int32)))

    def _view(self, planes: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        # Which edges are boundaries depends on scale, so labelled photos mostly stay near their own.
        placement = (
            (1 + (_LARGEST_ZOOM - 1) * rng.random() ** (3 if self.labelled else 1), *rng.random(2)) if rng else ()
        )
        box = images.crop_box((planes.shape[2], planes.shape[1]), self.shape, *placement)
        kinds = [np.uint8, np.int32 if self.labelled else np.uint8]
        pictures = [Image.fromarray(plane.astype(kind)) for plane, kind in zip(planes, kinds, strict=False)]
        view = np.stack([images.fit(picture, self.shape, box) for picture in pictures])
        return view[..., ::-1] if rng and rng.random() < 0.5 else view


def _sources(photo: Photo) -> list[Path]:
    return [files.existing(source, "image") for source in (photo.path, photo.labels) if source is not None]


def _planes(photo: Photo, shape: Shape, for_training: bool) -> list[np.ndarray]:
    pictures = [images.open_grey(photo.path, max(shape))]
    width, height = pictures[0].size
    if photo.labels is not None:
        pictures.append(images.open_labels(photo.labels))
        if abs(pictures[1].width / pictures[1].height / (width / height) - 1) > 0.02:
            raise PhosightError(f"{photo.labels} does not have the shape of its photo")
    if for_training:
        scale = _LARGEST_ZOOM * max(shape[0] / height, shape[1] / width)
        longest = _LONGEST_ASPECT * _LARGEST_ZOOM * max(shape)
        shape = round(min(height * scale, longest)), round(min(width * scale, longest))
    planes = [images.fit(picture, shape) for picture in pictures]
    if photo.labels is not None:
        planes[1] = planes[1].astype(np.min_scalar_type(planes[1].max()))
    return planes


def _is_whole(cached: Path) -> bool:
    try:
        np.load(cached, mmap_mode="r")
    except OSError, ValueError, EOFError:
        return False
    return True


def _store(target: Path, planes: list[np.ndarray]) -> None:
    content = io.BytesIO()
    np.save(content, np.stack(planes))
    files.write(target, content.getvalue(), durable=False)
