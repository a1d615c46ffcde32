"""Can letters and words be read?"""

import string
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from phosight.data.images import as_bytes
from phosight.data.letters import TUNING_FAMILIES, VALIDATION_FAMILIES, LetterSet
from phosight.encoders.sampling import Sites
from phosight.exams import signs
from phosight.exams.interface import EyeTest, Split, Trial
from phosight.exams.judges.reader import read
from phosight.exams.viewing import Seen
from phosight.exams.words import WORDS
from phosight.networks import ocr

FAMILIES = {"tuning": TUNING_FAMILIES, "validation": VALIDATION_FAMILIES}
CONFIDENT = 0.9
JUDGE = "PP-OCRv6, a text recogniser that has never seen phosphenes, reads the blurred percept."


class Reading(EyeTest):
    """The marking that all tests of text share."""

    modules = ocr.MODULES
    alphabet = ocr.LETTERS

    def mark(self, seen: Seen, trials: Sequence[Trial], blur: float) -> pd.DataFrame:
        texts = [trial.answer for trial in trials]
        marks = read(seen.blurred(blur)[:, 0], texts, self.alphabet)
        marks.insert(0, "answer", texts)
        right = marks["answer"] == marks["response"]
        return marks.assign(right=right, merit=(right + marks.pop("belief")) / 2)

    def chance(self, trials: Sequence[Trial]) -> float:
        return float(np.mean([len(self.alphabet) ** -len(trial.answer) for trial in trials]))

    def constant(self, sites: Sites, trials: Sequence[Trial]) -> float:
        return max(Counter(trial.answer for trial in trials).values()) / len(trials)

    def remarks(self, marks: pd.DataFrame) -> dict[str, float]:
        return {"clearly_wrong": float((~marks["right"] & (marks["confidence"] > CONFIDENT)).mean())}


class Letters(Reading):
    name = "letters"
    description = f"White lower-case letters on black, in held-out fonts. {JUDGE} The score is the share read."

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        rng, letters = self.rng(split), LetterSet(FAMILIES[split], sites.shape)
        chosen = np.resize(rng.permutation(len(letters)), count).tolist()
        pictures = as_bytes(letters.take(chosen, rng).images)[:, None]
        texts = [ocr.LETTERS[letters.glyphs[index].letter] for index in chosen]
        return [Trial(*pair) for pair in zip(pictures, texts, strict=True)]


class Words(Reading):
    name = "words"
    description = (
        f"Words of four bold capitals, white on black, in held-out fonts. {JUDGE} The score is the share read in full."
    )

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        rng = self.rng(split)
        words = np.resize(rng.permutation([word for word in WORDS[split] if len(word) == 4]), count).tolist()
        return [Trial(signs.clean(word, FAMILIES[split], sites.shape, rng)[None], word) for word in words]


class Photographed(Reading):
    """Text in a camera's picture, which may also hold none."""

    def controls(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        rng = self.rng(split)
        return [Trial(signs.photographed("", FAMILIES[split], sites.shape, rng)[None], "") for _ in range(count)]


class CameraLetters(Photographed):
    name = "camera-letters"
    description = (
        "Generated pictures of capitals as a camera sees print: dark or light, tilted, shaded, blurred and noisy, "
        f"with parts of their neighbours. {JUDGE} The score is the share read."
    )

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        return _photographed(list(ocr.LETTERS), [str.upper], sites, split, count, self.rng(split))


class CameraWords(Photographed):
    name = "camera-words"
    description = (
        "Generated pictures of words of three to five letters as a camera sees print: dark or light, in either case, "
        f"tilted, shaded, blurred and noisy. {JUDGE} The score is the share read in full."
    )

    def trials(self, sites: Sites, split: Split, count: int) -> list[Trial]:
        cases: list[Callable] = [str.upper, str.upper, string.capwords, str.lower]
        return _photographed(WORDS[split], cases, sites, split, count, self.rng(split))


def _photographed(
    texts: list[str], cases: Sequence[Callable], sites: Sites, split: Split, count: int, rng: np.random.Generator
) -> list[Trial]:
    trials = []
    for text in np.resize(rng.permutation(texts), count).tolist():
        written = cases[int(rng.integers(len(cases)))](text)
        trials.append(Trial(signs.photographed(written, FAMILIES[split], sites.shape, rng)[None], text))
    return trials
