"""Pipelines whose threshold or router was fitted on another data set. These are read from runs, not refitted."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from ragunc.errors import some
from ragunc.reporting.analyses import transfer_views as views
from ragunc.reporting.analyses.commands import dataset_keys, lacking
from ragunc.reporting.analyses.figures import heat_maps
from ragunc.reporting.analyses.grid import in_order
from ragunc.reporting.analyses.settings import Setting
from ragunc.reporting.analyses.transfer import MEASURES, Transfer
from ragunc.reporting.blocks import Block, Figure
from ragunc.reporting.records import Record
from ragunc.reporting.wording import grouped

FEWEST_PAIRS_DRAWN = 4


def pipeline_transfer_blocks(setting: Setting) -> Iterator[Block]:
    own = {(run.labels["pipeline"], name): run for run, name in setting.datasets.items() if _is_in_domain(run)}
    transfers, unmatched = [], []
    for run, target in setting.datasets.items():
        if _is_in_domain(run):
            continue
        if reference := own.get((name := run.labels["pipeline"], target)):
            transfers.append(Transfer(name, run.labels["fit_on"], target, _measures(reference), _measures(run)))
        else:
            unmatched.append(run)
    if transfers:
        yield from _views(setting, transfers)
    elif not unmatched:
        yield no_pipeline_transfer(setting.first, sorted({name for name, _ in own}))
    if unmatched:
        cases = sorted({f"{run.labels['pipeline']} on {setting.datasets[run]}" for run in unmatched})
        yield lacking(
            f"The transfer of {some(cases, 3)} needs a run fitted on that data set itself to be compared with.",
            setting.first,
            **dataset_keys(unmatched),
            pipeline=sorted({run.labels["pipeline"] for run in unmatched}),
            pipeline__fit_on=["self"],
        )


def no_pipeline_transfer(like: Record | None, pipelines: Sequence[str] = ("flare",)) -> Block:
    text = "Transfer of pipelines needs runs fitted on another data set, and on the tested one."
    return lacking(text, like, dataset=("nq", "squad"), pipeline=pipelines, pipeline__fit_on=("nq", "squad"))


def _views(setting: Setting, transfers: list[Transfer]) -> Iterator[Block]:
    names = in_order(name for each in transfers for name in (each.source, each.target))
    transfers.sort(key=lambda each: (each.method, names.index(each.source), names.index(each.target)))
    by_method = grouped(transfers, lambda each: each.method)
    how = f"In-domain is the same pipeline fitted on the target's training questions. Setting: {setting.description}."
    title = "Transfer of pipelines between data sets, in percent"
    yield views.summary_table("transfer_pipelines", title, setting, by_method, how)
    if len(transfers) >= FEWEST_PAIRS_DRAWN:
        maps = [views.heat_map(name, each, "accuracy", transfers) for name, each in by_method.items()]
        draw = partial(heat_maps, maps, math.ceil(math.sqrt(len(maps))))
        yield Figure("transfer_map_pipelines", f"Transfer of pipelines: {setting.accuracy}", draw, views.READING_MAPS)
    yield views.pairs_table("transfer_pipelines_pairs", "Transfer of pipelines, pair by pair", setting, by_method)


def _is_in_domain(run: Record) -> bool:
    return run.labels["fit_on"] == run.labels["dataset"]


def _measures(run: Record) -> dict[str, float]:
    return {name: math.nan if run.metrics.get(name) is None else run.metrics[name] for name in MEASURES}
