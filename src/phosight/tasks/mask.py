"""Convey where chosen classes of a labelled folder are, such as the road or people, as bright shapes on black."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import field_validator
from torch import Tensor

from phosight.common.errors import PhosightError
from phosight.common.registry import Recipe
from phosight.common.settings import Settings
from phosight.data.sets import Batch, ImageSet
from phosight.encoders.sampling import LocalMean, Sites
from phosight.implant.field import Shape
from phosight.metrics.overlap import best_constant_iou
from phosight.networks.head import Head
from phosight.networks.segmenter import DOWNLOADED, NO_BACKBONE, Segmenter
from phosight.tasks.base import Outcome, Scorer, Task

_LEARNS = {"learns": True}
_MOST_LISTED, _MOST_DRAWS = 40, 250


class MaskSettings(Settings):
    needs: ClassVar = {"backbone": _LEARNS}
    classes: tuple[int, ...] | None = None
    """The label numbers to show. None is all but 0."""
    backbone: str = DOWNLOADED

    @field_validator("classes", mode="before")
    @classmethod
    def _label_numbers(cls, given: Any) -> list[int]:
        words = re.findall(r"[^\s,;]+", given) if isinstance(given, str) else given
        words = [str(word) for word in (words if isinstance(words, Iterable) else [words])]
        if not words or not all(re.fullmatch(r"\d{1,9}", word) for word in words):
            raise ValueError(f"classes must be numbers from the label files, such as 8,9,10; got {given!r}")
        return sorted(set(map(int, words)))

    @field_validator("backbone")
    @classmethod
    def _name_or_file(cls, given: str) -> str:
        if given in (DOWNLOADED, NO_BACKBONE):
            return given
        if not given.lower().endswith(".safetensors"):
            raise ValueError(f"backbone must be {DOWNLOADED}, {NO_BACKBONE} or a .safetensors file; got {given!r}")
        return str(Path(given).expanduser().resolve())


class MaskScorer(Scorer):
    """The intersection over union (IoU) of the lit electrodes with those whose patch is mostly on the mask."""

    def __init__(self, sites: Sites, thorough: bool) -> None:
        super().__init__(sites, thorough)
        self.local_mean = LocalMean(sites)
        self.both = self.either = self.images = 0
        self.times_wanted = np.zeros(sites.usable.sum(), np.int64)

    def add(self, outcome: Outcome) -> dict[str, np.ndarray]:
        lit = outcome.stimulation.numpy()[:, self.sites.usable] > 0
        wanted = self.local_mean(outcome.targets).numpy()[:, self.sites.usable] > 0.5
        both, either = (lit & wanted).sum(1), (lit | wanted).sum(1)
        self.both, self.either = self.both + both.sum(), self.either + either.sum()
        self.images, self.times_wanted = self.images + len(lit), self.times_wanted + wanted.sum(0)
        errors = (outcome.reconstructions - outcome.targets).square().mean((1, 2, 3))
        return {"iou": _iou(both, either), "mse": errors.double().numpy()}

    def pooled(self) -> dict[str, float]:
        # With nothing to show, staying dark is right.
        constant = best_constant_iou(self.times_wanted, self.images) if self.times_wanted.any() else 1.0
        return {"iou": float(_iou(self.both, self.either)), "constant_iou": constant}


class Mask(Task):
    """A head finds the classes, and the encoder learns to place true masks."""

    Settings, Scorer = MaskSettings, MaskScorer
    recipes = (
        Recipe({"steps": 600, "head_phase": 0.55, "decoder_phase": 0.25, "check_every": 150}, _LEARNS),
        Recipe({"steps": 2000, "head_phase": 0.85, "decoder_phase": 0.08}, _LEARNS | {"backbone": NO_BACKBONE}),
        # A mask has no greys to dither, and error that is passed on would fray its outline.
        Recipe({"prior": 20, "diffusion_phases": 1}, _LEARNS),
    )
    labelled, main_score, higher_is_better = True, "iou", True
    usual_rule, lights_regions = "otsu", True

    def targets(self, batch: Batch) -> Tensor:
        labels, classes = batch.labels, self.settings.classes
        assert labels is not None
        return (labels != 0 if classes is None else torch.isin(labels, labels.new_tensor(classes))).float()

    def head(self, shape: Shape) -> Head:
        return Segmenter(shape, self.settings.backbone)

    def check(self, data: ImageSet) -> None:
        """Refuse classes that never occur, and a mask that is all or nothing in every photo."""
        classes, found = set(self.settings.classes or ()), set[int]()
        # The fixed views are the photos' centres, and a class may lie only at their sides.
        crops = (data.draw(8, [0], step) for step in range(min(len(data), _MOST_DRAWS)))
        for batch in chain(data.batches(), crops):
            assert batch.labels is not None
            found.update(batch.labels.unique().tolist())
            chosen = classes or found - {0}
            if chosen and chosen < found:
                return
        have = f"the training labels hold {_listed(found)}"
        if missing := classes - found:
            raise PhosightError(f"no training photo shows class {_listed(missing)}: {have}")
        shown = "everything" if classes or found != {0} else "nothing"
        raise PhosightError(f"the mask would show {shown} in every photo: {have}, so choose some with --classes")


def _iou(both: Any, either: Any) -> np.ndarray:
    """Staying dark when there is nothing to show is right."""
    return np.where(either > 0, both / np.maximum(either, 1), 1.0)


def _listed(numbers: set[int]) -> str:
    more = len(numbers) - _MOST_LISTED
    return ", ".join(map(str, sorted(numbers)[:_MOST_LISTED])) + f" and {more} more" * (more > 0)
