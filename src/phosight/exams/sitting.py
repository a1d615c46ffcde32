"""One encoder takes one test on one map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from phosight.data.images import as_batch
from phosight.evaluation.statistics import block_size
from phosight.exams.interface import BLOCK, EyeTest, Split, Trial
from phosight.exams.tuning import TUNING_TRIALS, Dials, tuned
from phosight.exams.viewing import show, sites_of
from phosight.model.model import Model

_RESAMPLES, _EXAMPLES = 1000, 6


@dataclass(frozen=True)
class Result:
    test: EyeTest
    score: float
    interval: tuple[float, float]
    resampled: np.ndarray
    """The score in a bootstrap that draws the same trials for every encoder, so that differences are paired."""
    by_blur: dict[float, float]
    chance: float | None
    constant: float | None
    remarks: dict[str, float]
    dials: Dials
    marks: pd.DataFrame
    inputs: Tensor
    percepts: Tensor

    @property
    def goodness(self) -> float:
        """The score, with its sign set so that more is better."""
        return -self.score if self.test.lower_is_better else self.score

    @property
    def beats_guessing(self) -> bool:
        return math.isfinite(self.score) and self.score > max(self.chance or 0, self.constant or 0)

    def figures(self) -> dict[str, Any]:
        """As plain values. A score that is off the scale is None."""
        low, high = map(finite, self.interval)
        return {
            "score": finite(self.score),
            "unit": "share" if self.test.unit == "%" else self.test.unit,
            "low": low,
            "high": high,
            "chance": self.chance,
            "constant": self.constant,
            "trials": len(self.marks),
            **self.remarks,
            "blurs": {f"{blur:g}": finite(score) for blur, score in sorted(self.by_blur.items()) if blur},
            "dials": self.dials,
        }


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def sit(model: Model, test: EyeTest, split: Split, count: int, *, quick: bool = False) -> Result:
    """Tune the encoder's dials if it has any, show it the trials, and have them marked at every blur.

    A `quick` sitting has only the main blur, and tunes on no more trials than it scores.
    """
    sites = sites_of(model)
    trials = test.trials(sites, split, count)
    examples = [trials[index] for index in np.unique(np.linspace(0, len(trials) - 1, _EXAMPLES).astype(int))]
    tuning_count = min(TUNING_TRIALS, count) if quick else max(TUNING_TRIALS, count // 2)
    with tuned(model, test, lambda: test.trials(sites, "tuning", tuning_count)) as dials:
        marks = _marks_by_blur(model, test, trials, test.blurs[:1] if quick else test.blurs)
        darkness = _darkness(model, test.controls(sites, split, min(count, BLOCK)))
        percepts = show(model, [trial.frames for trial in examples]).percepts
    main, once = marks[test.blurs[0]], np.ones((1, len(trials)))
    by_blur = {blur: float(test.score(table, once)[0]) for blur, table in marks.items()}
    resampled = test.score(main, _bootstrap_weights(trials))
    return Result(
        test=test,
        score=by_blur[test.blurs[0]],
        interval=test.interval(main, resampled),
        resampled=resampled,
        by_blur=by_blur,
        chance=test.chance(trials),
        constant=test.constant(sites, trials),
        remarks=test.remarks(main) | darkness,
        dials=dials,
        marks=main.drop(columns="merit", errors="ignore"),
        inputs=_as_one_picture(as_batch([trial.frames for trial in examples])[:, 0]),
        percepts=_as_one_picture(percepts),
    )


def _marks_by_blur(
    model: Model, test: EyeTest, trials: Sequence[Trial], blurs: Sequence[float]
) -> dict[float, pd.DataFrame]:
    marks: dict[float, list[pd.DataFrame]] = {blur: [] for blur in blurs}
    for start in range(0, len(trials), BLOCK):
        block = trials[start : start + BLOCK]
        seen = show(model, [trial.frames for trial in block])
        for blur, tables in marks.items():
            tables.append(test.mark(seen, block, blur))
    return {blur: pd.concat(tables, ignore_index=True) for blur, tables in marks.items()}


def _darkness(model: Model, controls: Sequence[Trial]) -> dict[str, float]:
    if not controls:
        return {}
    lit = show(model, [trial.frames for trial in controls]).stimulation.flatten(1).any(1)
    return {"dark_without_text": float((~lit).double().mean())}


def _bootstrap_weights(trials: Sequence[Trial]) -> np.ndarray:
    """How often each trial is drawn in each resample. Neighbours that are near copies are drawn together."""
    thumbnails = [nn.functional.adaptive_avg_pool2d(as_batch(trial.frames[:1]), 8).flatten() for trial in trials]
    group = np.arange(len(trials)) // block_size(torch.stack(thumbnails).numpy())
    groups = group[-1] + 1
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)[:, group].astype(float)


def _as_one_picture(clips: Tensor) -> Tensor:
    """Clips (B, T, H, W) as pictures (B, 1, H, W) in which earlier frames are fainter."""
    strength = torch.linspace(0, 1, clips.shape[1] + 1)[1:, None, None] ** 2
    return (clips * strength).amax(1, keepdim=True)
