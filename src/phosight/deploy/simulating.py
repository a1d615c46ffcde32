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
from phosight.implant.layouts import open_map
from phosight.implant.map_view import notices
from phosight.implant.phosphene_map import PhospheneMap
from phosight.implant.stimulation_tables import StimulationTable
from phosight.training.assembly import build_simulator
from phosight.training.config import Config
from phosight.training.run_folder import Run


@torch.no_grad()
def simulate(
    stimulation: files.PathLike,
    *,
    map: files.PathLike | PhospheneMap,
    out: files.PathLike,
    white: float | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> list[Path]:
    """Write a PNG for each row, or one MP4 if the frames are times. `map` may be a run folder, for its simulator."""
    table, options = files.existing(stimulation, "stimulation table"), EncodeOptions.parse({"white": white})
    settings = {key: value for key, value in settings.items() if value is not None}
    if not isinstance(map, PhospheneMap) and Path(map).is_dir():
        config, phosphenes = Run(map).config.changed(**settings), Run(map).map
    else:
        phosphenes = open_map(map, config := Config.parse(settings))
    simulator = build_simulator(config.resolved(phosphenes), phosphenes)
    for line in notices(phosphenes, simulator.field):
        log.info(line)
    sent = StimulationTable(table, phosphenes.names)
    if not config.cortical and sent.peak.max() > 1:
        raise PhosightError(
            f"{table.name} holds values up to {sent.peak.max():g}; if those are µA, add --simulator cortical"
        )
    rows, white = (torch.from_numpy(row)[None] for row in sent.rows()), options.white or simulator.white
    times = sent.times.tolist() if sent.times is not None and len(sent) > 1 else None
    names = percept_names(sent.frames) if times is None else [f"{table.stem}.mp4"]
    with output_folder(out, names, overwrite, [table]) as folder:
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
