"""What the page shows of classifier sensitivity (Table 4 and Figure 7 of Moskvoretskii et al.). Nothing is refitted."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ragunc.errors import some
from ragunc.reporting.analyses.cells import number
from ragunc.reporting.analyses.commands import dataset_keys, lacking
from ragunc.reporting.analyses.figures import FEWEST_ROWS, dot_rows
from ragunc.reporting.analyses.grid import Cell, Grid, largest_complete
from ragunc.reporting.analyses.sensitivity import Sensitivity, sensitivity
from ragunc.reporting.analyses.settings import Setting
from ragunc.reporting.blocks import Block, Figure, Note, Number, Table
from ragunc.reporting.paper import PAPER_CLASSIFIERS

_ORACLE = "The best classifier is chosen on the test set, so even noise alone gives a drop."


def sensitivity_blocks(setting: Setting, grid: Grid) -> Iterator[Block]:
    cells = {(method, name): cell for method, row in grid.items() for name, cell in row.items()}
    ran = {key: set(cell.runs) & set(PAPER_CLASSIFIERS) for key, cell in cells.items()}
    # A method of several scores can't have a threshold, so that is never missing for it.
    excused = {key: held | {"threshold"} if not cells[key].is_single else held for key, held in ran.items()}
    complete, chosen = largest_complete({key: excused[key] for key in cells if len(ran[key]) > 1}, 1, 2)
    complete = [key for key in complete if len(ran[key] & set(chosen)) > 1]
    classifiers = [name for name in PAPER_CLASSIFIERS if any(name in ran[key] & set(chosen) for key in complete)]
    present = {method: [name for name in row if (method, name) in complete] for method, row in grid.items()}
    methods, datasets = largest_complete(present, 1, 1)
    if not methods:
        yield _missing("Classifier sensitivity needs the same gate with two or more classifiers.", setting, grid)
        return
    found = sensitivity(np.array([[_accuracies(grid[m][name], classifiers) for m in methods] for name in datasets]))
    yield _table(setting, found, methods, f"Data sets: {', '.join(datasets)}. Classifiers: {', '.join(classifiers)}.")
    if len(methods) >= FEWEST_ROWS:
        order = np.argsort(-found.drop.mean(axis=0), kind="stable")
        panel = {f"{setting.accuracy}: best classifier \N{MINUS SIGN} their mean": found.drop.T[order].tolist()}
        draw = partial(dot_rows, [methods[row] for row in order], panel, "A data set", reference=0)
        yield Figure("sensitivity_drop", "Drop from the best classifier to the mean", draw, _ORACLE)
    if left_out := [f"{method} on {name}" for method, name in cells if method not in methods or name not in datasets]:
        text = f"Ranks need the same runs of every method, so classifier sensitivity leaves out {some(left_out, 3)}."
        yield _missing(text, setting, grid)


def _accuracies(cell: Cell, classifiers: list[str]) -> list[float]:
    return [cell.runs[name].metrics["accuracy"] if name in cell.runs else np.nan for name in classifiers]


def _table(setting: Setting, found: Sensitivity, methods: list[str], inputs: str) -> Table:
    columns = {
        "Rank by mean": (found.rank_by_mean, 2),
        "Rank by best": (found.rank_by_best, 2),
        "Difference": (found.rank_by_best - found.rank_by_mean, 2),
        "Mean": (found.mean, 3),
        "Best": (found.best, 3),
        "Drop": (found.drop, 3),
    }
    rows: list[list[str | Number]] = [[method] for method in methods]
    for title, (values, digits) in columns.items():
        for row, value in zip(rows, values.mean(axis=0), strict=True):
            row.append(number(value, digits, signed=title == "Difference"))
    order = np.argsort(columns["Difference"][0].mean(axis=0), kind="stable")
    note = (
        f"On each data set, methods are ranked by their mean and by their best {setting.accuracy} over classifiers, "
        "with ties sharing the lowest rank. Every column is then averaged over data sets. A negative difference means "
        f"that a method gains places from a well-chosen classifier. {_ORACLE} {inputs}"
    )
    return Table("sensitivity", "Sensitivity to the classifier", ["Method", *columns], [rows[i] for i in order], note)


def _missing(text: str, setting: Setting, grid: Grid) -> Note:
    datasets = dataset_keys(list(setting.datasets))
    return lacking(text, setting.first, **datasets, ue=list(grid), classifier=PAPER_CLASSIFIERS)
