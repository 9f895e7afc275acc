"""What each certified gate was asked to promise, and whether it could."""

from collections.abc import Iterator, Sequence

from ragunc.reporting.adaptive.cells import Cell, cell
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import Entry
from ragunc.reporting.blocks import Number, Table

_NOTE = (
    "With the stated confidence, a certified gate's expected accuracy on questions like those that certified it is at "
    "most the tolerance below that of always retrieving. A gate that certified nothing always retrieves. A guarantee "
    "is for one run, and out of fold for one fold: keeping the best of several spends the confidence again each time."
)


def guarantees(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    several = len(comparisons) > 1
    body: list[list[Cell]] = [
        [*([comparison.name] if several else []), entry.column, entry.title, *_outcome(entry)]
        for comparison in comparisons
        for entry in comparison.entries
        if entry.metrics.get("certified") is not None
    ]
    header = [*(["Setting"] if several else []), "Data set", "Method", "Tolerance", "Confidence", "Certified"]
    header += ["Certifying questions", "Questions needed", "RC"]
    if body:
        yield Table("adaptive_guarantees", "Guarantees", header, body, _NOTE)


def _outcome(entry: Entry) -> list[Cell]:
    metrics = entry.metrics
    share = metrics["certified"]
    return [
        # As text, since rounding would misstate a promise.
        f"{metrics['certified_tolerance']:g}",
        f"{metrics['certified_confidence']:g}",
        "yes" if share == 1 else f"{share:.0%} of folds" if share else "no",
        Number(metrics["n_certifying"], digits=0),
        Number(metrics["n_needed"], digits=0) if metrics.get("n_needed") else None,
        cell(metrics, "rc"),
    ]
