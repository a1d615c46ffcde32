"""One side's stimulation over time, kept for download."""

import contextlib

import numpy as np

from phosight.implant.stimulation_tables import stimulation_writer
from phosight.model.model import Model
from phosight.studio.captions import caption, counted
from phosight.studio.store import Store


class Recording:
    """The table is kept once `stack` has closed without an error."""

    def __init__(self, model: Model, results: Store, stack: contextlib.ExitStack) -> None:
        self.model, self._table = model, stack.enter_context(results.adding("table.csv"))
        self._add_row = stack.enter_context(stimulation_writer(self._table, model.map.names))
        self._most = np.zeros(2, int)

    def add(self, time: float, stimulation: np.ndarray) -> None:
        self._add_row(f"{time:.6f}", stimulation)
        self._most = np.maximum(self._most, counted(self.model, stimulation))

    def told(self, what: str, name: str) -> dict[str, str]:
        """Its caption and download."""
        offer = {"table": Store.address(self._table), "name": name}
        return caption(self.model, self._most, moving=True, what=what) | offer
