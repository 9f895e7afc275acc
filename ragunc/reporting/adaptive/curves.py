"""Each gate's accuracy against retrieval, at every threshold that it could have chosen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ragunc.metrics.inputs import Floats
from ragunc.reporting.adaptive import drawing, statistics
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import Entry
from ragunc.reporting.adaptive.rows import by_column
from ragunc.reporting.blocks import Block, Figure, Note
from ragunc.reporting.style import new_figure
from ragunc.reporting.wording import grouped

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

MOST_PANELS = 30
MOST_FIGURES = 9
_CURVE: dict[str, Any] = {"color": "0.25", "linewidth": 1, "linestyle": "-"}
_RANDOM: dict[str, Any] = {"color": drawing.GREY, "linewidth": 1, "linestyle": "--"}
_NOTE = (
    "Each line retrieves for the most uncertain test questions first, from none to all; the dashed one retrieves at "
    "random. A marker is the point that a gate chose without the test questions' grades. It can lie off the line where "
    "the gate is no single threshold, as for a tree, or for gates fitted fold by fold. A line's own peak is seen only "
    "in hindsight, so it is optimistic."
)


@dataclass(frozen=True)
class Panel:
    """One method on one set of questions, under each of its classifiers."""

    place: str
    accuracy: str
    entries: list[Entry]


def gate_curves(comparisons: Sequence[Comparison]) -> Iterator[Block]:
    pages: list[list[Panel]] = []
    gated = [comparison for comparison in comparisons if comparison.gates]
    for comparison in gated:
        for column, gates in by_column(comparison.gates).items():
            place = f"{column}, {comparison.name}" if len(gated) > 1 else column
            methods = sorted(grouped(gates, lambda entry: entry.method).items())
            panels = [Panel(place, comparison.accuracy, entries) for _, entries in methods]
            if pages and len(pages[-1]) + len(panels) <= MOST_PANELS:
                pages[-1] += panels
            else:
                pages += [panels[start : start + MOST_PANELS] for start in range(0, len(panels), MOST_PANELS)]
    for number, page in enumerate(pages[:MOST_FIGURES], 1):
        places = {panel.place for panel in page}
        title = "Each gate's accuracy against retrieval" + (f": {places.pop()}" if len(places) == 1 else "")
        name = f"adaptive_gate_curves{number if number > 1 else ''}"
        yield Figure(name, title, drawing.drawn_later(_draw, page), _NOTE, folded=number > 1)
    if rest := sum(len(panel.entries) for page in pages[MOST_FIGURES:] for panel in page):
        yield Note(f"The curves of {rest} more gates are not drawn: report on a folder that holds fewer runs.")


def curves_of(entries: Sequence[Entry]) -> dict[str, tuple[Floats, Floats]]:
    """By classifier, or under "" if all rank the questions alike. The entries share their questions and answers."""
    first = entries[0]
    outcomes = first.record.table("outcomes", "id", "split", "never_accuracy", "always_accuracy")
    tested = outcomes[outcomes["split"] == "test"].set_index("id")
    # A single score is the uncertainty under every classifier, unless it was made elsewhere and its sign is fitted.
    alike = first.family != "hybrid" and first.record.study == "adaptive"
    curves = {}
    for entry in [first] if alike else entries:
        scores = entry.record.table("predictions", "id", "uncertainty")
        never, always = tested.loc[scores["id"], ["never_accuracy", "always_accuracy"]].to_numpy(float).T
        curves[entry.classifier] = statistics.retrieval_curve(scores["uncertainty"].to_numpy(float), never, always)
    shared = curves[first.classifier]
    return {"": shared} if all(np.array_equal(curve, shared) for curve in curves.values()) else curves


def _draw(page: Sequence[Panel]) -> "matplotlib.figure.Figure":
    classifiers = sorted({entry.classifier for panel in page for entry in panel.entries})
    # Hollow, and each smaller than the last, so that gates which chose the same point all show.
    sizes = np.linspace(min(6 + 2 * len(classifiers), 11), 5, len(classifiers))
    looks = {
        name: drawing.look(index) | {"markerfacecolor": "none", "markeredgewidth": 1.3, "markersize": sizes[index]}
        for index, name in enumerate(classifiers)
    }
    across = len(page) if len(page) <= 3 else 2 if len(page) == 4 else 3 if len(page) <= 9 else 5
    down, width = math.ceil(len(page) / across), {1: 6.5, 2: 8}.get(across, 10.5)
    one_place = len({panel.place for panel in page}) == 1
    titles = [panel.entries[0].method + ("" if one_place else f", {panel.place}") for panel in page]
    titles = [drawing.wrapped(title, int(10.5 * width / across)) for title in titles]
    # Placed by hand, in inches: an automatic layout of 30 panels takes longer than all the rest of their drawing.
    above = 0.18 + 0.15 * max(title.count("\n") + 1 for title in titles)
    tall, legend_columns = {1: 3.2, 5: 1.2}.get(across, 2.1), int(width / 2.1)
    keys = [("Every threshold", _CURVE), ("Random gate", _RANDOM), *looks.items()]
    lines = max(drawing.wrapped(name, 34).count("\n") + 1 for name in classifiers)
    below = 0.75 + 0.19 * lines * math.ceil(len(keys) / legend_columns)
    height = below + down * (tall + above)
    figure = new_figure(width, height)
    figure.set_layout_engine("none")
    pitch, gap = (width - 0.8) / across, 0.2 if one_place else 0.5
    panels = []
    for index, (panel, title) in enumerate(zip(page, titles, strict=True)):
        row, place = divmod(index, across)
        left, bottom = 0.8 + place * pitch, height - (row + 1) * (tall + above)
        axes = figure.add_axes((left / width, bottom / height, (pitch - gap) / width, tall / height))
        _draw_panel(axes, panel, looks)
        axes.set_title(title, fontsize=9, y=1, pad=4)
        axes.set_xticks([0, 0.5, 1] if index + across >= len(page) else [])
        if one_place and place:
            axes.set_yticks([])
        panels.append(axes)
    if one_place:
        limits = min(axes.get_ylim()[0] for axes in panels), max(axes.get_ylim()[1] for axes in panels)
        for axes in panels:
            axes.set_ylim(limits)
    names = {panel.accuracy for panel in page}
    figure.supylabel(names.pop() if len(names) == 1 else "Accuracy", x=0.1 / width, y=(1 + below / height) / 2, size=9)
    figure.supxlabel("Share of questions that retrieve", y=(below - 0.48) / height, size=9)
    drawing.legend(figure, keys, loc="lower center")
    return figure


def _draw_panel(axes: "Axes", panel: Panel, looks: dict[str, dict[str, Any]]) -> None:
    metrics = panel.entries[0].metrics
    axes.plot([0, 1], [metrics["never_accuracy"], metrics["always_accuracy"]], **_RANDOM)
    for classifier, (rates, accuracies) in curves_of(panel.entries).items():
        axes.plot(rates, accuracies, **_CURVE | ({"color": looks[classifier]["color"]} if classifier else {}))
    for entry in sorted(panel.entries, key=lambda entry: entry.classifier):
        axes.plot(entry.metrics["retrieval_rate"], entry.metrics["accuracy"], **looks[entry.classifier])
    axes.margins(y=0.1)
    axes.set_xlim(-0.05, 1.05)
    axes.locator_params(axis="y", nbins=4)
    axes.spines[["top", "right"]].set_visible(False)
