"""The order of the sections, and which of many figures are drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ragunc.reporting.adaptive import ranks, tables, tradeoffs
from ragunc.reporting.adaptive.arbiter import risk_and_coverage
from ragunc.reporting.adaptive.comparisons import Comparison, compare
from ragunc.reporting.adaptive.curves import gate_curves
from ragunc.reporting.adaptive.gaps import missing
from ragunc.reporting.adaptive.guarantees import guarantees
from ragunc.reporting.adaptive.importances import hybrid_importances
from ragunc.reporting.adaptive.published import beside_the_paper
from ragunc.reporting.adaptive.recall import recall_table
from ragunc.reporting.adaptive.rows import arrange, by_column
from ragunc.reporting.adaptive.settings import describe
from ragunc.reporting.blocks import Block, Figure, Note, Section, Table
from ragunc.reporting.records import Record
from ragunc.reporting.wording import counted

MOST_SECTIONS = 4
MOST_FIGURES = 15
"""For all settings together, beside the curves."""


def lay_out(records: Sequence[Record]) -> list[Section]:
    comparisons = compare(records)
    sections, rest = [], Section("adaptive_settings", "Adaptive retrieval: the other settings")
    room = MOST_FIGURES
    for number, comparison in enumerate(comparisons):
        blocks = list(_blocks(comparison))
        if number >= MOST_SECTIONS:
            rest.blocks += [_set_aside(block, comparison) for block in blocks if isinstance(block, Table)]
            rest.blocks += [Note(f"With {comparison.name}, {remark}") for remark in comparison.remarks]
            continue
        figures = [block for block in blocks if isinstance(block, Figure)]
        if undrawn := figures[room:]:
            blocks = [block for block in blocks if not any(block is figure for figure in undrawn)]
            blocks.append(
                Note(f"Not drawn: {counted(len(undrawn), 'figure')}. Report on a folder with fewer settings.")
            )
        room = max(0, room - len(figures))
        if number == 0:
            blocks += missing(comparison, {block.name for block in blocks if not isinstance(block, Note)})
        title = f"Adaptive retrieval: {comparison.name}" if comparison.name else "Adaptive retrieval"
        sections.append(Section(comparison.stem, title, [_introduction(comparison), *blocks]))
    if len(comparisons) > 1:
        apart = (
            f"These runs fall into {len(comparisons)} settings, each named by what sets it apart. Methods are compared "
            "only within one, since a difference across settings could come from the setting and not from the method."
        )
        sections[0].blocks.insert(0, Note(apart))
    if rest.blocks:
        rest.blocks.insert(0, Note("Tables only. For their figures, report on a folder with fewer settings."))
        sections.append(rest)
    each = [*gate_curves(comparisons), *risk_and_coverage(comparisons)]
    drawn = bool(each)
    each += [*guarantees(comparisons), tables.every_run(comparisons)]
    if not drawn:
        sections[-1].blocks += each
        return sections
    return [*sections, Section("adaptive_each_run", "Adaptive retrieval: run by run", each)]


def _blocks(comparison: Comparison) -> Iterator[Block]:
    rows = arrange(comparison)
    yield from tables.answers_and_cost(comparison, rows)
    yield from beside_the_paper(comparison)
    yield from ranks.overview(comparison, rows)
    yield from tradeoffs.against_cost(comparison, rows)
    yield from tables.self_knowledge(comparison, rows)
    yield from tradeoffs.over_and_under(comparison, rows)
    yield from ranks.by_family(comparison, rows)
    yield from ranks.metric_correlations(comparison)
    yield from hybrid_importances(comparison)
    yield from recall_table(comparison)


def _introduction(comparison: Comparison) -> Note:
    sizes = {column: runs[0].metrics["n"] for column, runs in by_column(comparison.entries).items()}
    sets = [column if "(n = " in column else f"{column} (n = {n})" for column, n in sizes.items()]
    text = f"Setting: {describe(comparison.setting)}. Test questions: {', '.join(sets)}."
    numbering = "Numbers in brackets are those of the tables and figures of Moskvoretskii et al."
    return Note(" ".join([text, *comparison.remarks, *([numbering] if comparison.stem == "adaptive" else [])]))


def _set_aside(table: Table, comparison: Comparison) -> Table:
    return replace(table, title=f"{table.title}: {comparison.name}, on {', '.join(comparison.columns)}", folded=True)
