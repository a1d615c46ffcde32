"""Phosphene maps to and from files: a row per electrode."""

import numpy as np

from phosight.common.files import PathLike
from phosight.common.tables import csv_text
from phosight.implant.map_options import MapOptions
from phosight.implant.map_reading import read_columns
from phosight.implant.phosphene_map import PhospheneMap


def read_map(path: PathLike, options: MapOptions) -> PhospheneMap:
    """Read a map from a text table or a workbook."""
    return PhospheneMap(**read_columns(path, options))


def map_csv(phosphenes: PhospheneMap) -> str:
    """The map as a file that reads back exactly."""
    written = {name: values for name, values in phosphenes.numbers().items() if not np.isnan(values).all()}
    cells = [
        [
            None if np.isnan(value) else int(value) if name in ("channel", "group") else value
            for value in values.tolist()
        ]
        for name, values in written.items()
    ]
    words = {name: word for name in ("eye", "simulator") if (word := getattr(phosphenes, name))}
    rows = zip(phosphenes.names, *cells, phosphenes.dead.astype(int).tolist(), strict=True)
    return csv_text([("name", *written, *words, "dead"), *((*row, *words.values(), dead) for *row, dead in rows)])
