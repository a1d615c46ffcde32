"""The learned encoder: a network's logits, made whole levels by error diffusion or by the paper's plain step."""

from typing import ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from phosight.encoders.base import Encoder, EncoderSettings, Request
from phosight.encoders.diffusion import PATTERNS
from phosight.encoders.patient import Patient
from phosight.encoders.quantiser import Logits, Quantiser
from phosight.encoders.site_network import SiteNetwork

RELAXED = {"estimator": "relaxed"}


class RoundingSettings(EncoderSettings):
    needs: ClassVar = {**EncoderSettings.needs, "diffusion_phases": RELAXED, "temperature": RELAXED}
    estimator: Literal["relaxed", "ste"]
    diffusion_phases: int = Field(default=4, ge=1, le=16)
    temperature: float = Field(ge=0.1, le=1)
    """Of the last relaxed samples."""


class LearnedSettings(RoundingSettings):
    width: int = Field(default=32, ge=16, le=512)
    scales: int = Field(ge=1, le=4)
    prior: float = Field(ge=0, le=100)
    slopes: bool = False
    recipe: str


class NetworkEncoder(Encoder):
    """What our network and the paper's share: everything after the logits."""

    learns = needs_training = True

    def __init__(self, settings: RoundingSettings, patient: Patient) -> None:
        super().__init__(settings, patient)
        self.quantiser = None
        if settings.estimator == "relaxed":
            self.quantiser, self.last_temperature = Quantiser(settings.diffusion_phases), settings.temperature
            self.feedback = nn.Parameter(1.5 * torch.eye(PATTERNS)[0])

    def logits(self, pictures: Tensor, patient: Patient, state: Tensor | None) -> Logits:
        raise NotImplementedError

    def request(
        self, pictures: Tensor, patient: Patient, state: Tensor | None, dt: float | None, temperature: float
    ) -> Request:
        logits = self.logits(pictures, patient, state)
        if self.quantiser is None:
            drive = logits.on.sigmoid()
            return Request((drive * patient.top).round(), drive)
        logits = logits._replace(feedback=self.feedback[:, None] + logits.feedback)
        return self.quantiser(logits, patient, patient.simulator.least_visible(state, dt), temperature)


class LearnedEncoder(NetworkEncoder):
    Settings = LearnedSettings

    def __init__(self, settings: LearnedSettings, patient: Patient) -> None:
        super().__init__(settings, patient)
        self.network = SiteNetwork(settings.width * 3 // 4, settings.scales, settings.prior, settings.slopes)
        if settings.recipe == "paper":
            # The paper starts from a random code.
            self.network.output.reset_parameters()

    def logits(self, pictures: Tensor, patient: Patient, state: Tensor | None) -> Logits:
        return self.network(pictures, patient, state)

    @torch.no_grad()
    def calibrate(self, pictures: Tensor, first_logit: float) -> None:
        self.network.background.copy_(pictures.median())
        if self.settings.recipe != "paper":
            self.network.output.bias[0] = first_logit
