"""Self-contained HTML pages made of sections: text, tables, figures and rows of pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from phosight.common import files
from phosight.data.images import as_bytes

FIGURE_SIZE = 4.8, 3.4
"""In inches. Its lettering stays legible on a phone."""
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("phosight.evaluation", "."), autoescape=True)


@dataclass
class Section:
    heading: str
    text: str = ""
    table: pd.DataFrame | None = None
    figure: Figure | Sequence[Figure] | None = None
    """Several stand side by side where there is room."""
    pictures: Mapping[str, Tensor] | None = None
    """Labelled rows, each (B, 1, H, W) in [0, 1]."""

    @property
    def figures(self) -> Sequence[Figure]:
        return [self.figure] if isinstance(self.figure, Figure) else self.figure or []


def write_page(path: Path, title: str, sections: Sequence[Section], result: Sequence[str] = ()) -> None:
    """Write the page, which opens with the paragraphs of its `result`."""
    page = _TEMPLATES.get_template("page.html")
    helpers = {"cell": cell, "figure_url": _figure_url, "strip": _picture_urls}
    files.write(path, page.render(title=title, result=result, sections=sections, **helpers))


def brightened(percepts: Tensor) -> Tensor:
    """Percepts with their brightest pixel made white."""
    return percepts / percepts.max().clamp(min=1e-6)


def figure_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()


def cell(value: Any) -> str:
    """A value as tables show it."""
    if value is None or (isinstance(value, float) and value != value):
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _figure_url(figure: Figure) -> str:
    return _url(figure_png(figure))


def _picture_urls(pictures: Tensor) -> list[str]:
    urls = []
    for picture in as_bytes(pictures):
        content = io.BytesIO()
        Image.fromarray(picture).save(content, "PNG", compress_level=3)
        urls.append(_url(content.getvalue()))
    return urls
