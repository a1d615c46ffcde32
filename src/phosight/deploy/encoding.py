"""Images, folders and videos to stimulation and percepts."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import nn

from phosight.common import files
from phosight.common.errors import PhosightError
from phosight.common.progress import log, progress
from phosight.common.settings import Settings
from phosight.common.tables import csv_text
from phosight.data import images, video
from phosight.deploy.gaze import Gaze
from phosight.deploy.outputs import STIMULATION, output_folder, percept_names
from phosight.deploy.stream import Stream
from phosight.implant.map_view import notices
from phosight.implant.stimulation_tables import stimulation_writer
from phosight.networks.model import Model
from phosight.training.assembly import Parts
from phosight.training.run_folder import Run

STIMULI = "stimuli.csv"
_AT_ONCE = 16


class EncodeOptions(Settings):
    """`white` is the percept brightness shown as white; `condition` labels a stimulus set. The rest is for video."""

    white: float | None = Field(default=None, gt=0)
    condition: str | None = None
    overwrite: bool = False
    start: float = Field(default=0, ge=0)
    end: float | None = Field(default=None, gt=0)
    gaze: str | None = None
    zoom: float = Field(default=1, ge=0.25, le=50)
    side_by_side: bool = False


def encode(
    run: files.PathLike | Model,
    source: files.PathLike,
    *,
    out: files.PathLike,
    encoder: nn.Module | None = None,
    simulator: nn.Module | None = None,
    decoder: nn.Module | None = None,
    **settings: Any,
) -> Path:
    """Write `stimulation.csv` and the percepts of an image, folder or video into `out`, and return that table."""
    options = EncodeOptions.parse({key: settings.pop(key) for key in EncodeOptions.model_fields if key in settings})
    path = files.existing(source, "input")
    if isinstance(run, Model):
        model, condition = run, ""
    else:
        model, condition = Run(run).open(Parts(encoder, simulator, decoder), **settings)[0], Path(run).resolve().name
    for line in notices(model.map, model.field):
        log.info(line)
    options = options.changed(white=options.white or model.white, condition=options.condition or condition)
    if path.is_file() and path.suffix.lower() in video.SUFFIXES:
        _encode_video(model, path, out, options)
    elif options.start or options.end or options.gaze or options.side_by_side or options.zoom != 1:
        raise PhosightError(f"start, end, gaze, zoom and side-by-side are for videos, and {source} is none")
    else:
        _encode_stills(model, path, out, options)
    return Path(out).expanduser() / STIMULATION


@torch.no_grad()
def _encode_stills(model: Model, source: Path, out: files.PathLike, options: EncodeOptions) -> None:
    paths = images.list_images(source) if source.is_dir() else [source]
    if source.resolve() in (written := Path(out).resolve()).parents:
        # Percepts that an earlier call left inside the source folder are not inputs.
        paths = [path for path in paths if written not in path.resolve().parents]
    if not paths:
        raise PhosightError(f"folder {source} holds no images")
    frames = [path.relative_to(source).as_posix() if source.is_dir() else path.name for path in paths]
    names, shape = percept_names(frames), model.encoder.shape
    with (
        output_folder(out, [*names, STIMULI, STIMULATION], options.overwrite, paths) as folder,
        stimulation_writer(folder / STIMULATION, model.map.names) as add_row,
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
        progress("encoding", len(paths), show=len(paths) > 100) as advance,
    ):
        for start in range(0, len(paths), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            stimulation = model.encoder(torch.cat(list(pool.map(lambda p: images.read_image(p, shape), paths[part]))))
            percepts = images.as_bytes(model.simulator(stimulation), options.white or 1)
            list(pool.map(images.write_png, [folder / name for name in names[part]], percepts))
            for frame, values in zip(frames[part], stimulation.numpy(), strict=True):
                add_row(frame, values)
                advance()
        scale = options.condition, model.field.width / percepts.shape[2], options.white
        rows = [(name, frame, *scale) for name, frame in zip(names, frames, strict=True)]
        files.write(folder / STIMULI, csv_text([("file", "source", "condition", "degrees_per_pixel", "white"), *rows]))


def _encode_video(model: Model, source: Path, out: files.PathLike, options: EncodeOptions) -> None:
    gaze, stream, name = Gaze(options.gaze) if options.gaze else None, Stream(model), f"{source.stem}.mp4"
    side = round(max(model.encoder.shape) * max(options.zoom, 1))
    with (
        output_folder(out, [name, STIMULATION], options.overwrite, [source]) as folder,
        stimulation_writer(folder / STIMULATION, model.map.names) as add_row,
        video.video_writer(folder / name) as add_picture,
        progress("encoding", None) as advance,
    ):
        for frame in video.read_frames(source, side, options.start, options.end):
            seen = stream(frame.image, frame.duration, gaze.at(frame.time) if gaze else (0, 0), options.zoom)
            picture = images.as_bytes(torch.from_numpy(seen.percept)[None, None], options.white or 1)[0]
            if options.side_by_side:
                shown = Image.fromarray((255 * seen.image).round().astype(np.uint8))
                picture = np.hstack([images.fit(shown, picture.shape), picture])
            add_row(f"{frame.time:.6f}", seen.stimulation)
            add_picture(picture, frame.time)
            advance()
