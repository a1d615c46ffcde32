"""Images, folders and videos to stimulation and percepts."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import Field, field_validator

from phosight.common import files
from phosight.common.columns import Pairs
from phosight.common.errors import PhosightError
from phosight.common.progress import progress
from phosight.common.settings import Settings
from phosight.common.tables import csv_text
from phosight.data import images
from phosight.data.framing import Framing
from phosight.deploy.gaze import Gaze
from phosight.deploy.outputs import STIMULATION, output_folder, percept_names
from phosight.deploy.stream import Stream
from phosight.implant.stimulation_tables import stimulation_writer
from phosight.model.model import Model
from phosight.runs.loading import SCORING_ONLY, ModelSource, open_model

STIMULI, READINGS = "stimuli.csv", "readings.csv"
_AT_ONCE = 16


class EncodeOptions(Settings):
    """`white` is the percept brightness shown as white; `condition` labels a stimulus set."""

    white: float | None = Field(default=None, gt=0)
    condition: str | None = None
    overwrite: bool = False
    zoom: float = Field(default=1, ge=0.25, le=50)
    fit: bool = False
    invert: bool = False
    # For stills.
    input_range: tuple[float, float] | None = None
    # For video.
    start: float = Field(default=0, ge=0)
    end: float | None = Field(default=None, gt=0)
    gaze: str | None = None
    gaze_offset: float = 0
    gaze_column: Pairs = ()
    side_by_side: bool = False

    @field_validator("input_range", mode="before")
    @classmethod
    def _split(cls, given: object) -> object:
        if isinstance(given, str) and given.count(",") != 1:
            raise ValueError(f"input_range must be two numbers, BLACK,WHITE; got {given!r}")
        return given.split(",") if isinstance(given, str) else given


def encode(run: ModelSource, source: files.PathLike, *, out: files.PathLike, **settings: Any) -> Path:
    """Write `stimulation.csv` and the percepts of an image, folder or video into `out`, and return that table."""
    options = EncodeOptions.split_off(settings)
    if not options.gaze and (options.gaze_offset or options.gaze_column):
        raise PhosightError("gaze_offset and gaze_column say how to read a gaze track, so they need --gaze")
    path, tables = files.existing(source, "input"), [options.gaze, settings.get("map")]
    model = open_model(run, settings, refusing=SCORING_ONLY)
    options = options.changed(white=options.white or model.white, condition=options.condition or model.name)
    if path.is_dir() or images.is_still(path):
        _encode_stills(model, path, out, options, tables)
    else:
        _encode_video(model, path, out, options, tables)
    return Path(out).expanduser() / STIMULATION


@torch.no_grad()
def _encode_stills(model: Model, source: Path, out: files.PathLike, options: EncodeOptions, tables: list[Any]) -> None:
    if options.start or options.end or options.gaze or options.side_by_side:
        raise PhosightError(f"start, end, gaze and side-by-side are for videos, and {source} is none")
    paths = images.list_images(source) if source.is_dir() else [source]
    if not paths:
        raise PhosightError(f"folder {source} holds no images")
    frames = [path.relative_to(source).as_posix() if source.is_dir() else path.name for path in paths]
    names, framing = percept_names(frames), Framing(options.zoom, options.fit, options.invert)

    def read(path: Path) -> torch.Tensor:
        picture = images.open_grey(path, model.encoder.detail(framing), options.input_range)
        return torch.from_numpy(model.encoder.view(picture, framing))[None, None]

    with (
        output_folder(out, [*names, *_tables(model)], options.overwrite, [*paths, *tables]) as folder,
        _row_writer(folder, model) as add_row,
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
        progress("encoding", len(paths), show=len(paths) > 100) as advance,
    ):
        for start in range(0, len(paths), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            stimulation, _, seen, state = model.still(torch.cat(list(pool.map(read, paths[part]))).to(model.device))
            percepts = images.as_bytes(seen, options.white or 1)
            list(pool.map(images.write_png, [folder / name for name in names[part]], percepts))
            for index, values in enumerate(stimulation.numpy(force=True)):
                add_row(frames[start + index], values, model.encoder.readings(state.get("encoder"), index))
                advance()
        _write_stimuli(folder, zip(names, frames, strict=True), model, percepts.shape[2], options)


def _encode_video(model: Model, source: Path, out: files.PathLike, options: EncodeOptions, tables: list[Any]) -> None:
    from phosight.data import video

    if options.input_range:
        raise PhosightError(f"input_range is for still pictures, and {source} is none")
    gaze = Gaze(options.gaze, options.gaze_offset, options.gaze_column) if options.gaze else None
    stream, name = Stream(model), f"{source.stem}.mp4"
    side = model.encoder.detail(Framing(options.zoom))
    with (
        output_folder(out, [name, *_tables(model)], options.overwrite, [source, *tables]) as folder,
        _row_writer(folder, model) as add_row,
        video.video_writer(folder / name) as add_picture,
        progress("encoding", None) as advance,
    ):
        for frame in video.read_frames(source, side, options.start, options.end):
            looking = gaze.at(frame.time) if gaze else (0, 0)
            seen = stream(frame.image, frame.duration, looking, options.zoom, fit=options.fit, invert=options.invert)
            picture = images.as_bytes(torch.from_numpy(seen.percept)[None, None], options.white or 1)[0]
            if options.side_by_side:
                shown = Image.fromarray((255 * seen.image).round().astype(np.uint8))
                picture = np.hstack([images.fit(shown, picture.shape), picture])
            add_row(f"{frame.time:.6f}", seen.stimulation, seen.readings)
            add_picture(picture, frame.time)
            advance()
        _write_stimuli(folder, [(name, source.name)], model, seen.percept.shape[1], options)


def _tables(model: Model) -> list[str]:
    return [STIMULI, STIMULATION, *[READINGS] * bool(model.encoder.reads)]


@contextlib.contextmanager
def _row_writer(folder: Path, model: Model) -> Iterator[Callable[[str, np.ndarray, Mapping[str, Any]], None]]:
    """Yield a function that adds a frame's stimulation, and whatever the encoder read in that frame."""
    rows = [["frame", *model.encoder.reads]]
    with stimulation_writer(folder / STIMULATION, model.map.names) as add_stimulation:

        def add(frame: str, stimulation: np.ndarray, readings: Mapping[str, Any]) -> None:
            add_stimulation(frame, stimulation)
            if readings:
                rows.append([frame, *readings.values()])

        yield add
    if model.encoder.reads:
        files.write(folder / READINGS, csv_text(rows))


def _write_stimuli(
    folder: Path, percepts: Iterable[tuple[str, str]], model: Model, columns: int, options: EncodeOptions
) -> None:
    """List each percept and its source, with what it takes to show it at its true size and place."""
    left, right, bottom, top = model.field
    shown = {
        "condition": options.condition,
        "degrees_per_pixel": model.field.width / columns,
        "white": options.white,
        "centre_x": (left + right) / 2,
        "centre_y": (bottom + top) / 2,
    }
    rows = [(*percept, *shown.values()) for percept in percepts]
    files.write(folder / STIMULI, csv_text([("file", "source", *shown), *rows]))
