"""Puts the analyses together, a setting at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ragunc.errors import some
from ragunc.reporting.analyses.classifier_sensitivity import sensitivity_blocks
from ragunc.reporting.analyses.commands import CHEAP_METHODS, lacking
from ragunc.reporting.analyses.complexity import complexity_blocks
from ragunc.reporting.analyses.gate_transfer import gate_transfer_blocks
from ragunc.reporting.analyses.grid import datasets_of, grid_of
from ragunc.reporting.analyses.pipeline_transfer import no_pipeline_transfer, pipeline_transfer_blocks
from ragunc.reporting.analyses.settings import Setting, gate_settings, pipeline_settings
from ragunc.reporting.blocks import Block, Note, Section, Table
from ragunc.reporting.paper import PAPER_CLASSIFIERS
from ragunc.reporting.records import Record

MOST_SETTINGS = 4
"""Of gates, and again of pipelines. Only the largest gets figures."""


def sections(records: Sequence[Record]) -> list[Section]:
    gates, pipelines = gate_settings(records), pipeline_settings(records)
    like = next((record for record in records if record.study == "adaptive"), records[0] if records else None)
    blocks = list(_gate_blocks(gates[0])) if gates else [_no_gates(like)]
    blocks += pipeline_transfer_blocks(pipelines[0]) if pipelines else [no_pipeline_transfer(like)]
    others: list[Block] = []
    for kind, settings, analyse in (("gate", gates, _gate_blocks), ("pipeline", pipelines, pipeline_transfer_blocks)):
        left_out = list(settings[MOST_SETTINGS:])
        for number, setting in enumerate(settings[1:MOST_SETTINGS], 2):
            if further := _further(analyse(setting), number):
                differences = ", ".join(setting.differences(settings[0])[:4])
                others += [Note(f"Setting {number} of the {kind}s differs from the first in {differences}."), *further]
            else:
                left_out.append(setting)
        if left_out:
            blocks.append(_left_out(kind, left_out, settings[0]))
    found = [Section("analyses", "Transfer and complexity", blocks)]
    return [*found, Section("analyses_other", "Transfer and complexity in other settings", others)] if others else found


def _gate_blocks(setting: Setting) -> Iterator[Block]:
    grid = grid_of(setting)
    blocks = [*gate_transfer_blocks(setting, grid), *complexity_blocks(setting, grid)]
    blocks += sensitivity_blocks(setting, grid)
    if any(isinstance(block, Table) for block in blocks):
        sizes = {name: run.metrics["n"] for run, name in setting.datasets.items()}
        tested = ", ".join(f"{name} ({sizes[name]})" for name in datasets_of(grid))
        yield Note(f"From {len(setting.datasets)} runs of gates with {setting.description}. Test questions: {tested}.")
    yield from blocks


def _further(blocks: Iterable[Block], number: int) -> list[Block]:
    """A smaller setting's tables, folded, and what must be said about them. Nothing if it has no table."""
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Table):
            name, title = f"{block.name}_setting_{number}", f"{block.title} (setting {number})"
            kept.append(replace(block, name=name, title=title, folded=True))
        elif isinstance(block, Note):
            kept.append(block)
    return kept if any(isinstance(block, Table) for block in kept) else []


def _no_gates(like: Record | None) -> Block:
    text = "Transfer, complexity and classifier sensitivity need runs of study=adaptive with pipeline=gated."
    return lacking(text, like, dataset=("nq", "squad"), ue=CHEAP_METHODS, classifier=PAPER_CLASSIFIERS)


def _left_out(kind: str, settings: Sequence[Setting], largest: Setting) -> Note:
    runs = sum(len(setting.datasets) for setting in settings)
    differences = some(list(dict.fromkeys(key for each in settings for key in each.differences(largest))), 6)
    return Note(
        f"An analysis takes runs of one setting, which leaves out {runs} of the {kind}s' runs: they differ in "
        f"{differences}. To analyse another setting, sweep it into an output_dir of its own, with the same cache_dir."
    )
