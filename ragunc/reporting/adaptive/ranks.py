"""Methods' mean ranks across data sets, and how far the metrics agree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from ragunc.reporting.adaptive import drawing, statistics
from ragunc.reporting.adaptive.cells import Cell, defined, sentences, titles
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.rows import Row, Rows, footnote, in_domain
from ragunc.reporting.blocks import Block, Figure, Number, Table
from ragunc.reporting.style import new_figure
from ragunc.reporting.wording import left_out

if TYPE_CHECKING:
    import matplotlib.figure

FEWEST_METHODS = 3
FEWEST_RUNS = 10
# Fewer gates are easily read off the overview.
_FEWEST_FOR_OWN_FIGURE = 5
_FAMILIES = ("logit", "consistency", "internal", "hybrid", "other", "pipeline")


@dataclass(frozen=True)
class Ranking:
    table: pd.DataFrame
    """Mean ranks, with a row for each method, most accurate first, and a column for each metric."""
    families: dict[str, str]
    note: str


def rank(comparison: Comparison, rows: Sequence[Row], metrics: Mapping[str, str]) -> Ranking | None:
    """`metrics` gives each one's title."""

    def values(key: str) -> pd.DataFrame:
        cells = [[row.cells.get(column, {}).get(key) for column in comparison.columns] for row in rows]
        return pd.DataFrame(cells, [row.title for row in rows], comparison.columns, dtype=float)

    block = statistics.complete_block(values("accuracy"))
    if len(block) < FEWEST_METHODS:
        return None
    ranks = {
        title: statistics.mean_ranks(
            values(key).loc[block.index, block.columns], higher_is_better=key in ("accuracy", "sk_auc")
        )
        for key, title in metrics.items()
    }
    table = pd.DataFrame(ranks, block.index).dropna(axis=1, how="all")
    several = len(block.columns) > 1
    absent = [row.title for row in rows if row.title not in block.index]
    note = sentences(
        f"Methods are ranked on {'each of ' * several}{', '.join(block.columns)}"
        f"{', and the ranks are averaged' * several}: 1 is best, and equals share the mean of their ranks. Ranks take "
        "no account of noise.",
        "A method that lacks a metric on any of them is not ranked by it." if table.isna().any(axis=None) else "",
        left_out(absent, "were not run on all of those"),
        footnote([row for row in rows if row.title in block.index]),
    )
    return Ranking(table.sort_values(table.columns[0], kind="stable"), {row.title: row.family for row in rows}, note)


def overview(comparison: Comparison, rows: Rows) -> Iterator[Block]:
    if ranking := rank(comparison, rows.methods, _ranked(comparison) | {comparison.lm_calls: "LM calls"}):
        name, title = f"{comparison.stem}_overview", "Overview: mean ranks (Figure 1)"
        yield Figure(name, title, drawing.drawn_later(_draw, ranking), ranking.note)
        yield _table(f"{name}_ranks", "The overview's ranks", ranking)


def by_family(comparison: Comparison, rows: Rows) -> Iterator[Block]:
    ranking = rank(comparison, rows.gates, _ranked(comparison))
    if ranking is None:
        return
    table, name = ranking.table, f"{comparison.stem}_ranks"
    if len(rows.gates) >= _FEWEST_FOR_OWN_FIGURE and rows.gates != rows.methods:
        title = "Uncertainty methods' mean ranks (Figure 3)"
        note = sentences(ranking.note, _agreement(table, comparison.accuracy))
        yield Figure(name, title, drawing.drawn_later(_draw, ranking), note)
        yield _table(f"{name}_by_method", "Each uncertainty method's mean ranks", ranking)
    groups = table.groupby(table.index.map(ranking.families))
    if groups.ngroups > 1:
        means, sizes = groups.mean().sort_values(table.columns[0]), groups.size()
        body: list[list[Cell]] = [
            [str(family), Number(int(sizes[family]), digits=0), *(defined(value, 1) for value in ranks)]
            for family, ranks in means.iterrows()
        ]
        note = f"The mean over a family's gates. {ranking.note}"
        yield Table(f"{name}_by_family", "Mean ranks by family", ["Family", "Gates", *table.columns], body, note)


def metric_correlations(comparison: Comparison) -> Iterator[Table]:
    entries = [entry for entry in in_domain(comparison.entries) if "sk_auc" in entry.metrics]
    if len(entries) < FEWEST_RUNS:
        return
    keys = (*comparison.grades, "sk_accuracy", "sk_auc", "sk_corr")
    values = pd.DataFrame([{key: entry.metrics.get(key) for key in keys} for entry in entries], dtype=float)
    values = values.dropna(axis=1, how="all").rename(columns=titles(comparison.accuracy))
    matrix = statistics.correlations(values, [entry.column for entry in entries])
    if matrix.isna().all(axis=None):
        return
    note = (
        f"Spearman's correlation over the {len(entries)} runs that decide whether to retrieve, with every classifier "
        "and no choice among them, after standardising each metric within each data set. Runs of one score are not "
        "independent, so there is no interval."
    )
    body: list[list[Cell]] = [[str(name), *(defined(value, 2) for value in row)] for name, row in matrix.iterrows()]
    title = "Correlations between metrics (Table 14)"
    yield Table(f"{comparison.stem}_correlations", title, ["Metric", *matrix.columns], body, note)


def _ranked(comparison: Comparison) -> dict[str, str]:
    return {"accuracy": comparison.accuracy, "sk_auc": "Self-knowledge AUC", "rc": "Retriever calls"}


def _agreement(table: pd.DataFrame, accuracy: str) -> str:
    rho = table.round(9).corr(method="spearman", min_periods=5)[accuracy].get("Self-knowledge AUC")
    return "" if pd.isna(rho) else f"Spearman's correlation of the ranks by {accuracy} and by AUC is {rho:.2f}."


def _table(name: str, title: str, ranking: Ranking) -> Table:
    body: list[list[Cell]] = [
        [str(method), ranking.families[str(method)], *(defined(value, 1) for value in ranks)]
        for method, ranks in ranking.table.iterrows()
    ]
    return Table(name, title, ["Method", "Family", *ranking.table.columns], body, ranking.note, folded=True)


def _draw(ranking: Ranking) -> "matplotlib.figure.Figure":
    table = ranking.table
    labels = [drawing.wrapped(title) for title in table.index]
    lines = max(label.count("\n") for label in labels) + 1
    figure = new_figure(2.2 + 1.7 * len(table.columns), 1.4 + (0.09 + 0.13 * lines) * len(table))
    families = [ranking.families[title] for title in table.index]
    looks = {family: drawing.look(index) for index, family in enumerate(_FAMILIES) if family in families}
    for place, metric in enumerate(table.columns):
        axes = figure.add_subplot(1, len(table.columns), place + 1)
        axes.hlines(range(len(table)), 0.5, len(table) + 0.5, color="0.9", linewidth=0.8)
        for family, look in looks.items():
            heights = [height for height, each in enumerate(families) if each == family]
            axes.plot(table[metric].iloc[heights], heights, linestyle="", **look)
        axes.set(title=metric, xlabel="Mean rank (1 is best)", ylim=(len(table) - 0.4, -0.6))
        axes.set_xticks(sorted({1, (len(table) + 1) // 2, len(table)}))
        drawing.name_rows(axes, [] if place else labels)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
    drawing.legend(figure, list(looks.items()), ncols=len(looks))
    return figure
