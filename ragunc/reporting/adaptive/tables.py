"""Answers, cost and self-knowledge, by method and data set."""

from collections.abc import Iterator, Sequence

from ragunc.reporting.adaptive.cells import INTERVALS, VERDICTS, Cell, cell, measured, sentences, titles
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import Entry
from ragunc.reporting.adaptive.rows import Row, Rows, footnote
from ragunc.reporting.blocks import Table
from ragunc.reporting.records import Record

_COSTS = {
    "lmc": "LMC and RC are LM and retriever calls per question, as counted.",
    "lmc_paper": "RC is retriever calls per question. LMC is 1 + RC for a gate, as in the paper: nothing was counted.",
}
_IDEAL = "Ideal retrieves exactly when the closed-book answer is wrong."
_PARTIAL_CREDIT = " For a partly right one, it retrieves if that raises the grade."
_CALIBRATED = (
    "ECE and ACE are of ragunc's calibrated confidence, not of the model's own probability. A gate or an arbiter fits "
    "it on its training questions, and any other method on the other test questions."
)
_SELF_KNOWLEDGE = ("sk_accuracy", "sk_corr", "sk_auc")
_CONFIDENCE = ("overconfidence", "underconfidence")
_MOST_CELLS_WITH_INTERVALS = 9
_MOST_RUNS_UNFOLDED = 12


def answers_and_cost(comparison: Comparison, rows: Rows) -> Iterator[Table]:
    shown = [*rows.references, *rows.methods, *rows.summaries, *rows.ideal]
    keys = ["accuracy", comparison.lm_calls, "rc"]
    best = [f"{each['chosen']} on {column}" for row in rows.summaries[-1:] for column, each in row.cells.items()]
    note = sentences(
        _COSTS[comparison.lm_calls] if measured(shown, ["rc"]) else "",
        VERDICTS if rows.ideal and rows.methods else "",
        _IDEAL + _PARTIAL_CREDIT * (comparison.setting.get("grader") == "file") if rows.ideal else "",
        _withholding(shown),
        footnote(shown),
        f"Best UE is {'; '.join(best)}." if best else "",
        *rows.remarks,
    )
    yield _wide(comparison, "answers", "Answers and cost (Table 1)", shown, keys, note, intervals=["accuracy"])
    yield _details(comparison, [*rows.references, *rows.pipelines, *rows.gates, *rows.ideal])


def _withholding(rows: Sequence[Row]) -> str:
    withholds = any(each.get("abstention_rate") for row in rows for each in row.cells.values())
    return "An arbiter's every answer is graded, also those that it withholds." if withholds else ""


def deciding(rows: Sequence[Row]) -> list[Row]:
    """A method that always retrieves has no self-knowledge to measure."""
    return [row for row in rows if any("sk_auc" in each for each in row.cells.values())]


def self_knowledge(comparison: Comparison, rows: Rows) -> Iterator[Table]:
    if not (shown := deciding(rows.methods)):
        return
    knowing = (
        "SK Acc is how often a method skips retrieval exactly when the closed-book answer is right. Corr (Spearman's) "
        "and AUC relate its uncertainty to a wrong closed-book answer."
    )
    erring = (
        "Shares of all questions: Over skipped retrieval though the closed-book answer was wrong, and Under retrieved "
        "though it was right. With SK Acc they sum to 1."
    )
    parts: list[tuple[str, str, Sequence[str], str]] = [
        ("self_knowledge", "Self-knowledge (Table 2)", _SELF_KNOWLEDGE, knowing),
        ("over_under", "Over- and underconfidence (Table 5)", _CONFIDENCE, erring),
    ]
    if len(comparison.columns) == 1:
        title = "Self-knowledge (Tables 2 and 5)"
        parts = [("self_knowledge", title, _SELF_KNOWLEDGE + _CONFIDENCE, f"{knowing} {erring}")]
    for name, title, keys, note in parts:
        yield _wide(comparison, name, title, shown, keys, sentences(note, footnote(shown)), intervals=keys)


