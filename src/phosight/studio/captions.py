"""The words under a percept, and the name of its download."""

import re
from collections.abc import Mapping

import numpy as np

from phosight.model.model import Model


def counted(model: Model, stimulation: np.ndarray) -> np.ndarray:
    """How many electrodes are on, and how many of those have not dropped out."""
    on = stimulation > 0
    return np.array([on.sum(), (on & (model.simulator.map.gain > 0)).sum()])


def caption(model: Model, counts: np.ndarray, moving: bool = False, what: str = "") -> dict[str, str]:
    """For something `moving`, the counts are the largest of any frame. `what` stands in for the kind of encoder."""
    (on, working), choices = counts, model.config.choices
    count = f"{'Up to ' * moving}{on} of {len(model.map)} on" + f", of which {working} work" * bool(working < on)
    kind = "Untrained and untuned" if model.trained_on is None else f"A run of the {choices.encoder} encoder"
    about = [
        what or kind,
        f"{choices.simulator} simulator",
        f"{model.field.width:.3g}° by {model.field.height:.3g}°",
        str(model.encoder.patient.budget),
    ]
    return {"count": count, "about": f"{' · '.join(about)}."}


def read_out(readings: Mapping[str, str | float]) -> str:
    """What an encoder that reads made of a frame, so that a misreading can be told from a poor percept."""
    return ", ".join(f"{name}: {'nothing' if value == '' else value}" for name, value in readings.items())


def download_name(source: str, encoder: str) -> str:
    stem, name = (re.sub(r"[^\w.]+", "-", text).strip("-.")[:60] for text in (source, encoder))
    return f"{stem}-{name}-stimulation.csv"
