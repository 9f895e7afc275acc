"""How often each pipeline's searches found the gold passages."""

from collections.abc import Iterator

from ragunc.reporting.adaptive.cells import Cell, cell, sentences
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import ALWAYS
from ragunc.reporting.adaptive.rows import by_column, in_domain
from ragunc.reporting.blocks import Table

DEPTHS = (3, 5, 10)
_NAMES = {"recall": "Recall", "mrr": "MRR"}
_FOLDED_ABOVE = 15


def recall_table(comparison: Comparison) -> Iterator[Table]:
    judged = [entry for entry in in_domain(comparison.entries) if "recall_at_1" in entry.metrics]
    depths = [k for k in DEPTHS if any(f"recall_at_{k}" in entry.metrics for entry in judged)]
    places = [(name, k) for name in _NAMES for k in depths or [1]]
    body: list[list[Cell]] = []
    for column, entries in by_column(judged).items():
        searches_seen: set[tuple[Cell, ...]] = set()
        for entry in sorted(entries, key=lambda entry: (entry.pipeline != "always", not entry.is_gate, entry.title)):
            cells = tuple(cell(entry.metrics, f"{name}_at_{k}") for name, k in places)
            searches_always = entry.pipeline in ("gated", "arbiter")
            if searches_always and cells in searches_seen:
                continue
            # A gate's searches are those of Always RAG, so the first of each kind stands for the others.
            title = entry.title
            if searches_always:
                title = f"{ALWAYS}, with the search of {entry.method}" if searches_seen else ALWAYS
            if searches_always or entry.pipeline == "always":
                searches_seen.add(cells)
            body.append([column, title, *cells])
    if not body:
        return
    note = sentences(
        "Over the questions that name gold passages and for which the method searched, so rows can cover different "
        f"questions. Passages rank in the order of their first arrival. A gate searches as {ALWAYS} does.",
        "A depth is left out where fewer passages were retrieved." if any(None in row for row in body) else "",
    )
    header = ["Data set", "Method", *(f"{_NAMES[name]}@{k}" for name, k in places)]
    title = "Retrieval quality (Tables 17 and 18)"
    yield Table(f"{comparison.stem}_recall", title, header, body, note, folded=len(body) > _FOLDED_ABOVE)
