"""Terms that are added to an encoder's loss. Each is 0 at its best, and is weighted by the setting of its name."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from phosight.common.gradients import within
from phosight.encoders.patient import Patient
from phosight.encoders.sampling import LocalMean
from phosight.implant.cortex import CortexModel
from phosight.model.model import State
from phosight.rendering.blur import Blur, correlation
from phosight.rendering.resizing import resize
from phosight.simulators.neighbours import Neighbours

_COARSE = 4
_BLACK = 0.01


class Output(NamedTuple):
    """Everything that a batch gives on its way through. A user's penalties are functions of it."""

    stimulation: Tensor
    drive: Tensor
    percept: Tensor
    reconstruction: Tensor
    state: State


def readability(percepts: Tensor, targets: Tensor, patient: Patient) -> Tensor:
    """One less the correlation of the blurred percept with the target."""
    sites = patient.sites
    coarse = sites.shape[0] // _COARSE, sites.shape[1] // _COARSE
    blur = patient.prepared("readability", partial(Blur, sites.map.spacing, sites.field, percepts.shape[2:], coarse))
    return 1 - correlation(blur(percepts).float(), resize(targets, coarse).float()).mean()


def spatial(drive: Tensor, targets: Tensor, patient: Patient, reach: int) -> Tensor:
    """The cross-entropy between each electrode and the target within `reach` pixels of its phosphene."""
    pooled = nn.functional.max_pool2d(targets, reach, ceil_mode=True)
    centres = torch.tensor(patient.sites.pixel_index(reach, pooled.shape[3]), device=drive.device)
    wanted, drive = pooled.flatten(1).index_select(1, centres), within(drive, 0, 1)
    return -(wanted * (drive + 1e-7).log() + (1 - wanted) * (1 - drive + 1e-7).log()).mean()


def stray(drive: Tensor, pictures: Tensor, patient: Patient) -> Tensor:
    """The drive of electrodes whose whole cell should be black. Rounding hides it, but it would fill a low cap."""
    means = patient.prepared("local mean", partial(LocalMean, patient.sites))(pictures)
    return (drive * (means < _BLACK)).mean()


def costimulation(stimulation: Tensor, patient: Patient, cortex_model: CortexModel) -> Tensor:
    """How much electrodes that are neighbours on cortex fire together."""
    share = stimulation / patient.budget.full_scale
    return (
        share * patient.prepared("neighbours", partial(Neighbours, patient.sites.map, 1, cortex_model))(share)
    ).mean()


def wear(state: Tensor, patient: Patient) -> Tensor:
    """Habituation outlasts the frames that gradients pass through, so its later cost is charged now."""
    return (patient.simulator.fatigue(state) / patient.budget.full_scale).mean()
