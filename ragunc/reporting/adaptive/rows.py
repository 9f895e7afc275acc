"""A comparison's methods as rows across its columns, with the reference policies and the choices made on test."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import ALWAYS, NEVER, Entry, fitted_on
from ragunc.reporting.paper import PAPER_METHODS
from ragunc.reporting.wording import counted, grouped

Metrics = Mapping[str, Any]
Cells = dict[str, Metrics]

MOST_GATES = 12
CHOSEN_ON_TEST = (
    "† Chosen on the test questions, as in the paper: the most accurate of several on each data set (of equals, here "
    "the one that retrieves least). Such figures are optimistic, and have no interval and no mark."
)
_GRADES = [name + end for name in ("accuracy", "in_accuracy", "em", "f1") for end in ("", "_lo", "_hi")]


@dataclass(frozen=True, eq=False)
class Row:
    title: str
    family: str
    cells: Cells
    """By column. One where it was not run is absent."""


@dataclass(frozen=True)
class Rows:
    references: list[Row]
    pipelines: list[Row]
    gates: list[Row]
    featured: list[Row]
    """As many of the gates as a table or a legend can hold."""
    summaries: list[Row]
    ideal: list[Row]
    remarks: list[str]

    @property
    def methods(self) -> list[Row]:
        return [*self.pipelines, *self.featured]


def best_on_test(entries: Sequence[Entry]) -> Entry:
    return max(
        entries,
        key=lambda entry: (round(entry.metrics["accuracy"], 9), -entry.metrics["rc"], -entry.metrics.get("lmc", 0)),
    )


def footnote(rows: Sequence[Row]) -> str:
    return CHOSEN_ON_TEST if any(row.title.endswith("†") for row in rows) else ""


def in_domain(entries: Sequence[Entry]) -> list[Entry]:
    """Without the runs of a transfer sweep, unless a pipeline has no other on those questions."""
    foreign = {entry for entry in entries if (on := fitted_on(entry.record)) not in ("", "self") and "+" not in on}
    native = {(entry.column, entry.pipeline) for entry in entries if entry not in foreign}
    return [entry for entry in entries if entry not in foreign or (entry.column, entry.pipeline) not in native]


def arrange(comparison: Comparison) -> Rows:
    entries = in_domain(comparison.entries)
    plain = _rows([entry for entry in entries if not entry.is_gate])
    gates = _rows(comparison.gates)
    if len(gates) > MOST_GATES:
        gates = _with_best_classifiers(comparison.gates)
    featured = gates
    remarks = []
    if len(gates) > MOST_GATES:
        shown = [row for row in gates if row.title.split()[0].rstrip(",") in (*PAPER_METHODS, "hybrid")]
        featured = (shown or gates)[:MOST_GATES]
        which = "the paper's five and Hybrid, as far as they were run" if shown else "the first by name"
        remarks.append(f"Of {len(gates)} gates, {len(featured)} are shown: {which}. The detailed table has all.")
    if left_out := len(comparison.entries) - len(entries):
        remarks.append(f"The table of every run also has {counted(left_out, 'run')} fitted on another data set.")
    references = []
    for title, prefix, calls in ((NEVER, "never_", 0), (ALWAYS, "always_", 1)):
        own = [row for row in plain if row.title.startswith(title)]
        cells = reference_cells(entries, prefix, {"rc": calls, "retrieval_rate": calls, "lmc": 1, "lmc_paper": 1})
        if all(row.title == title for row in own):
            own = [Row(title, "reference", cells | (own[0].cells if own else {}))]
        references += [Row(row.title, "reference", row.cells) for row in own if row.cells]
    if any(len({e.metrics.get("always_accuracy") for e in c} - {None}) > 1 for c in by_column(entries).values()):
        remarks.append("Some methods search in their own way, and each is judged against Always RAG with that search.")
    pipelines = [row for row in plain if not row.title.startswith((NEVER, ALWAYS))]
    ideal = [Row("Ideal", "reference", cells)] if (cells := ideal_cells(entries)) else []
    return Rows(references, pipelines, gates, featured, _summaries(comparison.gates), ideal, remarks)


def by_column(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    return grouped(entries, lambda entry: entry.column)


def reference_cells(entries: Sequence[Entry], prefix: str, costs: Metrics) -> Cells:
    """A reference policy, which every run measures beside its own."""
    return {
        column: {key: metrics.get(prefix + key) for key in (*_GRADES, "rc")} | dict(costs)
        for column, metrics in _witnesses(entries, prefix).items()
    }


def ideal_cells(entries: Sequence[Entry]) -> Cells:
    return {
        column: {**cell, "retrieval_rate": cell["rc"], "lmc": 1 + cell["rc"], "lmc_paper": 1 + cell["rc"]}
        for column, cell in reference_cells(entries, "ideal_", {}).items()
    }


def _witnesses(entries: Sequence[Entry], prefix: str) -> Cells:
    """Where methods search differently, their Always RAG differs too: a run of it counts first, then the commonest."""
    found: Cells = {}
    for column, runs in by_column([entry for entry in entries if f"{prefix}accuracy" in entry.metrics]).items():
        counts = Counter(entry.metrics.get("always_accuracy") for entry in runs)
        ranks = [(entry.pipeline == "always", counts[entry.metrics.get("always_accuracy")]) for entry in runs]
        found[column] = runs[ranks.index(max(ranks))].metrics
    return found


def _rows(entries: Sequence[Entry]) -> list[Row]:
    return [
        Row(title, runs[0].family, {entry.column: _own(entry) for entry in runs})
        for title, runs in sorted(grouped(entries, lambda entry: entry.title).items())
    ]


def _own(entry: Entry) -> Metrics:
    if entry.pipeline != "never":
        return entry.metrics
    # An evaluate run that only grades both sets of answers is this policy too, and measures no cost.
    unmarked = {key: value for key, value in entry.metrics.items() if not key.startswith("delta_")}
    return {"rc": 0, "retrieval_rate": 0, "lmc_paper": 1} | unmarked


def _with_best_classifiers(gates: Sequence[Entry]) -> list[Row]:
    rows = []
    for method, runs in grouped(gates, lambda entry: entry.method).items():
        rivals = [entry for entry in runs if entry.has_papers_classifier]
        if len({entry.classifier for entry in rivals}) < 2:
            rivals = []
        else:
            rows.append(Row(f"{method} †", runs[0].family, _chosen(rivals)))
        rows += _rows([entry for entry in runs if entry not in rivals])
    return sorted(rows, key=lambda row: row.title)


def _chosen(rivals: Sequence[Entry]) -> Cells:
    """An interval takes no account of the choice, so none is kept."""
    cells: Cells = {}
    for column, runs in by_column(rivals).items():
        best = best_on_test(runs)
        kept = {key: value for key, value in best.metrics.items() if not key.endswith(("_lo", "_hi"))}
        cells[column] = kept | {"chosen": best.title, "chosen_classifier": best.classifier, "rivals": len(runs)}
    return cells


def _summaries(gates: Sequence[Entry]) -> list[Row]:
    columns = {column: runs for column, runs in by_column(gates).items() if len(runs) > 1}
    if not columns:
        return []
    means: Cells = {
        column: {
            key: fmean(entry.metrics[key] for entry in runs)
            for key in ("accuracy", "rc", "lmc", "lmc_paper")
            if key in runs[0].metrics
        }
        for column, runs in columns.items()
    }
    best = _chosen([entry for runs in columns.values() for entry in runs])
    return [Row("Mean of all gates", "summary", means), Row("Best UE †", "summary", best)]
