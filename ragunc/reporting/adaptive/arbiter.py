"""The arbiter's risk against its coverage."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ragunc.metrics.inputs import Floats
from ragunc.metrics.self_knowledge import risk_coverage
from ragunc.reporting.adaptive import drawing
from ragunc.reporting.adaptive.cells import Cell, cell
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import Entry
from ragunc.reporting.adaptive.rows import by_column
from ragunc.reporting.blocks import Block, Figure, Number, Table

if TYPE_CHECKING:
    import matplotlib.figure

MOST_PANELS = 12
_STYLES = ("-", "--", "-.", ":")


@dataclass(frozen=True, eq=False)
class Selection:
    entry: Entry
    coverages: Floats
    risks: Floats
    coverage: float
    """Where the run itself stands."""
    risk: float | None


def selection(entry: Entry) -> Selection:
    table = entry.record.table("predictions", "confidence", "correct", "abstained")
    right = table["correct"].to_numpy(bool)
    answered = right[~table["abstained"].to_numpy(bool)]
    curve = risk_coverage(table["confidence"].to_numpy(float), right)
    risk = 1 - answered.mean() if len(answered) else None
    return Selection(entry, curve["coverage"], curve["risk"], len(answered) / len(right), risk)


def risk_and_coverage(comparisons: Sequence[Comparison]) -> Iterator[Block]:
    panels = [
        (", ".join(filter(None, [column, comparison.name])), {entry.title: selection(entry) for entry in entries})
        for comparison in comparisons
        for column, entries in by_column([each for each in comparison.entries if each.pipeline == "arbiter"]).items()
    ]
    if not panels:
        return
    note = (
        "A line answers the most confident test questions first. Risk is the share of wrong answers among those given, "
        "and is noisy at the far left, where they are few. A marker is where the run itself stands."
    )
    if len(panels) > MOST_PANELS:
        note += f" The first {MOST_PANELS} of {len(panels)} panels are drawn; the table has all."
    draw = drawing.drawn_later(_draw, panels[:MOST_PANELS])
    yield Figure("adaptive_risk_coverage", "The arbiter's risk against coverage", draw, note)
    body: list[list[Cell]] = [
        [
            place,
            title,
            *map(Number, (run.coverage, run.risk, run.risks[-1])),
            cell(run.entry.metrics, "aurc", interval=True),
        ]
        for place, runs in panels
        for title, run in runs.items()
    ]
    header = ["Data set", "Method", "Coverage", "Risk", "Risk, answering all", "Area under the curve"]
    note = (
        "Lower risk and area are better. Confidence that says nothing has an area near the risk of answering all. The "
        "other tables grade the arbiter's every answer, also those that it withholds."
    )
    yield Table("adaptive_risk_coverage_values", "The arbiter's coverage and risk", header, body, note)


def _draw(panels: Sequence[tuple[str, dict[str, Selection]]]) -> "matplotlib.figure.Figure":
    titles = sorted({title for _, runs in panels for title in runs})
    looks: dict[str, dict[str, Any]] = {
        title: drawing.look(index) | {"linestyle": _STYLES[index % len(_STYLES)]} for index, title in enumerate(titles)
    }
    figure, all_axes = drawing.panels([place for place, _ in panels], len(looks))
    for axes, (_, runs) in zip(all_axes, panels, strict=True):
        for title, run in runs.items():
            axes.plot(run.coverages, run.risks, linewidth=1.2, markevery=[], **looks[title])
            if run.risk is not None:
                axes.plot(run.coverage, run.risk, markersize=7, **looks[title])
        axes.set(xlim=(0, 1.04), xlabel="Coverage: share of questions answered", ylabel="Risk")
        axes.set_ylim(bottom=-0.02)
    drawing.legend(figure, list(looks.items()))
    return figure
