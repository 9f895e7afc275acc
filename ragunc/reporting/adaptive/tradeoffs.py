"""Accuracy against what it costs, and the two ways of misjudging one's knowledge."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ragunc.reporting.adaptive import drawing, statistics
from ragunc.reporting.adaptive.cells import measured, sentences
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import ALWAYS, NEVER
from ragunc.reporting.adaptive.rows import Metrics, Row, Rows, by_column, footnote
from ragunc.reporting.adaptive.tables import deciding
from ragunc.reporting.blocks import Figure
from ragunc.reporting.style import COLOURS, new_figure
from ragunc.reporting.wording import left_out

if TYPE_CHECKING:
    import matplotlib.figure

_REFERENCES = {NEVER: "<", ALWAYS: ">", "Ideal": "*"}
_RANDOM: dict[str, Any] = {"color": drawing.GREY, "linestyle": "--", "linewidth": 1}
_OTHER_GATES: dict[str, Any] = {"color": "0.78", "marker": ".", "markersize": 4}


def against_cost(comparison: Comparison, rows: Rows) -> Iterator[Figure]:
    if len(rows.methods) < 2 or not measured(rows.methods, ["retrieval_rate"]):
        return
    chosen = footnote(rows.methods)
    note = (
        "A gate that retrieves at random falls on the dashed line, on average, so a gate is of use only above it. A "
        "pipeline can search several times for one question, which this axis does not show. Methods with equal "
        "results cover one another."
    )
    title = f"{comparison.accuracy} against retrieval rate"
    draw = drawing.drawn_later(_draw_costs, comparison, rows, "retrieval_rate")
    yield Figure(f"{comparison.stem}_retrieval_rate", title, draw, sentences(note, chosen))
    # By the paper's rule a gate's LM calls are its retrieval rate plus 1, which would draw the same figure again.
    if comparison.lm_calls == "lmc":
        note = "Calls are counted, and the axis is logarithmic. A marker's area grows with its retriever calls."
        draw = drawing.drawn_later(_draw_costs, comparison, rows, "lmc")
        title = f"{comparison.accuracy} against LM calls (Figure 8)"
        yield Figure(f"{comparison.stem}_lm_calls", title, draw, sentences(note, chosen))


def over_and_under(comparison: Comparison, rows: Rows) -> Iterator[Figure]:
    shown = deciding(rows.methods)
    over, under = (
        pd.DataFrame({row.title: {c: each.get(key) for c, each in row.cells.items()} for row in shown}, dtype=float).T
        for key in ("overconfidence", "underconfidence")
    )
    block = statistics.complete_block(over)
    if block.empty:
        return
    absent = [row.title for row in shown if row.title not in block.index]
    note = sentences(
        f"Shares of all questions, averaged over {', '.join(block.columns)}. Shorter bars are better.",
        left_out(absent, "were not run on all of those"),
        footnote(shown),
    )
    draw = drawing.drawn_later(_draw_errors, block.mean(axis=1), under.loc[block.index, block.columns].mean(axis=1))
    yield Figure(f"{comparison.stem}_over_under_means", "Mean over- and underconfidence (Figure 2)", draw, note)


def _draw_costs(comparison: Comparison, rows: Rows, cost: str) -> "matplotlib.figure.Figure":
    looks = {row: drawing.look(index) for index, row in enumerate(rows.methods)}
    for row in (*rows.references, *rows.ideal):
        marker = next(marker for title, marker in _REFERENCES.items() if row.title.startswith(title))
        looks[row] = {"color": "black", "marker": marker, "markerfacecolor": "none", "zorder": 1.9}
    columns = [column for column in comparison.columns if any(column in row.cells for row in rows.methods)]
    figure, panels = drawing.panels(columns, len(looks) + 2)
    entries = {row.title: look for row, look in looks.items()}
    gates = by_column(comparison.gates)
    for column, axes in zip(columns, panels, strict=True):
        if len(others := gates.get(column, [])) > len(rows.featured):
            axes.plot(*_points([entry.metrics for entry in others], cost), linestyle="", **_OTHER_GATES)
            entries["Every gate's run"] = _OTHER_GATES
        if cost == "retrieval_rate":
            for ends in _random_lines([entry.metrics for entry in others], rows.references, column):
                axes.plot([0, 1], ends, **_RANDOM)
                entries["Random gate"] = _RANDOM
        for row, look in looks.items():
            if (cell := row.cells.get(column)) and cell.get(cost) is not None:
                size = (20 + 30 * cell["rc"]) ** 0.5 if cost == "lmc" else 6 + 4 * (row.family == "reference")
                axes.plot(*_points([cell], cost), markersize=size, alpha=0.85, **look)
        axes.set(ylabel=comparison.accuracy, xlabel="Share of questions that retrieve")
        axes.margins(0.07)
        if cost == "lmc":
            axes.set(xscale="log", xlabel="LM calls per question")
            most = 1.2 * max(2, axes.dataLim.x1)
            ticks = [tick for tick in (1, 2, 3, 5, 10, 20, 50, 100, 200, 500) if tick <= most]
            axes.set_xlim(0.85, most)
            axes.set_xticks(ticks, [str(tick) for tick in ticks])
            axes.minorticks_off()
    drawing.legend(figure, list(entries.items()))
    return figure


def _points(cells: Sequence[Metrics], cost: str) -> tuple[list[float], list[float]]:
    return [cell[cost] for cell in cells], [cell["accuracy"] for cell in cells]


def _random_lines(gates: Sequence[Metrics], references: Sequence[Row], column: str) -> set[tuple[float, float]]:
    """One for each way in which the gates search. Without gates, the one between the references."""
    ends = [row.cells[column]["accuracy"] for row in references if column in row.cells]
    lines = {(each["never_accuracy"], each["always_accuracy"]) for each in gates}
    return lines or {(ends[0], end) for end in ends[1:]}


def _draw_errors(over: pd.Series, under: pd.Series) -> "matplotlib.figure.Figure":
    labels = [drawing.wrapped(title) for title in over.index]
    figure = new_figure(7, 1.1 + (0.13 + 0.13 * max(label.count("\n") + 1 for label in labels)) * len(over))
    axes = figure.add_subplot()
    for values, sign, colour in ((under, -1, COLOURS[0]), (over, 1, COLOURS[1])):
        bars = axes.barh(range(len(values)), sign * values, 0.7, color=colour)
        axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3, fontsize=8)
    reach = 1.2 * max(over.max(), under.max(), 0.05)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlim=(-reach, reach), ylim=(len(over) - 0.4, -0.6))
    drawing.name_rows(axes, labels)
    sides = ["Underconfidence:\nretrieved though right", "Overconfidence:\nskipped though wrong"]
    axes.set_xticks([-reach / 2, reach / 2], sides)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure
