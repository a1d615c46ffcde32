"""From a setup to an untrained model."""

import torch
from torch import nn

from phosight.common.devices import private_randomness, seed_torch
from phosight.common.errors import PhosightError
from phosight.encoders.base import Encoder
from phosight.encoders.own import OwnEncoder
from phosight.encoders.patient import Patient
from phosight.encoders.sampling import Sites
from phosight.model.model import Model
from phosight.model.setup import Setup
from phosight.simulators import SIMULATORS
from phosight.simulators.base import Simulator
from phosight.tasks import TASKS
from phosight.tasks.base import Task
from phosight.viewers.decoder import Decoder


def build_simulator(setup: Setup) -> Simulator:
    if setup.simulator is not None:
        return setup.simulator
    kind = SIMULATORS[setup.config.choices.simulator]
    return kind(setup.map, field=setup.config.patient.field, **setup.config.simulator_values())


def build_patient(setup: Setup, simulator: Simulator) -> Patient:
    config = setup.config
    budget = config.limits.budget(setup.map, simulator.scale)
    simulator.expect(budget.full_scale)
    return Patient(Sites(setup.map, config.patient.field, config.shape), budget, simulator)


def build_task(setup: Setup) -> Task:
    return setup.parts.task or TASKS[setup.config.choices.task](setup.config.objective)


def build_model(setup: Setup, seed: int = 0, simulator: Simulator | None = None) -> Model:
    """On the CPU, in eval mode."""
    simulator = (simulator or build_simulator(setup)).cpu()
    patient = build_patient(setup, simulator)
    _require_something_visible(patient)
    with private_randomness():
        # The decoder comes first, so that every encoder starts against the same one.
        seed_torch(seed)
        decoder = setup.parts.decoder or Decoder(setup.config.decoding, setup.config.shape)
        model = Model(setup, _encoder(setup, patient), decoder)
    show_map(model, rescale=True)
    return model.eval()


def show_map(model: Model, rescale: bool) -> None:
    """Let our decoder know the patient's map."""
    if isinstance(model.decoder, Decoder):
        model.decoder.show_map(model.encoder.patient.everything_on(), rescale)


def _encoder(setup: Setup, patient: Patient) -> Encoder:
    settings, parts = setup.config.encoding, setup.parts
    if isinstance(parts.encoder, nn.Module):
        encoder: Encoder = OwnEncoder(settings, patient, parts.encoder)
    else:
        encoder = setup.members.encoder(settings, patient)
    if encoder.learns and setup.members.facts()["has_head"]:
        encoder.head = build_task(setup).head(setup.config.shape)
    if parts.quantiser is not None:
        encoder.quantiser = parts.quantiser  # type: ignore[assignment]
    return encoder


@torch.no_grad()
def _require_something_visible(patient: Patient) -> None:
    budget, useless = patient.budget, patient.simulator.least_useful()
    strongest = (
        f"nothing can be seen under these limits: the strongest allowed, {budget.full_scale:.4g} {budget.unit}".strip()
    )
    if useless is not None and useless.min() >= budget.full_scale:
        raise PhosightError(f"{strongest}, is under the rheobase of {useless.min():.3g} {budget.unit}")
    if patient.unlit()[patient.sites.usable].all():
        raise PhosightError(f"{strongest}, reaches no electrode's threshold")
    if not patient.everything_on().any():
        raise PhosightError(
            f'{strongest}, leaves the percept black; if your simulator takes currents, set its unit = "µA"'
        )
