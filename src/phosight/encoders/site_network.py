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
        # With the phosphenes first, reading them out and its gradient move long rows, which is several times faster.
        features = features.permute(2, 3, 0, 1).flatten(0, 1).index_select(0, readout.cells)
        brightness = 2 * readout.local_mean(images) - 1
        # The first layer's parts are one product, which passes over the hidden units once and not once for each.
        parts = [
            (features, self.from_features.weight),
            (brightness.T[..., None], self.from_brightness[:, None]),
            (readout.attributes[:, None].expand(-1, images.shape[0], -1), self.from_site.weight),
        ]
        if state is not None:
            parts.append((patient.simulator.state_features(state).transpose(0, 1), self.from_state.weight))
        inputs = torch.cat([values.to(features.dtype) for values, _ in parts], 2)
        hidden = functional.linear(inputs, torch.cat([weight for _, weight in parts], 1), self.from_features.bias)
        outputs = self.output(hidden.relu()).permute(1, 2, 0).contiguous().float()
        on, feedback, strength = outputs.split([1, PATTERNS, 1], 1)
        return Logits(_LOGIT_GAIN * on[:, 0] + self.prior * brightness, _STRENGTH_GAIN * strength[:, 0], feedback)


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
