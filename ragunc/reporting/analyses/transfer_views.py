"""Tables and heat maps of transfers, be they of gates or of pipelines."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ragunc.reporting.analyses.cells import count, defined, mean_of_defined, number, percent
from ragunc.reporting.analyses.figures import Map
from ragunc.reporting.analyses.grid import in_order
from ragunc.reporting.analyses.settings import Setting
from ragunc.reporting.analyses.transfer import MEASURES, Transfer
from ragunc.reporting.blocks import Number, Table
from ragunc.reporting.wording import grouped

CHANGE = "A change is 100 \N{MULTIPLICATION SIGN} (transferred \N{MINUS SIGN} in-domain) / in-domain"
READING_MAPS = (
    "Changes in percent. Orange is worse or dearer, blue better or cheaper; grey has no transfer or is undefined."
)
ByMethod = Mapping[str, Sequence[Transfer]]
"""By the name that the page gives each method."""


def titles(setting: Setting) -> dict[str, str]:
    return dict(zip(MEASURES, (setting.accuracy, "Self-knowledge accuracy", "Retriever calls"), strict=True))


def changes(transfers: Sequence[Transfer], measure: str) -> list[float]:
    return [each.change(measure) for each in transfers]


def summary_table(name: str, title: str, setting: Setting, by_method: ByMethod, note: str) -> Table:
    """Table 10 of the paper, and the means behind its Figure 4."""
    targets = in_order(each.target for transfers in by_method.values() for each in transfers)
    rows, undefined = [], 0
    for method, transfers in by_method.items():
        by_target = grouped(transfers, lambda each: each.target)
        row: list[str | Number | None] = [method, count(len(transfers))]
        row += [_mean(by_target[target], "accuracy") if target in by_target else None for target in targets]
        row += [_mean(transfers, "accuracy"), percent(min(defined(changes(transfers, "accuracy")), default=math.nan))]
        rows.append([*row, _mean(transfers, "sk_accuracy"), _mean(transfers, "rc")])
        undefined += sum(math.isnan(change) for measure in MEASURES for change in changes(transfers, measure))
    header = ["Method", "Pairs", *(f"To {target}" for target in targets), "All pairs", "Worst pair"]
    note = (
        f"{CHANGE}, on the target's test questions. The last two columns are mean changes in their own measures; the "
        f"others are of {setting.accuracy}, averaged over the sources. {note}"
    )
    if len({frozenset((each.source, each.target) for each in own) for own in by_method.values()}) > 1:
        note += " The rows are not all over the same pairs, so compare them pair by pair."
    if undefined:
        note += f" Changes from an in-domain value of 0 are undefined, and in no mean: there are {undefined}."
    return Table(name, title, [*header, *list(titles(setting).values())[1:]], rows, note)


def pairs_table(name: str, title: str, setting: Setting, by_method: ByMethod) -> Table:
    header = ["Method", "Fitted on", "Tested on"]
    header += [
        f"{each}, {part}" for each in titles(setting).values() for part in ("in-domain", "transferred", "% change")
    ]
    rows: list[list[str | Number]] = [
        [method, each.source, each.target, *(cell for measure in MEASURES for cell in _cells(each, measure))]
        for method, transfers in by_method.items()
        for each in transfers
    ]
    return Table(name, title, header, rows, folded=True)


def heat_map(title: str, transfers: Sequence[Transfer], measure: str, alike: Sequence[Transfer]) -> Map:
    """Its colours are those of any other map with the same `alike`."""
    sources, targets = in_order(each.source for each in transfers), in_order(each.target for each in transfers)
    table = np.full((len(sources), len(targets)), np.nan)
    for each in transfers:
        table[sources.index(each.source), targets.index(each.target)] = each.change(measure)
    # A tiny in-domain value can give a change of thousands of percent, which would bleach all the others.
    limit = min(max(map(abs, defined(changes(alike, measure))), default=0.0), 100.0)
    return Map(title, sources, targets, table, limit, higher_is_better=measure != "rc")


def _mean(transfers: Sequence[Transfer], measure: str) -> Number:
    return percent(mean_of_defined(changes(transfers, measure)))


def _cells(each: Transfer, measure: str) -> list[Number]:
    return [number(each.in_domain[measure]), number(each.transferred[measure]), percent(each.change(measure))]
