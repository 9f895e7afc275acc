"""Which scores a gate on several of them relies on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from ragunc.reporting.adaptive import drawing, statistics
from ragunc.reporting.adaptive.cells import Cell, defined
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import importances
from ragunc.reporting.adaptive.rows import by_column
from ragunc.reporting.blocks import Block, Figure, Table
from ragunc.reporting.style import COLOURS, new_figure
from ragunc.reporting.wording import grouped

if TYPE_CHECKING:
    import matplotlib.figure

_TOP = 5


def hybrid_importances(comparison: Comparison) -> Iterator[Block]:
    hybrids = grouped((entry for entry in comparison.gates if importances(entry.record)), lambda entry: entry.method)
    for number, (method, entries) in enumerate(hybrids.items(), 1):
        # They come from a logistic regression whatever the classifier, so one run speaks for a data set.
        sources = {
            column: min(runs, key=lambda entry: (not entry.classifier.startswith("logreg"), entry.classifier))
            for column, runs in by_column(entries).items()
        }
        table = pd.DataFrame({column: importances(entry.record) for column, entry in sources.items()}, dtype=float)
        ranks = statistics.mean_ranks(table, higher_is_better=True).reindex(table.index).sort_values(kind="stable")
        table = table.loc[ranks.index]
        note = (
            "The absolute coefficients of a logistic regression on the standardised scores of the training questions. "
            "Scores that move together share their weight, so a small one does not mean a useless score."
        )
        if ranks.count() > _TOP:
            note += f" The {_TOP} with the best mean rank: {', '.join(ranks.index[:_TOP])}."
        name = f"{comparison.stem}_importances{number if number > 1 else ''}"
        title = f"Feature importances of {method}"
        yield Figure(name, f"{title} (Figures 14-16)", drawing.drawn_later(_draw, table), note)
        body: list[list[Cell]] = [
            [str(score), *map(defined, values), defined(ranks[score], 1)] for score, values in table.iterrows()
        ]
        yield Table(f"{name}_values", title, ["Score", *table.columns, "Mean rank"], body, note, folded=True)


def _draw(table: pd.DataFrame) -> "matplotlib.figure.Figure":
    figure = new_figure(max(5.5, 1.8 + 1.4 * len(table.columns)), 1.2 + 0.2 * len(table))
    reach = 1.05 * table.max(axis=None) or 1
    for place, column in enumerate(table.columns):
        axes = figure.add_subplot(1, len(table.columns), place + 1)
        axes.barh(range(len(table)), table[column], 0.7, color=COLOURS[0])
        axes.set(title=drawing.wrapped(column, 20), xlim=(0, reach), ylim=(len(table) - 0.4, -0.6))
        drawing.name_rows(axes, [] if place else list(table.index))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Absolute standardised coefficient", fontsize=9)
    return figure
