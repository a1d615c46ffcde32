"""The map beside its controls: what an uploaded file lets one choose, and a plot of how it was read."""

import contextlib
import io
from pathlib import Path
from typing import Any

from phosight.common import workbooks
from phosight.common.errors import PhosightError
from phosight.implant.map_options import MapOptions
from phosight.implant.map_reading import open_columns
from phosight.implant.map_view import plot_map, summary
from phosight.model.model import Model, patient_notices
from phosight.studio.controls import MapReading
from phosight.studio.strip import data_url


def file_choices(path: Path, reading: MapReading) -> dict[str, Any]:
    """The sheets, and the values of each column that says whose a row is. The view reports what cannot be read."""
    sheets, participants = [], None
    with contextlib.suppress(PhosightError):
        if workbooks.is_workbook(path):
            sheets = [sheet.name for sheet in workbooks.read_sheets(path, None)]
        columns = open_columns(path, MapOptions.parse({"sheet": reading.sheet, "column": reading.column}))
        texts = {column.heading: columns.texts(column) for column in columns.each("participant")}
        participants = {heading: list(dict.fromkeys(filter(None, cells))) for heading, cells in texts.items()}
    return {"sheets": sheets, "participants": participants}


def described(model: Model) -> dict[str, str]:
    content = io.BytesIO()
    plot_map(model.map, model.field, fibres=model.encoder.patient.simulator.fibres()).savefig(
        content, format="png", dpi=110
    )
    lines = [summary(model.map, model.field), *patient_notices(model.encoder.patient)]
    return {"plot": data_url(content.getvalue(), "image/png"), "summary": "\n".join(lines)}
