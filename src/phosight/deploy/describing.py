"""`phosight map`: a map in words, as a plot and as a clean file."""

from pathlib import Path
from typing import Any

import numpy as np

from phosight.common import files
from phosight.common.settings import given_only
from phosight.implant.layouts import open_map
from phosight.implant.map_files import map_csv
from phosight.implant.map_options import MapOptions
from phosight.implant.map_view import plot_map, summary


def describe(
    source: files.PathLike,
    *,
    plot: files.PathLike | None = None,
    out: files.PathLike | None = None,
    field: str | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> str:
    """Summarise a file or layout. With measured thresholds, a simulator or limits, also say what cannot be lit."""
    settings = given_only(settings)
    phosphenes = open_map(source, MapOptions.select(settings))
    view = phosphenes.view(field)
    lines, measured = [summary(phosphenes, view)], bool(np.isfinite(phosphenes.threshold).any())
    asked = measured or settings.keys() - MapOptions.model_fields.keys()
    fibres: list[np.ndarray] = []
    if asked or (plot is not None and phosphenes.simulator):
        under_limits, fibres = _simulated(
            {"map": source, "field": field} | settings, measured and not phosphenes.simulator
        )
        lines += under_limits if asked else []
    files.protect_inputs([Path(path).expanduser() for path in (plot, out) if path is not None], [source])
    picture, table = (None if path is None else files.unused(path, overwrite) for path in (plot, out))
    if picture is not None:
        with files.atomic(picture) as scratch:
            plot_map(phosphenes, view, fibres=fibres).savefig(scratch, format="png", dpi=130)
    if table is not None:
        files.write(table, map_csv(phosphenes))
    return "\n".join(lines)


def _simulated(settings: dict[str, Any], needs_thresholds: bool) -> tuple[list[str], list[np.ndarray]]:
    """What the simulator and the limits make of the map, and the simulator's nerve fibres."""
    # PyTorch takes seconds to import, so a plain map does without.
    from phosight.model.model import patient_notices
    from phosight.runs.loading import open_patient

    patient, _ = open_patient(settings, {"simulator": "cortical"} if needs_thresholds else {})
    lines = [f"limits: {patient.budget}", *patient_notices(patient)]
    lines += [] if patient.unlit().any() else ["every usable electrode can be lit"]
    return lines, patient.simulator.fibres()
