"""A user's PyTorch `Dataset` as data."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data import images
from phosight.data.folders import hold_out
from phosight.data.framing import Framing
from phosight.data.grey import frame_to_grey
from phosight.data.sets import Batch, ImageSet, Splits
from phosight.implant.field import Shape


class DatasetImages(ImageSet):
    """Items are a picture, or a sequence that starts with one. A second picture is the target, or the labels."""

    def __init__(self, dataset: Dataset, indices: Sequence[int], shape: Shape, labelled: bool) -> None:
        self.dataset, self.indices, self.shape, self.labelled = dataset, indices, shape, labelled

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, indices: Sequence[int], rng: np.random.Generator | None) -> Batch:
        chosen = [self.indices[index] for index in indices]
        # A dataset's own random transforms then follow the step, so a resumed run sees the same.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(int(rng.integers(2**62)) if rng else 0)
            firsts, seconds = zip(*(_pictures(self.dataset[index]) for index in chosen), strict=True)
        inputs, names = self._grey(firsts), [f"item {index}" for index in chosen]
        paired = all(second is not None for second in seconds)
        if not self.labelled:
            return Batch(inputs, self._grey(seconds) if paired else inputs, names)
        if not paired:
            raise PhosightError("this task needs labels: each item must be (picture, label number of each pixel)")
        labels = [
            images.fit(Image.fromarray(np.squeeze(np.asarray(each)).astype(np.int32)), self.shape) for each in seconds
        ]
        return Batch(inputs, inputs, names, labels=torch.from_numpy(np.stack(labels)[:, None]))

    def _grey(self, pictures: Sequence[Any]) -> Tensor:
        channels_last = [
            p.movedim(0, -1) if isinstance(p, Tensor) and p.ndim == 3 and len(p) <= 4 else p for p in pictures
        ]
        return torch.from_numpy(
            np.stack([Framing().apply(frame_to_grey(p), self.shape) for p in channels_last])[:, None]
        )


def dataset_splits(dataset: Dataset, shape: Shape, labelled: bool) -> Splits:
    """The last tenth validates, as in a folder without splits."""
    if not isinstance(dataset, Sized) or len(dataset) < 2:
        raise PhosightError("a Dataset needs a length and at least 2 items, since some are held out")
    trained, validated = hold_out(list(range(len(dataset))))
    fitted, tuned = hold_out(trained)
    training, fitting, tuning, validation = (
        DatasetImages(dataset, part, shape, labelled) for part in (trained, fitted or tuned, tuned, validated)
    )
    return Splits(training, fitting, tuning, validation, files.digest(type(dataset).__name__, len(dataset)))


def _pictures(item: Any) -> tuple[Any, Any]:
    first, second = (*item, None)[:2] if isinstance(item, tuple | list) else (item, None)
    if not _is_picture(first):
        raise PhosightError(
            f"a Dataset's item must be a picture, or a sequence that starts with one; got {type(first).__name__}"
        )
    return first, second if _is_picture(second) else None


def _is_picture(value: Any) -> bool:
    return isinstance(value, Image.Image) or (isinstance(value, Tensor | np.ndarray) and value.ndim in (2, 3))
