"""Light the phosphenes on the edges that HED finds, once it has been fitted to the user's labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.data import images
from phosight.data.photos import PhotoSet
from phosight.data.sets import Splits
from phosight.data.sources import Source
from phosight.encoders.patient import Patient
from phosight.encoders.rule import Rule, RuleSettings
from phosight.networks.hed import HedNetwork
from phosight.rendering.resizing import resize

_FITTED_IMAGES = 48


class HedSettings(RuleSettings):
    vgg: str | None = None


class Hed(Rule):
    Settings = HedSettings
    DIALS: ClassVar = {"threshold": (0.5, 0.2, 0.3, 0.4, 0.6, 0.7)}
    needs_training = True
    note = (
        "HED here is a frozen VGG-16 trunk with side outputs fitted to the training labels, not the published weights."
    )

    def __init__(self, settings: HedSettings, patient: Patient) -> None:
        super().__init__(settings, patient)
        self.hed, self.inputs_are_edges = HedNetwork(settings.vgg), False

    def picture(self, images: Tensor) -> Tensor:
        return images if self.inputs_are_edges else self.hed(images).float()

    @contextmanager
    def training_on(self, splits: Splits, source: Source) -> Iterator[Splits]:
        """VGG-16 costs a hundred times a training step, so it sees each photo once instead of at every crop."""
        parts = {name: getattr(splits, name) for name in ("training", "fitting", "tuning")}
        if not isinstance(splits.training, PhotoSet):
            raise PhosightError("HED is fitted to boundary labels, so it needs a labelled folder of photos")
        examples = replace(source, labelled=True).splits().training.batches(_FITTED_IMAGES, 4)
        self.hed.fit((batch.images, images.boundaries(batch.labels)) for batch in examples)
        fitted = [weight.sum().item() for weight in self.hed.sides.parameters()]
        identity = files.digest(splits.fingerprint, self.shape, self.settings.vgg, fitted)
        edges = {name: part.preprocessed(self._edges, identity) for name, part in parts.items()}
        self.inputs_are_edges = True
        try:
            yield replace(splits, **edges)
        finally:
            self.inputs_are_edges = False

    @torch.no_grad()
    def _edges(self, picture: np.ndarray) -> np.ndarray:
        # Work at the scale of the centre view.
        scale = max(side / stored for side, stored in zip(self.shape, picture.shape, strict=True))
        small = resize(images.as_batch([picture]), [round(side * scale) for side in picture.shape], "bilinear")
        return images.as_bytes(resize(self.hed(small), picture.shape, "bilinear"))[0]
