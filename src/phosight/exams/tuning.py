"""Setting a rule's dials for one test, on that test's tuning material."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from phosight.exams.interface import EyeTest, Trial
from phosight.exams.viewing import show
from phosight.model.model import Model

Dials = dict[str, float]
TUNING_TRIALS = 96
_HEAT_SHARE, _FINALISTS = 3, 3


@contextlib.contextmanager
def tuned(model: Model, test: EyeTest, trials: Callable[[], Sequence[Trial]]) -> Iterator[Dials]:
    """Hold the encoder's dials at their best for a test. One that has none is left alone, and needs no trials."""
    options = dict(model.encoder.options)
    if not options:
        yield {}
        return
    before = dict(model.encoder.dials)
    if test.true_size and "zoom" in options:
        options["zoom"] = (0,)
    try:
        best = _search(options, _Merits(model, test, trials()))
        model.encoder.dials = before | best
        yield best
    finally:
        model.encoder.dials = before


class _Merits:
    """How well some dials do in a heat of a third of the trials, or in all. Nothing is marked twice."""

    def __init__(self, model: Model, test: EyeTest, trials: Sequence[Trial]) -> None:
        self.model, self.test = model, test
        rest = [trial for index, trial in enumerate(trials) if index % _HEAT_SHARE]
        self.parts = [part for part in (trials[::_HEAT_SHARE], rest) if part]
        self.known: dict[tuple[float, ...], float] = {}

    def in_heat(self, dials: Dials) -> float:
        return self._merit(dials, 0)

    def in_all(self, dials: Dials) -> float:
        total = sum(self._merit(dials, index) * len(part) for index, part in enumerate(self.parts))
        return total / sum(map(len, self.parts))

    def _merit(self, dials: Dials, part: int) -> float:
        if (key := (part, *dials.values())) not in self.known:
            self.model.encoder.dials, trials = self.model.encoder.dials | dials, self.parts[part]
            marks = self.test.mark(show(self.model, [trial.frames for trial in trials]), trials, self.test.blurs[0])
            self.known[key] = float(marks["merit" if "merit" in marks else "right"].mean())
        return self.known[key]


def _search(options: dict[str, Sequence[float]], merits: _Merits) -> Dials:
    """Turn each dial through all of its values, and then each a notch either way."""
    best = {name: values[0] for name, values in options.items()}
    for name, values in options.items():
        best = _turned(best, name, values, merits)
    for name, values in options.items():
        notch = sorted(values).index(best[name])
        best = _turned(best, name, sorted(values)[max(notch - 1, 0) : notch + 2], merits)
    return best


def _turned(holder: Dials, name: str, values: Sequence[float], merits: _Merits) -> Dials:
    """Every value runs in the heat, and the best few meet the holder on all trials."""
    if merits.in_all(holder) == 1:
        return holder
    heat = sorted((holder | {name: value} for value in values), key=merits.in_heat, reverse=True)
    return max([holder, *heat[: min(_FINALISTS, len(values) - 1)]], key=merits.in_all)
