"""Other patients like the run's own, so that its encoder also serves a new map or a lower cap."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phosight.encoders.patient import Patient
from phosight.encoders.sampling import Sites
from phosight.implant.map_error import MapError
from phosight.implant.phosphene_map import PhospheneMap
from phosight.simulators.base import Simulator

VARIANTS = 12
_ZOOM = 0.85, 1.25
_JITTER, _POSITION_ERROR = 0.25, 0.08
"""Standard deviations, at most, in distances between neighbours."""


class Variant(NamedTuple):
    patient: Patient
    """What the encoder is told."""
    simulator: Simulator
    """What is true."""


def variant(patient: Patient, number: int, seed: int) -> Variant:
    """Each has another map; every other one has a lower cap, and every third a map that is somewhat wrong."""
    rng, sites, simulator = np.random.default_rng([seed, number, 2]), patient.sites, patient.simulator
    if simulator.movable:
        simulator = simulator.with_map(_similar_map(sites, rng))
        simulator.expect(patient.budget.full_scale)
        sites = Sites(simulator.map, sites.field, sites.shape)
    budget = patient.budget
    if number % 2:
        most = patient.limiter.most_on
        cap = (
            most * rng.uniform(0.4, 1) if most else sites.usable.sum() * np.exp(rng.uniform(np.log(0.06), np.log(0.6)))
        )
        budget = replace(budget, active=max(round(cap), 1))
    if not sites.usable.any():
        return Variant(patient, patient.simulator)
    error = MapError(position_error=_POSITION_ERROR * sites.map.spacing, gain_drift=0.1)
    truth = simulator.with_map_error(error, rng) if simulator.movable and number % 3 == 0 else simulator
    return Variant(Patient(sites, budget, simulator).to(patient.device), truth)


def _similar_map(sites: Sites, rng: np.random.Generator) -> PhospheneMap:
    """The same electrodes, mirrored, spread, shaken, and with other sizes and gains."""
    phosphenes, field, zoom = sites.map, sites.field, np.exp(rng.uniform(*np.log(_ZOOM)))
    centre = np.array([[field.left + field.right], [field.bottom + field.top]]) / 2
    offset = (np.stack([phosphenes.x, phosphenes.y]) - centre) * rng.choice([-zoom, zoom], (2, 1))
    shake = rng.uniform(0, _JITTER) * phosphenes.neighbour_distance(2) * rng.standard_normal(offset.shape)
    x, y = centre + offset + shake
    gain = np.median(phosphenes.gain) * np.exp(rng.uniform(0, 0.35) * rng.standard_normal(len(x)))
    dead = phosphenes.dead | (rng.random(len(x)) < rng.choice([0, 0.1]))
    sigma = phosphenes.sigma * zoom * rng.uniform(0.85, 1.15)
    return phosphenes.replace(x=x, y=y, sigma=sigma, gain=gain, dead=dead, field=field)
