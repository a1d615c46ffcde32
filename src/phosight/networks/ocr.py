"""PP-OCRv6's text recogniser (PaddlePaddle, Apache-2.0), run from the weights in the `rapidocr` wheel."""

import functools
import importlib.util
import string
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from phosight.common.errors import PhosightError, require_extra

LETTERS = string.ascii_uppercase
MODULES = "rapidocr", "onnxruntime"
_HEIGHT, _NARROWEST, _WIDEST = 48, 8, 1600


@dataclass(frozen=True)
class Reading:
    """What the recogniser made of one line of text."""

    alphabet: str
    probabilities: np.ndarray
    """(positions, 1 + len(alphabet)), left to right. Column 0 is the blank between characters."""

    def line(self) -> tuple[str, float]:
        """The likeliest text, and the probability of its least certain character."""
        best = self.probabilities.argmax(1)
        starts = np.flatnonzero(np.diff(best, prepend=-1))
        certainty = np.maximum.reduceat(self.probabilities.max(1), starts)[best[starts] > 0]
        text = "".join(self.alphabet[index - 1] for index in best[starts] if index)
        return text, float(certainty.min()) if text else 0.0

    def character(self) -> tuple[str, float]:
        """The likeliest single character at any position, and its probability."""
        peaks = self.probabilities[:, 1:].max(0)
        return self.alphabet[peaks.argmax()], float(peaks.max())

    def probability_of(self, text: str) -> float:
        """The probability of exactly this text, summed over every way to lay it along the line."""
        wanted = torch.tensor([self.alphabet.index(character) + 1 for character in text])
        logs = torch.from_numpy(self.probabilities).clamp(min=1e-12).log()
        lengths = torch.tensor(len(logs)), torch.tensor(len(text))
        loss = torch.nn.functional.ctc_loss(logs, wanted, *lengths, reduction="sum")
        return float((-loss).exp())


def open_session(model: str, threads: int) -> Any:
    """One of the wheel's models in ONNX Runtime."""
    require_extra("exam", *MODULES)
    import onnxruntime

    # The package is found and not imported, since it would load OpenCV.
    package = importlib.util.find_spec("rapidocr")
    assert package and package.origin
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spinning threads would take the cores from PyTorch's.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    weights = Path(package.origin).parent / "models" / model
    return onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


class Recogniser:
    """Reads pictures that each hold one line of text, light on dark or dark on light."""

    def __init__(self) -> None:
        # Lines differ in width and so cannot share a batch. Each gets a thread instead.
        self._session = open_session("PP-OCRv6_rec_small.onnx", threads=1)
        known = self._session.get_modelmeta().custom_metadata_map["character"].splitlines()
        self._columns: dict[str, list[int]] = {}
        for column, character in enumerate(known, start=1):
            self._columns.setdefault(character.upper(), []).append(column)

    def read(self, lines: Sequence[np.ndarray], alphabet: str = LETTERS) -> list[Reading]:
        """Read grey pictures (H, W) in [0, 1], of any size, allowing only the characters of `alphabet`.

        The alphabet is in upper case, and each letter stands for both of its cases.
        """
        if unknown := [character for character in alphabet if character not in self._columns]:
            raise PhosightError(f"the text recogniser does not know the character {unknown[0]!r}")
        groups = [[0], *(self._columns[character] for character in alphabet)]
        columns, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups[:-1])])

        def read_line(line: np.ndarray) -> Reading:
            (probabilities,) = self._session.run(None, {"x": _prepared(line)})
            return Reading(alphabet, np.add.reduceat(probabilities[0][:, columns], starts, axis=1))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(read_line, lines))


@functools.cache
def recogniser() -> Recogniser:
    """The one recogniser of this process."""
    return Recogniser()


def _prepared(line: np.ndarray) -> np.ndarray:
    width = int(np.clip(round(line.shape[1] * _HEIGHT / line.shape[0]), _NARROWEST, _WIDEST))
    resized = Image.fromarray(line.astype(np.float32)).resize((width, _HEIGHT), Image.Resampling.BILINEAR)
    return np.tile(2 * np.asarray(resized) - 1, (1, 3, 1, 1))
