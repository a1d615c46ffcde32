"""A typed word as `spell` shows it: lit at once on the left, and traced on the right."""

import contextlib
import heapq
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from phosight.common import bounds
from phosight.data import video
from phosight.deploy.spelling import SHOWINGS, VIDEO, spell
from phosight.encoders.spelling.script import words_of
from phosight.implant.map_error import MapError
from phosight.implant.stimulation_tables import StimulationTable
from phosight.model.model import Model
from phosight.studio import strip
from phosight.studio.captions import caption, counted, download_name
from phosight.studio.store import Store
from phosight.studio.strip import Views

_WAYS = {"spelt": False, "traced": True}
_NO_INPUT = np.zeros((2, 2), np.uint8)


def word_views(word: str, model: Model, error: MapError, results: Store) -> Views:
    """`model` brings the patient. Its encoder takes no part."""
    text, told, videos = " ".join(words_of(word)), [], []
    with contextlib.ExitStack() as stack:
        for way, trace in _WAYS.items():
            folder = stack.enter_context(results.adding("stimulation.csv")).parent
            # With the space, `spell` cannot take the text for the name of a file.
            table = spell(f"{text} ", map=model, out=folder, trace=trace, device=model.device.type, **dict(error))
            told.append(_caption(model, table) | {"table": Store.address(table), "name": download_name(text, way)})
            videos.append(folder / VIDEO)
            yield {"progress": len(told) / (len(_WAYS) + 1)}
        film = stack.enter_context(results.adding("film.mp4"))
        with video.video_writer(film) as add_picture:
            for time, percepts in _in_step(videos):
                add_picture(strip.join([_NO_INPUT, *percepts]), time)
    yield {"video": Store.address(film), "regions": strip.regions([_NO_INPUT, *percepts]), "sides": told}


def _caption(model: Model, table: Path) -> dict[str, str]:
    most = np.max([counted(model, row) for row in StimulationTable(table, model.map.names).rows()], axis=0)
    showings = pd.read_csv(table.with_name(SHOWINGS), dtype=str, keep_default_na=False)
    what = f"Shown as {', '.join(showings['text'])}"
    if unclear := sorted(set("".join(showings["not_carried"]))):
        what += f"; this map cannot carry {' '.join(unclear)} clearly"
    return caption(model, most, moving=True, what=what)


def _in_step(videos: list[Path]) -> Iterator[tuple[float, list[np.ndarray]]]:
    """What each video shows whenever any of them changes. One that has ended keeps its last frame, which is dark."""
    readers = [zip(video.read_frames(path, bounds.RESOLUTION), itertools.repeat(i)) for i, path in enumerate(videos)]
    frames = heapq.merge(*readers, key=lambda each: each[0].time)
    shown: dict[int, np.ndarray] = {}
    for time, changes in itertools.groupby(frames, key=lambda each: round(each[0].time, 4)):
        shown |= {index: np.asarray(frame.image) for frame, index in changes}
        yield time, [shown[index] for index in range(len(videos))]
