"""Our results beside those that Moskvoretskii et al. published, for runs of their preset."""

import csv
from collections.abc import Iterator, Sequence
from importlib.resources import files

from ragunc.reporting.adaptive.cells import TITLES, Cell, cell
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import ALWAYS, NEVER, Entry, fitted_on
from ragunc.reporting.adaptive.rows import (
    CHOSEN_ON_TEST,
    Metrics,
    best_on_test,
    by_column,
    ideal_cells,
    reference_cells,
)
from ragunc.reporting.adaptive.settings import configured
from ragunc.reporting.blocks import Number, Table
from ragunc.reporting.paper import PAPER_DATASETS
from ragunc.reporting.records import Record
from ragunc.reporting.wording import grouped

Key = tuple[str, str, str]
"""Method, data set, and what it was fitted on."""

_PRESET = {
    "model.name": "meta-llama/Llama-3.1-8B-Instruct",
    "model.quantization": None,
    "prompt.name": "cot",
    "prompt.shots": 15,
    "prompt.demonstrations": None,
    "metrics.normalisation": "paper",
}
_PRESET_RETRIEVAL = {"corpus.name": "wikipedia", "chunk.size": None, "top_k": 15}
_ANSWERS = ("in_accuracy", "em", "f1", "lmc_paper", "rc")
# The paper takes the best classifier anew for each of these.
_SELF_KNOWLEDGE = {"sk_accuracy": max, "sk_corr": max, "sk_auc": max, "overconfidence": min, "underconfidence": min}
_CREDIT = (
    "Paper: Moskvoretskii et al., arXiv:2501.12835. These runs have its model, corpus, kind of retriever, top_k and "
    "number of questions and of demonstrations, but their prompts and code are ragunc's own."
)


def published() -> dict[Key, dict[str, str]]:
    """As printed, so that each keeps its number of digits."""
    lines = (files(__package__) / "published.csv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {(row.pop("method"), row.pop("dataset"), row.pop("fit_on")): row for row in rows}


def is_preset(record: Record) -> bool:
    if record.study != "adaptive" or record.labels["dataset"] not in PAPER_DATASETS or record.metrics["n"] != 500:
        return False
    config = configured(record, "model", "prompt", "metrics", "corpus", "chunk", "top_k", "retriever", "grader")
    retrieves = "retriever" in record.labels
    return (
        all(config.get(key) == value for key, value in (_PRESET | (_PRESET_RETRIEVAL if retrieves else {})).items())
        and (not retrieves or config.get("retriever.kind") in ("tantivy", "opensearch"))
        and config.get("grader.name", "in_accuracy") == "in_accuracy"
    )


def beside_the_paper(comparison: Comparison) -> Iterator[Table]:
    entries = [entry for entry in comparison.entries if is_preset(entry.record)]
    if not entries:
        return
    paper = published()
    pairs = [
        (column, title, ours, paper[key])
        for column, runs in by_column(entries).items()
        for title, ours, key in _counterparts(runs)
        if key in paper
    ]
    answers = "LMC is by the paper's rule. Rows fitted in domain stand beside its Table 16."
    knowing = (
        "For † rows each metric has its own best classifier, as in the paper. Its AUC is the classifier's, and ours "
        "the score's."
    )
    for name, title, keys, note in (
        ("answers", "Answers and cost beside the paper's (Tables 1, 6-9 and 16)", _ANSWERS, answers),
        ("self_knowledge", "Self-knowledge beside the paper's (Tables 2 and 5)", tuple(_SELF_KNOWLEDGE), knowing),
    ):
        body: list[list[Cell]] = [
            [column, method, *(each for key in keys for each in (cell(ours, key), _printed(theirs[key])))]
            for column, method, ours, theirs in pairs
            if any(theirs[key] for key in keys)
        ]
        if body:
            header = ["Data set", "Method", *(f"{TITLES[key]}{whose}" for key in keys for whose in ("", ", paper"))]
            note = f"{_CREDIT} {note} The paper's gates are all chosen on test. {CHOSEN_ON_TEST}"
            yield Table(f"{comparison.stem}_{name}_paper", title, header, body, note, folded=len(body) > 20)


def _counterparts(runs: Sequence[Entry]) -> Iterator[tuple[str, Metrics, Key]]:
    """For the runs of one column: a title, our metrics, and the published row that answers to them."""
    dataset, column = runs[0].record.labels["dataset"], runs[0].column
    for title, name, calls in ((NEVER, "never", 0), (ALWAYS, "always", 1)):
        cells = reference_cells(runs, f"{name}_", {"rc": calls, "lmc_paper": 1})
        if cells and all(entry.pipeline != name for entry in runs):
            yield title, cells[column], (name, dataset, "")
    for entry in sorted(runs, key=lambda entry: (entry.pipeline != "never", entry.pipeline != "always", entry.title)):
        if not entry.is_gate:
            # The paper's Adaptive-RAG has one router for all six data sets.
            shared = entry.pipeline == "adaptive_rag" and set(fitted_on(entry.record).split("+")) == {*PAPER_DATASETS}
            yield entry.title, entry.metrics, (entry.pipeline, dataset, "" if shared else fitted_on(entry.record))
    gates = [entry for entry in runs if entry.has_papers_classifier]
    methods = grouped(gates, lambda entry: entry.method)
    for method, rivals in sorted(methods.items()):
        title = rivals[0].title if len(rivals) == 1 else f"{method} † (of {len(rivals)} classifiers)"
        yield title, _as_the_paper_chooses(rivals), (rivals[0].record.labels["ue"], dataset, "")
    if len(methods) > 1:
        yield f"Best UE † (of {len(gates)} gates)", best_on_test(gates).metrics, ("best_ue", dataset, "")
    if cells := ideal_cells(runs):
        yield "Ideal", cells[column], ("ideal", dataset, "")


def _as_the_paper_chooses(rivals: Sequence[Entry]) -> Metrics:
    return best_on_test(rivals).metrics | {
        key: choose((value for entry in rivals if (value := entry.metrics.get(key)) is not None), default=None)
        for key, choose in _SELF_KNOWLEDGE.items()
    }


def _printed(text: str) -> Cell:
    return Number(float(text), digits=len(text.partition(".")[2])) if text else None
