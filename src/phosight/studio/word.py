"""A typed word as `spell` shows it: lit at once on the left, and traced on the right."""

import contextlib
import heapq
import itertools
from collections.abc import Iterator
from operator import itemgetter

import numpy as np
import torch

from phosight.data import video
from phosight.data.images import as_bytes
from phosight.deploy.spelling import Player
from phosight.encoders.spelling.script import Script, Showing, lit_at_once, traced, words_of
from phosight.model.model import Model
from phosight.studio import strip
from phosight.studio.captions import download_name
from phosight.studio.recording import Recording
from phosight.studio.store import Store
from phosight.studio.strip import Views

_NO_INPUT = np.zeros((2, 2), np.uint8)


class _Spelling:
    """One way of showing the text."""

    def __init__(self, script: Script, recording: Recording) -> None:
        self.script, self.recording, self.model = script, recording, recording.model
        self.showings: list[Showing] = []
        self.ended = False

    @torch.no_grad()
    def percepts(self) -> Iterator[np.ndarray]:
        player = Player(self.model.encoder.patient, self.model.simulator, self.script.frame_seconds)
        for showing in self.script.showings:
            self.showings.append(showing)
            for levels in showing.frames_and_gap():
                time, (stimulation, percept) = player.time, player.play(levels)
                self.recording.add(time, stimulation[0].numpy(force=True))
                yield as_bytes(percept, self.model.white)[0]
        self.ended = True

    def letters_shown(self) -> int:
        return sum(len(showing.text) for showing in self.showings)

    def told(self, name: str) -> dict[str, str]:
        what = f"Shown as {', '.join(showing.text for showing in self.showings)}"
        if unclear := sorted({letter for showing in self.showings for letter in showing.not_carried()}):
            what += f"; this map cannot carry {' '.join(unclear)} clearly"
        return self.recording.told(what, name)


def word_views(text: str, model: Model, results: Store) -> Views:
    """`model` brings the patient. Its encoder takes no part."""
    words, patient, reached = words_of(text), model.encoder.patient, 0
    with torch.no_grad():
        scripts = lit_at_once(words, patient, None), traced(words, patient, None)
    with contextlib.ExitStack() as stack:
        spelt, trace = (_Spelling(script, Recording(model, results, stack)) for script in scripts)
        film = stack.enter_context(results.adding("film.mp4"))
        add_picture = stack.enter_context(video.video_writer(film))
        for time, percepts in _in_step(spelt, trace):
            panels = [_NO_INPUT, *percepts]
            add_picture(strip.join(panels), time)
            if (letters := spelt.letters_shown() + trace.letters_shown()) > reached:
                reached = letters
                yield {"progress": letters / (2 * len("".join(words)) + 1)}
    told = [way.told(download_name(" ".join(words), name)) for way, name in ((spelt, "spelt"), (trace, "traced"))]
    yield {"video": Store.address(film), "regions": strip.regions(panels), "sides": told}


def _in_step(spelt: _Spelling, trace: _Spelling) -> Iterator[tuple[float, list[np.ndarray]]]:
    """Both percepts, whenever either changes. A trace is slow, so the other is replayed for as long as it lasts."""

    def timed(way: _Spelling, percepts: Iterator[np.ndarray]) -> Iterator[tuple[float, _Spelling, np.ndarray]]:
        return ((round(count * way.script.frame_seconds, 6), way, percept) for count, percept in enumerate(percepts))

    replayed = itertools.takewhile(lambda _: not (spelt.ended and trace.ended), itertools.cycle(spelt.percepts()))
    frames = heapq.merge(timed(spelt, replayed), timed(trace, trace.percepts()), key=itemgetter(0))
    shown: dict[_Spelling, np.ndarray] = {}
    for time, changes in itertools.groupby(frames, key=itemgetter(0)):
        shown |= {way: percept for _, way, percept in changes}
        yield time, [shown[spelt], shown[trace]]
