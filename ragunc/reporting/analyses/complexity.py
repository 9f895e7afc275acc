"""What the page shows of Rademacher complexity and sharpness (Figures 5 and 6 of Moskvoretskii et al.)."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ragunc.reporting.analyses.cells import count, defined, descending, mean_of_defined, number
from ragunc.reporting.analyses.commands import CHEAP_METHODS, at_least, dataset_keys, lacking
from ragunc.reporting.analyses.figures import FEWEST_ROWS, dot_rows
from ragunc.reporting.analyses.grid import Cell, Grid
from ragunc.reporting.analyses.rademacher import DRAWS, rademacher, random_signs
from ragunc.reporting.analyses.settings import Setting
from ragunc.reporting.analyses.sharpness import sharpness
from ragunc.reporting.blocks import Block, Figure, Number, Table

_RADEMACHER = (
    f"Rademacher complexity is how well a logistic regression on the score fits {DRAWS} sets of random training "
    "labels, where the best constant gets 1. On one score it can only place a cut, so methods differ just in their "
    "ties and tails."
)
_NOISE = "Much of this order can be noise: see the table's intervals."
_SHARPNESS = (
    "Sharpness is the largest eigenvalue of the Hessian of the mean log loss, at a logistic regression's fit. The raw "
    "one grows with the square of the score's size, so it mostly reflects units. The standardised one is free of them, "
    "and is at most 0.25 (\N{MINUS SIGN}0.60 as a logarithm)."
)
_COLUMNS = ("Rademacher complexity", "Sharpness, raw (log10)", "Sharpness, standardised (log10)")


@dataclass(frozen=True)
class Measured:
    """One score on one data set's training questions. NaN is undefined."""

    dataset: str
    questions: int
    rademacher: float = math.nan
    error: float = math.nan
    log_raw: float = math.nan
    log_standardised: float = math.nan


def complexity_blocks(setting: Setting, grid: Grid) -> Iterator[Block]:
    single = {method: row for method, row in grid.items() if all(cell.is_single for cell in row.values())}
    if len(single) < 2:
        text = "Rademacher complexity and sharpness compare single scores, so they need two of them."
        more = at_least(2, list(single), CHEAP_METHODS)
        yield lacking(text, setting.first, **dataset_keys(list(setting.datasets)), ue=more)
        return
    seed = setting.first.config["seed"]
    found = {method: [_measure(name, cell, seed) for name, cell in row.items()] for method, row in single.items()}
    note = f"Means over data sets. {_RADEMACHER} Its 95% interval covers only the drawing of labels. {_SHARPNESS}"
    covered = {frozenset(m.dataset for m in each if not math.isnan(m.log_standardised)) for each in found.values()}
    if len(covered) > 1:
        note += " These means are not all over the same data sets, so compare the methods on each data set."
    if left_out := sorted(set(grid) - set(single)):
        note += f" As in the paper, a method of several scores is left out: {', '.join(left_out)}."
    rows: list[list[str | Number]] = [[method, count(len(each)), *_cells(each)] for method, each in found.items()]
    yield Table("complexity", "Complexity of each score", ["Method", "Data sets", *_COLUMNS], rows, note)
    if len(found) >= FEWEST_ROWS:
        draw = partial(dot_rows, *_panels(found, {"rademacher": _COLUMNS[0]}), "A data set", reference=1)
        yield Figure("complexity_rademacher", "Rademacher complexity", draw, f"{_RADEMACHER} {_NOISE}")
        titles = {"log_raw": _COLUMNS[1], "log_standardised": _COLUMNS[2]}
        draw = partial(dot_rows, *_panels(found, titles), "A data set")
        yield Figure("complexity_sharpness", "Sharpness of the loss", draw, _SHARPNESS)
    if any(len(each) > 1 for each in found.values()):
        header = ["Method", "Data set", "Training questions", *_COLUMNS]
        rows = [[name, m.dataset, count(m.questions), *_cells([m])] for name, each in found.items() for m in each]
        yield Table("complexity_by_dataset", "Complexity on each data set", header, rows, folded=True)


def _measure(dataset: str, cell: Cell, seed: int) -> Measured:
    (score,) = cell.train.features.values()
    scored = ~np.isnan(score)
    if scored.sum() < 2:
        return Measured(dataset, int(scored.sum()))
    score, wrong = score[scored], cell.train.never_wrong[scored]
    # Methods share a data set's labels, which steadies their differences; data sets don't, so their errors average out.
    complexity = rademacher(score, random_signs(len(score), seed << 32 | zlib.crc32(dataset.encode())))
    raw, standardised = (_logarithm(sharpness(score, wrong, standardise=each)) for each in (False, True))
    return Measured(dataset, len(score), complexity.value, complexity.error, raw, standardised)


def _logarithm(value: float) -> float:
    return math.log10(value) if value > 0 else math.nan


def _cells(found: Sequence[Measured]) -> list[Number]:
    mean, errors = mean_of_defined(each.rademacher for each in found), defined(each.error for each in found)
    half = 1.96 * math.hypot(*errors) / max(len(errors), 1)
    return [
        number(mean, 2, low=mean - half, high=mean + half) if errors else Number(None),
        number(mean_of_defined(each.log_raw for each in found), 2),
        number(mean_of_defined(each.log_standardised for each in found), 2),
    ]


def _panels(found: dict[str, list[Measured]], titles: dict[str, str]) -> tuple[list[str], dict[str, list[list[float]]]]:
    """The methods in the order of the first field, and each field's values under its title."""
    values = {field: {name: [getattr(m, field) for m in each] for name, each in found.items()} for field in titles}
    order = descending(next(iter(values.values())))
    return order, {title: [values[field][name] for name in order] for field, title in titles.items()}
