"""Search for the stimulation whose percept, through the simulator and a blurring eye, is nearest the picture."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from phosight.encoders.base import Request, make_up_for_fatigue
from phosight.encoders.patient import Patient
from phosight.encoders.placing import placer_for
from phosight.encoders.rule import Rule, RuleSettings


class Search(Rule):
    """It keeps each frame's levels and starts the next from them, so that a still scene does not flicker."""

    DIALS: ClassVar = {
        "brightness": (1, 0.7, 1.4),
        "contrast": (1, 1.7, 3, 10),
        "pivot": (0.45, 0.25, 0.65),
    }
    exportable = False

    def __init__(self, settings: RuleSettings, patient: Patient) -> None:
        super().__init__(settings, patient)
        self.keeps = len(patient.sites)
        # It chooses each level itself, so the dials for levels are the user's to set and are never tuned.
        self.dials["graded"] = settings.dials.get("graded", 1)
        self.options = {name: values for name, values in self.options.items() if name in self.DIALS}

    def request(
        self, pictures: Tensor, patient: Patient, state: Tensor | None, dt: float | None, temperature: float
    ) -> Request:
        dials, placer = self.dials, placer_for(patient)
        contrasted = ((pictures.detach().nan_to_num() - dials["pivot"]) * dials["contrast"] + dials["pivot"]).clamp(
            0, 1
        )
        targets = placer.targets(contrasted, dials["brightness"])
        highest, useful = max(round(dials["amplitude"] * patient.top), 1), placer.footprints.levels
        choices = useful[useful <= highest] if dials["graded"] else np.array([0, highest])
        targets *= placer.footprints.share[highest]
        tissue, kept = self.recall(state)
        starts = [start if start.any() else None for start in kept.numpy(force=True).astype(int)]
        found = [placer.place(target, start, choices) for target, start in zip(targets, starts, strict=True)]
        wanted = [placer.local_mean(target) / placer.white for target in targets]
        levels, drive = (
            torch.tensor(np.stack(each), dtype=torch.float32, device=pictures.device) for each in (found, wanted)
        )
        return Request(make_up_for_fatigue(levels, patient, tissue), drive.clamp(0, 1), kept=levels)
