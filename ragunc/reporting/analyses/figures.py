"""The two kinds of figure that the analyses draw. Names are users' text, so none is read as mathematics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ragunc.metrics.inputs import Floats
from ragunc.reporting.analyses.cells import defined
from ragunc.reporting.style import COLOURS, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FEWEST_ROWS = 4
"""With fewer methods than this, a figure adds nothing to the table."""
_LOSS, _GAIN = COLOURS[1], COLOURS[0]
_SMALL = 8


@dataclass(frozen=True, eq=False)
class Map:
    title: str
    sources: Sequence[str]
    targets: Sequence[str]
    changes: Floats
    """In percent, with a row per source. NaN where there is none."""
    limit: float
    """The change that gets the deepest colour."""
    higher_is_better: bool = True


def heat_maps(maps: Sequence[Map], columns: int) -> "Figure":
    rows = math.ceil(len(maps) / columns)
    width = 1.0 + 0.42 * max(4, *(len(each.targets) for each in maps))
    height = 1.3 + 0.3 * max(len(each.sources) for each in maps)
    figure = new_figure(columns * width, rows * height)
    for place, each in enumerate(maps):
        axes = figure.add_subplot(rows, columns, place + 1)
        _heat_map(axes, each)
        axes.set_ylabel("" if place % columns else "Fitted on", fontsize=_SMALL + 1)
    return figure


def _heat_map(axes: "Axes", each: Map) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    ends = [_LOSS, "white", _GAIN] if each.higher_is_better else [_GAIN, "white", _LOSS]
    colours = LinearSegmentedColormap.from_list("change", ends).with_extremes(bad="0.9")
    # Half as far again, so that black stays legible on the deepest colour that is used.
    reach = 1.5 * (each.limit or 1)
    shown = np.clip(each.changes, -each.limit, each.limit)
    axes.pcolormesh(shown, cmap=colours, vmin=-reach, vmax=reach, edgecolors="white", linewidth=1)
    for (row, column), change in np.ndenumerate(each.changes):
        if not math.isnan(change):
            text = axes.text(column + 0.5, row + 0.5, _signed(change), ha="center", va="center", fontsize=_SMALL)
            text.set_in_layout(False)
    names: dict[str, Any] = {"fontsize": _SMALL, "parse_math": False}
    axes.set_xticks(np.arange(len(each.targets)) + 0.5, each.targets, rotation=35, ha="right", **names)
    axes.set_yticks(np.arange(len(each.sources)) + 0.5, each.sources, **names)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_xlabel("Tested on", fontsize=_SMALL + 1)
    axes.set_title(each.title, fontsize=_SMALL + 2, parse_math=False)


def _signed(change: float) -> str:
    return "0" if not change else f"{change:+.{0 if abs(change) >= 9.95 else 1}f}".replace("-", "\N{MINUS SIGN}")


def dot_rows(
    methods: Sequence[str], panels: Mapping[str, Sequence[Sequence[float]]], dot: str, reference: float | None = None
) -> "Figure":
    """A row per method. Each panel, by its axis's title, has each method's values: a `dot` each, and their mean."""
    figure = new_figure(2 + max(4.5, 2.8 * len(panels)), 1.3 + 0.22 * len(methods))
    for place, (title, by_method) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), place + 1)
        rows = {row: kept for row, values in enumerate(by_method) if (kept := defined(values))}
        axes.hlines(range(len(methods)), 0, 1, "0.92", linewidth=0.8, transform=axes.get_yaxis_transform(), zorder=0)
        if reference is not None:
            axes.axvline(reference, color="0.4", linewidth=0.8, zorder=1)
        x, y = [value for kept in rows.values() for value in kept], [row for row, kept in rows.items() for _ in kept]
        axes.plot(x, y, "o", color=COLOURS[0], markersize=3.5, markeredgewidth=0, alpha=0.45, label=dot)
        means = [np.mean(kept) for kept in rows.values()]
        axes.plot(means, list(rows), "D", color="black", markersize=4.5, markeredgewidth=0, label="Mean")
        axes.set_ylim(len(methods) - 0.4, -0.6)
        axes.set_yticks(*(([], []) if place else (range(len(methods)), methods)), fontsize=_SMALL, parse_math=False)
        axes.tick_params(axis="y", length=0)
        axes.tick_params(axis="x", labelsize=_SMALL)
        axes.locator_params(axis="x", nbins=6)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.set_xlabel(title, fontsize=_SMALL + 1, parse_math=False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False, fontsize=_SMALL
    )
    return figure
