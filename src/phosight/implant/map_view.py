"""A map in words and as a plot, made so that a flip or a wrong unit stands out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from phosight.implant import retina
from phosight.implant.field import VisualField
from phosight.implant.phosphene_map import PhospheneMap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS, _MOST_LISTED, _MOST_FIBRES = 130, 40, 120


def notices(phosphenes: PhospheneMap, field: VisualField) -> list[str]:
    """How the file was read, and which electrodes will never be stimulated."""
    lines = [f"map read as: {phosphenes.convention}"] if phosphenes.convention else []
    if phosphenes.ignored_columns:
        lines.append(f"ignored columns: {', '.join(phosphenes.ignored_columns)}")
    for kind, which in (("dead", phosphenes.dead), ("off-screen", ~phosphenes.dead & ~phosphenes.inside(field))):
        if which.any():
            lines.append(f"{which.sum()} {kind}, never stimulated: {listed(phosphenes, which)}")
    return lines


def listed(phosphenes: PhospheneMap, which: np.ndarray) -> str:
    """The names of some electrodes, or of the first of many."""
    names = [phosphenes.names[index] for index in np.flatnonzero(which)]
    return ", ".join(names[:_MOST_LISTED]) + " …" * (len(names) > _MOST_LISTED)


def summary(phosphenes: PhospheneMap, field: VisualField) -> str:
    x, y, sigma = (values[~phosphenes.unplaced] for values in (phosphenes.x, phosphenes.y, phosphenes.sigma))
    ranges = {"x": x, "y": y, "eccentricity": np.hypot(x, y), "sigma": sigma}
    quadrants = {
        f"{height} {side}": int((rows & columns).sum())
        for height, rows in (("upper", y >= 0), ("lower", y < 0))
        for side, columns in (("left", x < 0), ("right", x >= 0))
    }
    lines = [f"{len(phosphenes)} electrodes, {phosphenes.usable(field).sum()} usable", *notices(phosphenes, field)]
    lines += [f"{name}: {word}" for name in ("eye", "simulator") if (word := getattr(phosphenes, name))]
    lines += [f"{name}: {values.min():.3g}° to {values.max():.3g}°" for name, values in ranges.items()]
    if len(measured := phosphenes.threshold[~np.isnan(phosphenes.threshold)]):
        lines.append(f"threshold: {measured.min():.4g} to {measured.max():.4g} µA, given for {len(measured)}")
    lines += [f"median spacing: {phosphenes.spacing:.3g}°", ", ".join(f"{n} {name}" for name, n in quadrants.items())]
    return "\n".join([*lines, f"field (left, right, bottom, top): {', '.join(f'{edge:.4g}' for edge in field)}"])


def plot_map(
    phosphenes: PhospheneMap,
    field: VisualField,
    values: np.ndarray | None = None,
    label: str = "",
    fibres: Sequence[np.ndarray] | None = None,
) -> Figure:
    """Each phosphene at 2 sigma, with fixation and the field. `values` colours them.

    Given a simulator's `fibres`, even none, it also draws an implant in an eye as it lies on the retina.
    """
    from matplotlib.figure import Figure

    on_retina = fibres is not None and bool(fibres or phosphenes.eye)
    figure = Figure((13 if on_retina else 7, 6.2), layout="constrained")
    panels = figure.subplots(1, 1 + on_retina, squeeze=False)[0]
    _plot_field(panels[0], phosphenes, field, values, label)
    if on_retina:
        _plot_retina(panels[1], phosphenes, field, fibres or ())
        panels[0].set(title="What the patient sees", adjustable="datalim")
        _draw_fibres(panels[0], fibres or (), "nerve fibre bundle")
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def _plot_field(
    axes: Axes, phosphenes: PhospheneMap, field: VisualField, values: np.ndarray | None, label: str
) -> None:
    from matplotlib.collections import EllipseCollection
    from matplotlib.patches import Rectangle

    usable, points = phosphenes.usable(field), np.column_stack([phosphenes.x, phosphenes.y])
    points[phosphenes.unplaced] = np.nan
    sizes = 4 * phosphenes.sigma[usable]
    ellipses = EllipseCollection(
        sizes * phosphenes.elongation[usable],
        sizes,
        phosphenes.orientation[usable],
        units="xy",
        offsets=points[usable],
        offset_transform=axes.transData,
        alpha=0.6 if values is None else 1,
    )
    axes.add_collection(ellipses)
    if values is not None:
        ellipses.set_array(values[usable])
        axes.figure.colorbar(ellipses, label=label, shrink=0.8)
    else:
        axes.plot(*points[usable].T, ".", color="navy", markersize=2, label="phosphene")
        axes.plot(0, 0, "+", color="black", markersize=14, label="fixation")
        axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        axes.axvline(0, color="0.8", linewidth=0.8, zorder=0)
        _name_points(axes, phosphenes.names, points)
    if not usable.all():
        axes.plot(*points[~usable].T, "x", color="crimson", markersize=4, label="dead or off-screen")
    corner = field.left, field.bottom
    axes.add_patch(Rectangle(corner, field.width, field.height, fill=False, linestyle="--", label="image field"))
    axes.set(xlabel="← patient's left      x (degrees)      patient's right →", aspect="equal")
    axes.set(ylabel="← down      y (degrees)      up →")
    axes.autoscale_view()


def _plot_retina(axes: Axes, phosphenes: PhospheneMap, field: VisualField, fibres: Sequence[np.ndarray]) -> None:
    sites = retina.to_retina(np.where(phosphenes.unplaced, np.nan, phosphenes.x + 1j * phosphenes.y))
    points, usable = np.column_stack([sites.real, sites.imag]), phosphenes.usable(field)
    axes.plot(*points[usable].T, "o", color="navy", markersize=5 if len(points) <= _MOST_LABELS else 1)
    axes.plot(*points[~usable].T, "x", color="crimson", markersize=4)
    axes.plot(0, 0, "+", color="black", markersize=14)
    _name_points(axes, phosphenes.names, points)
    _draw_fibres(axes, [retina.to_retina(line) for line in fibres])
    left, right = ("nasal", "temporal") if phosphenes.eye == "left" else ("temporal", "nasal")
    axes.set(title=f"The retina of the {phosphenes.eye or 'right'} eye, with the fovea at +")
    axes.set_aspect("equal", "datalim")
    axes.set(xlabel=f"← {left}      x (µm)      {right} →", ylabel="← inferior      y (µm)      superior →")


def _draw_fibres(axes: Axes, fibres: Sequence[np.ndarray], label: str = "") -> None:
    """Some of them, behind what is drawn. The view widens to the optic disc, where they all start."""
    from matplotlib.collections import LineCollection

    if fibres:
        lines = [np.column_stack([line.real, line.imag]) for line in fibres[:: max(len(fibres) // _MOST_FIBRES, 1)]]
        axes.add_collection(LineCollection(lines, color="0.75", linewidth=0.5, zorder=0, label=label), autolim=False)
        axes.plot(*lines[0][0], "o", color="orange", markersize=12, label=label and "optic disc (blind spot)")
        axes.margins(0.08)


def _name_points(axes: Axes, names: Sequence[str], points: np.ndarray) -> None:
    for name, point in zip(names, points, strict=True) if len(points) <= _MOST_LABELS else ():
        axes.annotate(name[:16], tuple(point), (3, 3), textcoords="offset points", fontsize=6, parse_math=False)
