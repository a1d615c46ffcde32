"""Everything that is known about earlier formats of the run folder. The rest of the code sees only the present one.

Format 1 counted no cap while rounding, knew no thresholds, and had a decoder that was not shown the map.
Format 2 trained against the decoder only, stored every setting whether it applied or not, and had no measured sizes.
Both made raster groups by electrode number.
"""

import math
from collections.abc import Collection
from functools import partial
from typing import Any

import torch
from torch import Tensor

from phosight.encoders.base import Request
from phosight.encoders.diffusion import PATTERNS
from phosight.encoders.patient import Patient
from phosight.encoders.quantiser import Logits, Quantiser
from phosight.encoders.rounding import NEARLY_FULL, CappedSwitches
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.pulses import GAP_US, SHORTEST_PHASE_US
from phosight.implant.stimulators import STIMULATORS
from phosight.model.groups import OWN

FORMAT = 3
_FORMAT_1_DID = dict.fromkeys(["knows_cap", "knows_thresholds", "slopes", "second_letter"], False) | {
    "wear": 0,
    "weight_decay": 0.01,
    "temperature": 0.7,
}
# A manifest's `legacy` lists what its run does that a new one would not.
IGNORES_CAP, IGNORES_THRESHOLDS, BEFORE_FORMAT_3 = "ignores cap", "ignores thresholds", "before format 3"


def migrate_manifest(content: dict[str, Any]) -> dict[str, Any]:
    if content["format"] >= FORMAT:
        return content
    config = (_FORMAT_1_DID if content["format"] == 1 else {}) | content["config"]
    switches = {"knows_cap": IGNORES_CAP, "knows_thresholds": IGNORES_THRESHOLDS}
    legacy = [BEFORE_FORMAT_3, *(name for key, name in switches.items() if not config.get(key, True))]
    config |= {"viewer": "learned", "variation": 0, "raster_pattern": "sequential"}
    config = _without_preset(config)
    config |= _deliverable_pulse(config)
    if config["simulator"] == "gaussian":
        config = _without_idle_pulse(config)
    config |= {role: OWN for role in ("encoder", "simulator", "decoder") if role in content["own_parts"]}
    if config["encoder"] == OWN:
        config["memory"] = False
    return content | {"format": FORMAT, "config": config, "legacy": legacy}


def _deliverable_pulse(config: dict[str, Any]) -> dict[str, float]:
    """Any pulse was accepted. A width too short to be in µs was meant in ms."""
    width, frequency = config["pulse_width"], max(config["frequency"], 1)
    if width < SHORTEST_PHASE_US:
        widest = 1e6 / frequency / config.get("raster_groups", 1) / 2 - GAP_US
        width = max(min(1000 * width, math.floor(widest)), SHORTEST_PHASE_US)
    return {"pulse_width": width, "frequency": frequency}


def _without_idle_pulse(config: dict[str, Any]) -> dict[str, Any]:
    """A pulse was accepted where it had no effect."""
    used = "raster_groups" in config
    return config if used else {key: value for key, value in config.items() if key not in ("pulse_width", "frequency")}


def _without_preset(config: dict[str, Any]) -> dict[str, Any]:
    """A stimulator was only a set of defaults, whatever the number of electrodes and the size of a step."""
    if (device := STIMULATORS.get(config.pop("stimulator", ""))) is None:
        return config
    limits = {"channels": device.channels, "levels": device.levels, "raster_groups": device.usual_raster_groups}
    return limits | ({"max_amplitude": device.usual_amplitude} if config["simulator"] == "cortical" else {}) | config


def migrate_map(phosphenes: PhospheneMap, legacy: Collection[str]) -> PhospheneMap:
    """Earlier formats wrote a sigma for every electrode, which the cortical simulator did not use."""
    return phosphenes.replace(sigma_current=0) if BEFORE_FORMAT_3 in legacy else phosphenes


def migrate_weights(weights: dict[str, Tensor], config: dict[str, Any]) -> dict[str, Tensor]:
    """Weights that are in the present form come back as they are."""
    weights = dict(weights)
    if config["encoder"] != OWN and len(weights.get("encoder.network.output.bias", ())) == 1 + PATTERNS:
        # There was no output for the strength unless it was used.
        for key in ("encoder.network.output.weight", "encoder.network.output.bias"):
            weights[key] = torch.cat([weights[key], torch.zeros_like(weights[key][:1])])
    if config["decoder"] == "fast" and "decoder.network.trunk.0.weight" in weights:
        weights.setdefault(
            "decoder.network.from_map.weight", torch.zeros_like(weights["decoder.network.trunk.0.weight"])
        )
    return weights


def migrate_simulator_weights(stored: dict[str, Tensor], wanted: Collection[str]) -> dict[str, Tensor]:
    """A user's plain module was stored bare, and is now held as `module`."""
    return {key if key in wanted else f"module.{key}": value for key, value in stored.items()}


def migrate_checkpoint(
    groups: dict[str, dict[str, Tensor]], config: dict[str, Any], current: dict[str, Tensor]
) -> dict[str, dict[str, Tensor]]:
    """A simulator's constants were not stored. If weights have gained a row or a layer, the optimisers start afresh."""
    constants = {key: value for key, value in current.items() if key.startswith("simulator.")}
    models = {name: migrate_weights(groups[name], config) for name in ("model", "best") if name in groups}
    before, after = ({key: tensor.shape for key, tensor in each["model"].items()} for each in (groups, models))
    kept = {name: group for name, group in groups.items() if before == after or "optimiser" not in name}
    return kept | {
        name: constants | {key: model[key] for key in current if key in model} for name, model in models.items()
    }


def old_quantiser(legacy: Collection[str], config: dict[str, Any]) -> Quantiser | None:
    rounds_by_diffusion = config["encoder"] == "learned" and config.get("estimator") == "relaxed"
    if not rounds_by_diffusion or not {IGNORES_CAP, IGNORES_THRESHOLDS} & set(legacy):
        return None
    return _OldQuantiser(config["diffusion_phases"], legacy)


class _OldQuantiser(Quantiser):
    def __init__(self, phases: int, legacy: Collection[str]) -> None:
        super().__init__(phases)
        self.legacy = legacy

    def __call__(self, logits: Logits, patient: Patient, least_visible: Tensor | None, temperature: float) -> Request:
        return super().__call__(
            logits, patient, None if IGNORES_THRESHOLDS in self.legacy else least_visible, temperature
        )

    def switch(
        self, diffuse: partial[Tensor], ranks: tuple[Tensor, ...], chance: Tensor, patient: Patient, temperature: float
    ) -> Tensor:
        if IGNORES_CAP not in self.legacy:
            return super().switch(diffuse, ranks, chance, patient, temperature)
        on, limiter = diffuse(CappedSwitches(ranks, chance, None, temperature)), patient.limiter
        if temperature or limiter.most_on is None:
            return on
        # A code that came out far under its cap was topped up, by sampling electrodes in proportion to their chance.
        chance, least = chance * limiter.usable, max(int(NEARLY_FULL * limiter.most_on), 1)
        order = 1e6 * on + chance / (1e3 * limiter.tie_break + 1e-3)
        added = torch.zeros_like(on).scatter(1, order.topk(least).indices, 1.0)
        return torch.maximum(on, added * (chance.sum(1, keepdim=True) > 0.98 * limiter.most_on))
