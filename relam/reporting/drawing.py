"""The look that all figures share, and the few drawings that several sections need."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.figure
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes

from relam.core.arrays import Floats, Integers
from relam.core.flow import Flow

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
CLASS_NAMES = ("no event (class 0)", "event (class 1)")
TIME = "time (flow units)"
HORIZON = "prediction horizon (flow units)"
MEAN_SHAP = "mean |SHAP| (log-odds)"
LONG_TABLE = 12
"""A table with more rows than this starts folded."""

MOST_FEATURES = 12
"""Figures of a flow with more features than this show the leading ones."""

STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "savefig.dpi": 160,
    "pdf.fonttype": 42,
}
_WIDTH = 9.0


def canvas(
    rows: int = 1, columns: int = 1, *, height: float = 3.4, **options: Any
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """Return a page-wide figure and its axes, row by row."""
    figure = matplotlib.figure.Figure(figsize=(_WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def plain(text: object) -> str:
    """Keep matplotlib from reading a user's name as a formula, or hiding it from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def named(flow: Flow, feature: str) -> str:
    """Return a feature's name with its physical meaning, if the flow gives one."""
    meaning = dict(zip(flow.modes, flow.meanings, strict=False)).get(feature)
    return f"{feature}: {meaning}" if meaning else feature


def percent(share: Any) -> str:
    """Format a share."""
    return "unknown" if math.isnan(share) else f"{100 * float(share):.1f} %"


def span(interval: Any, scale: float = 1, form: str = ".0f") -> str:
    """Format an interval."""
    low, high = (scale * float(end) for end in interval)
    return "unknown" if math.isnan(low) else f"{low:{form}} to {high:{form}}"


def with_interval(share: Any, interval: Any) -> str:
    """Format a share and its interval."""
    return unbroken(f"{percent(share)} ({span(interval, 100, '.1f')})")


def unbroken(text: str) -> str:
    """Keep a table's cell on one line."""
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def class_histograms(
    values: Floats, labels: Integers, titles: Sequence[str], quantity: str
) -> matplotlib.figure.Figure:
    """Draw each column's density in both classes, one panel a column."""
    columns = min(3, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure, panels = canvas(rows, columns, height=0.8 + 1.6 * rows)
    for panel, column, title in zip(panels, values.T, titles, strict=False):
        finite = np.isfinite(column)
        ends = np.quantile(column[finite], [0.001, 0.999]) if finite.any() else (0, 1)
        for value, name in enumerate(CLASS_NAMES):
            member = column[finite & (labels == value)]
            counts, edges = np.histogram(member, bins=60, range=(ends[0], ends[1]))
            density = counts / max(1, len(member)) / np.diff(edges)
            panel.stairs(density, edges, color=PALETTE[value], fill=True, alpha=0.2)
            panel.stairs(density, edges, color=PALETTE[value], label=name)
        panel.set_title(plain(title))
        panel.locator_params(nbins=5)
    for panel in panels[len(titles) :]:
        panel.remove()
    figure.supxlabel(quantity, fontsize="medium")
    figure.supylabel("probability density", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def heat_map(
    panel: Axes,
    values: Floats,
    rows: Sequence[object],
    columns: Sequence[object],
    *,
    form: str = ".2f",
    cmap: str = "Blues",
    **colours: Any,
) -> Any:
    """Draw a matrix with its numbers written in, and return the image for a colour bar."""
    image = panel.imshow(values, aspect="auto", cmap=cmap, **colours)
    panel.set_xticks(range(len(columns)), map(plain, columns))
    panel.set_yticks(range(len(rows)), map(plain, rows))
    if len(columns) > 4 and max(len(str(column)) for column in columns) > 4:
        panel.tick_params("x", rotation=90)
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
    size = 10 if len(columns) < 5 else 7.5
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            dark = np.dot(image.to_rgba(np.array(value))[:3], [0.3, 0.59, 0.11]) < 0.5
            text = f"{value:z{form}}".replace("-", "−")
            colour = "white" if dark else "black"
            panel.text(column, row, text, ha="center", va="center", color=colour, size=size)
    return image


def confusion_matrix(panel: Axes, counts: Floats, title: str) -> None:
    """Draw a confusion matrix with each actual class normalised to one."""
    with np.errstate(invalid="ignore"):
        shares = counts / counts.sum(axis=1, keepdims=True)
    names = ["no event", "event"]
    heat_map(panel, shares, names, names, form=".1%", vmin=0, vmax=1)
    panel.set(xlabel="predicted", ylabel="actual", title=title)
    panel.set_box_aspect(1)
