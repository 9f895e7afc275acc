"""Whether some methods transfer better than others (Tables 12 and 13 of Moskvoretskii et al.)."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from ragunc.metrics.inputs import Floats
from ragunc.reporting.analyses.cells import count, number
from ragunc.reporting.analyses.commands import CHEAP_METHODS, at_least, dataset_keys, lacking
from ragunc.reporting.analyses.grid import largest_complete
from ragunc.reporting.analyses.rank_tests import FEWEST_BLOCKS, FEWEST_METHODS, friedman, nemenyi, ranks
from ragunc.reporting.analyses.settings import Setting
from ragunc.reporting.analyses.transfer_views import ByMethod, titles
from ragunc.reporting.blocks import Block, Number, Table
from ragunc.reporting.paper import PAPER_METHODS

LEVEL = 0.05
_FRIEDMAN = (
    "The blocks are the ordered pairs of data sets in which every method's change is defined. Pairs share their data "
    "sets, so they are not independent as the tests assume, and small p-values overstate the evidence. With few pairs, "
    "the chi-square approximation is rough too."
)
_NEMENYI = (
    "The p-value of each two methods, allowing for all comparisons in this table. Rank 1 is the highest change. It "
    "counts only where Friedman's test finds a difference."
)


def rank_test_blocks(setting: Setting, by_method: ByMethod) -> Iterator[Block]:
    present = {method: {each.target for each in transfers} for method, transfers in by_method.items()}
    methods, datasets = largest_complete(present, FEWEST_METHODS, 2)
    if not methods:
        text = "Friedman's and Nemenyi's tests need three methods, densities apart, on the same data sets."
        more = at_least(FEWEST_METHODS, list(by_method), CHEAP_METHODS)
        yield lacking(text, setting.first, **dataset_keys(list(setting.datasets)), ue=more)
        return
    families = {"all": ("All" if len(methods) == len(by_method) else "Those with the same data sets", methods)}
    if set(PAPER_METHODS) < set(methods):
        families = {"five": ("The paper's five", list(PAPER_METHODS)), **families}
    rows, tables = [], []
    for key, (family, members) in families.items():
        for measure, title in titles(setting).items():
            blocks = _blocks(by_method, members, datasets, measure)
            row: list[str | Number | None] = [family, title, count(len(members)), count(len(blocks))]
            if len(blocks) < FEWEST_BLOCKS:
                rows.append([*row, Number(None), Number(None), Number(None)])
                continue
            test, p = friedman(blocks), nemenyi(blocks)
            rows.append(
                [*row, number(test.statistic), number(test.p, 5, p_value=True), count(int((p < LEVEL).sum()) // 2)]
            )
            name, heading = f"transfer_nemenyi_{key}_{measure}", f"Nemenyi's test of {len(members)} methods: {title}"
            tables.append(_nemenyi_table(name, heading, members, blocks, p))
    header = ["Methods", "Change in", "Count", "Blocks", "Statistic", "p", f"Nemenyi p-values below {LEVEL}"]
    yield Table("transfer_friedman", "Friedman's test: do the methods transfer alike?", header, rows, _FRIEDMAN)
    yield from tables


def _blocks(by_method: ByMethod, methods: Sequence[str], datasets: Sequence[str], measure: str) -> Floats:
    columns = [{(each.source, each.target): each.change(measure) for each in by_method[method]} for method in methods]
    table = np.array([[column[pair] for column in columns] for pair in permutations(datasets, 2)])
    return table[~np.isnan(table).any(axis=1)]


def _nemenyi_table(name: str, title: str, methods: Sequence[str], blocks: Floats, p: Floats) -> Table:
    rows: list[list[str | Number]] = [
        [method, number(rank, 2), *(number(each, p_value=True) for each in row)]
        for method, rank, row in zip(methods, ranks(blocks).mean(axis=0), p, strict=True)
    ]
    return Table(name, title, ["Method", "Mean rank", *methods], rows, _NEMENYI, folded=True)
