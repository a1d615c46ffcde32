"""A stimulation table to the percepts it would give."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log
from phosight.data import images, video
from phosight.deploy.encoding import EncodeOptions
from phosight.deploy.outputs import output_folder, percept_names
from phosight.implant.map_view import notices
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.stimulation_tables import StimulationTable
from phosight.implant.usage import usage_of
from phosight.runs.loading import ModelSource, open_patient


@torch.no_grad()
def simulate(
    stimulation: files.PathLike,
    *,
    map: ModelSource | PhospheneMap,
    out: files.PathLike,
    white: float | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> list[Path]:
    """Write a PNG for each row, or one MP4 if the frames are times. A run as `map` brings its simulator and limits.

    The table is shown as it is, and each limit that it exceeds is named.
    """
    table, options = files.existing(stimulation, "stimulation table"), EncodeOptions.parse({"white": white})
    patient, simulator = open_patient(settings | {"map": map})
    for line in [*notices(patient.sites.map, patient.sites.field), *simulator.notices()]:
        log.info(line)
    sent = StimulationTable(table, patient.sites.map.names)
    if not simulator.unit and sent.peak.max() > 1:
        raise PhosightError(
            f"{table.name} holds values up to {sent.peak.max():g}; if those are µA, add --simulator cortical"
        )
    for peak in usage_of(sent.blocks(), sent.frames, patient.budget, patient.sites.usable).exceeded():
        log.warning(f"{table.name} exceeds a limit: {peak}")
    rows = (torch.from_numpy(row)[None].to(patient.device) for row in sent.rows())
    white = options.white or simulator.white
    times = sent.times.tolist() if sent.times is not None and len(sent) > 1 else None
    names = percept_names(sent.frames) if times is None else [f"{table.stem}.mp4"]
    with output_folder(out, names, overwrite, [table, map]) as folder:
        if times is None:
            for name, row in zip(names, rows, strict=True):
                images.write_png(folder / name, images.as_bytes(simulator(row), white)[0])
        else:
            with video.video_writer(folder / names[0]) as add_picture:
                state, gaps = None, np.diff(times).tolist()
                for time, dt, row in zip(times, gaps[:1] + gaps, rows, strict=True):
                    percept, state = simulator.step(row, state, dt)
                    add_picture(images.as_bytes(percept, white)[0], time)
    return [Path(out) / name for name in names]