def every_run(comparisons: Sequence[Comparison]) -> Table:
    # A closed-book run can belong to several comparisons, and is listed under the first.
    places: dict[Record, tuple[Comparison, Entry]] = {}
    for comparison in comparisons:
        for entry in comparison.entries:
            places.setdefault(entry.record, (comparison, entry))
    pairs = list(places.values())
    graded = {comparison.accuracy for comparison in comparisons}
    names = titles(graded.pop() if len(graded) == 1 else "Accuracy") | {"lmc_paper": "LMC, paper's rule"}
    wanted = ("accuracy", "em", "f1", "lmc", "lmc_paper", "rc", *_SELF_KNOWLEDGE, *_CONFIDENCE, "ece", "ace")
    keys = [key for key in wanted if any(entry.metrics.get(key) is not None for _, entry in pairs)]
    several = len(comparisons) > 1
    body: list[list[Cell]] = [
        [
            *([comparison.name] if several else []),
            entry.column,
            entry.title,
            str(entry.metrics["n"]),
            *(
                None
                if key in ("em", "f1") and comparison.multiple_choice
                else cell(entry.metrics, key, interval=key == "accuracy")
                for key in keys
            ),
            entry.record.path.name[-12:],
        ]
        for comparison, entry in pairs
    ]
    header = [*(["Setting"] if several else []), "Data set", "Method", "n", *(names[key] for key in keys), "Run"]
    note = f"Nothing here was chosen on the test questions. {INTERVALS} {VERDICTS} Run is the end of its folder's name."
    note = sentences(note, _CALIBRATED if "ece" in keys else "")
    # It is the only view of a small sweep over settings, such as over top_k.
    folded = not several or len(body) > _MOST_RUNS_UNFOLDED
    return Table("adaptive_runs", "Every adaptive run", header, body, note, folded=folded)


def _wide(
    comparison: Comparison,
    name: str,
    title: str,
    rows: Sequence[Row],
    keys: Sequence[str],
    note: str,
    intervals: Sequence[str],
) -> Table:
    names = titles(comparison.accuracy)
    columns = [column for column in comparison.columns if any(column in row.cells for row in rows)]
    places = [(column, key) for column in columns for key in measured(rows, keys) or keys]
    if len(places) > _MOST_CELLS_WITH_INTERVALS:
        intervals = []
    note = sentences(note, INTERVALS if intervals else "")
    header = [names[key] if len(comparison.columns) == 1 else f"{column} {names[key]}" for column, key in places]
    body = [
        [row.title, *(cell(row.cells.get(column), key, interval=key in intervals) for column, key in places)]
        for row in rows
    ]
    return Table(f"{comparison.stem}_{name}", title, ["Method", *header], body, note)


def _details(comparison: Comparison, rows: Sequence[Row]) -> Table:
    names = titles(comparison.accuracy)
    wanted = [*comparison.grades, comparison.lm_calls, "rc", *_SELF_KNOWLEDGE, *_CONFIDENCE, "ece", "ace"]
    keys, chosen = measured(rows, wanted), footnote(rows)
    body: list[list[Cell]] = [
        [
            column,
            row.title,
            *([row.cells[column].get("chosen_classifier", "")] if chosen else []),
            *(cell(row.cells[column], key, interval=key in ("accuracy", "sk_auc")) for key in keys),
        ]
        for column in comparison.columns
        for row in rows
        if column in row.cells
    ]
    header = ["Data set", "Method", *(["Classifier †"] if chosen else []), *(names[key] for key in keys)]
    note = sentences(INTERVALS, VERDICTS if measured(rows, ["delta_always_accuracy"]) else "", chosen)
    note = sentences(note, _withholding(rows), _CALIBRATED if "ece" in keys else "")
    return Table(f"{comparison.stem}_details", "Every method in detail (Tables 6-9)", header, body, note, folded=True)
