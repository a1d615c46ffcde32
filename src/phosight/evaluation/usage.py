"""How much of each stimulator limit the stimulation used."""

import numpy as np
import pandas as pd
from torch import Tensor

from phosight.networks.model import Model
from phosight.simulation.tissue import Tissue
from phosight.training.config import Config


class Usage:
    """Peaks over frames, and sums for each electrode."""

    def __init__(self, model: Model, config: Config) -> None:
        self.config, self.budget, self.names = config, model.encoder.limiter.budget, model.map.names
        self.frames, self.fired, self.summed = 0, np.zeros(len(self.names)), np.zeros(len(self.names))
        self.peaks, self.levels = np.zeros(4), {0.0}

    def add(self, stimulation: Tensor) -> None:
        values, groups = stimulation.double().numpy(), self.budget.groups
        grouped = np.pad(values, [(0, 0), (0, -values.shape[1] % groups)]).reshape(len(values), -1, groups)
        peaks = (values > 0).sum(1).max(), (grouped > 0).sum(1).max(), grouped.sum(1).max(), values.max()
        self.peaks, self.frames = np.maximum(self.peaks, peaks), self.frames + len(values)
        self.fired += (values > 0).sum(0)
        self.summed += values.sum(0)
        self.levels |= set(np.unique(values).tolist())

    def limits(self) -> pd.DataFrame:
        """Each limit beside the most that any frame used."""
        config, budget, (active, at_once, current, amplitude) = self.config, self.budget, self.peaks
        rows: list[tuple[str, float | None, float]] = [
            ("electrodes in a frame", budget.active, active),
            (f"electrodes at once ({budget.groups} raster group(s))", budget.active_per_group, at_once),
            ("levels, counting off", budget.top_level + 1, len(self.levels)),
        ]
        if config.cortical:
            rows += [
                ("amplitude (µA)", budget.full_scale, amplitude),
                ("charge per phase (nC)", config.max_charge, amplitude * config.pulse_width / 1000),
                ("total current at once (µA)", config.max_current, current),
            ]
        stated = [(name, "none" if limit is None else f"{limit:.5g}", f"{peak:.5g}") for name, limit, peak in rows]
        return pd.DataFrame(stated, columns=["limit", "allowed", "most used"])

    def electrodes(self) -> pd.DataFrame:
        """How often each electrode fires and, in µC per second, the charge of one polarity that it passes."""
        table = pd.DataFrame({"electrode": self.names, "share_of_frames": self.fired / self.frames})
        if self.config.cortical:
            duty = Tissue(self.config.pulse_width, self.config.frequency).duty
            table["charge_uc_per_s"] = self.summed / self.frames * duty
        return table
