"""The default encoder's network. It is read at each phosphene's site, so the same weights serve any map."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from phosight.encoders.diffusion import PATTERNS
from phosight.encoders.patient import Patient
from phosight.encoders.quantiser import Logits
from phosight.encoders.sampling import LocalMean
from phosight.networks.trunk import FOLD, fold, padded_shape, trunk

_HIDDEN = 32
_LOGIT_GAIN, _STRENGTH_GAIN = 4, 2
_ATTRIBUTES = 6


class _Readout(nn.Module):
    """Where each of a patient's phosphenes reads the picture and its features, and what is known of it."""

    cells: Tensor
    attributes: Tensor

    def __init__(self, patient: Patient, columns: int) -> None:
        super().__init__()
        self.local_mean = LocalMean(patient.sites)
        self.register_buffer("cells", torch.tensor(patient.sites.pixel_index(FOLD, columns)), persistent=False)
        self.register_buffer("attributes", torch.tensor(_attributes(patient)).float(), persistent=False)


class SiteNetwork(nn.Module):
    """Image features, read at each phosphene and joined with its attributes, to that electrode's logits."""

    background: Tensor

    def __init__(self, width: int, scales: int, prior: float, slopes: bool) -> None:
        super().__init__()
        self.scales, self.prior, self.slopes = scales, prior, slopes
        self.trunk = trunk(FOLD**2 * (1 + 2 * slopes), width, scales)
        self.from_features, self.from_site = nn.Linear(width, _HIDDEN), nn.Linear(_ATTRIBUTES, _HIDDEN, bias=False)
        self.from_brightness = nn.Parameter(torch.empty(_HIDDEN).uniform_(-0.5, 0.5))
        self.from_state, self.output = nn.Linear(2, _HIDDEN, bias=False), nn.Linear(_HIDDEN, 2 + PATTERNS)
        # Training starts from the upright code of the prior alone.
        for weight in (self.output.weight, self.output.bias, self.from_state.weight):
            nn.init.zeros_(weight)
        self.register_buffer("background", torch.zeros(()))

    def readout(self, patient: Patient) -> _Readout:
        columns = padded_shape(patient.sites.shape, self.scales)[1] // FOLD
        return patient.prepared(f"readout {columns}", partial(_Readout, patient, columns))

    def forward(self, images: Tensor, patient: Patient, state: Tensor | None) -> Logits:
        readout, size = self.readout(patient), padded_shape(patient.sites.shape, self.scales)
        planes = [2.5 * (images - self.background), *(_slopes(images) if self.slopes else ())]
        features = self.trunk(torch.cat([fold(plane, size, FOLD) for plane in planes], 1))
        features = features.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, readout.cells)
        brightness = 2 * readout.local_mean(images) - 1
        hidden = self.from_features(features) + self.from_site(readout.attributes)
        hidden = hidden + brightness[..., None] * self.from_brightness
        if state is not None:
            hidden = hidden + self.from_state(patient.simulator.state_features(state))
        outputs = self.output(hidden.relu()).float().transpose(1, 2)
        on = _LOGIT_GAIN * outputs[:, 0] + self.prior * brightness
        return Logits(on, _STRENGTH_GAIN * outputs[:, -1], outputs[:, 1:-1])


def _slopes(images: Tensor) -> list[Tensor]:
    """The step to each pixel's lower and right neighbour, on a log scale, so that faint edges and texture count."""
    padded = functional.pad(images, (0, 1, 0, 1), mode="replicate")
    return [0.7 * ((near - images).abs() + 0.01).log() + 2.1 for near in (padded[..., 1:, :-1], padded[..., :-1, 1:])]


def _attributes(patient: Patient) -> np.ndarray:
    """Each phosphene's place in its cell, and its gain, size, spacing and threshold against the map's usual ones."""
    sites, feature = patient.sites, patient.simulator.threshold_feature()
    logs = np.log(np.stack([sites.map.gain + 1e-6, sites.map.sigma, sites.cell]))
    relative = (logs - np.median(logs[:, sites.usable], axis=1, keepdims=True)) * np.array([[2], [1], [1]])
    threshold = np.zeros(len(sites)) if feature is None else feature.numpy(force=True)
    return np.vstack([sites.position % FOLD - FOLD / 2, relative, threshold]).T.clip(-3, 3)
