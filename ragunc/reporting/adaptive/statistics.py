"""Curves, ranks and correlations, on plain arrays and tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ragunc.metrics.inputs import Floats


def retrieval_curve(uncertainty: Floats, never: Floats, always: Floats) -> tuple[Floats, Floats]:
    """The retrieval rate and the accuracy at every threshold. Unscored questions retrieve first, as in a gate."""
    # No threshold can part equal scores, so they make one step.
    steps = np.unique(-uncertainty, return_inverse=True)[1] + 1
    steps = np.unique(np.where(np.isnan(uncertainty), 0, steps), return_inverse=True)[1]
    counts, gains = (np.append(0, np.bincount(steps, weights).cumsum()) for weights in (None, always - never))
    return counts / len(never), (never.sum() + gains) / len(never)


def complete_block(table: pd.DataFrame) -> pd.DataFrame:
    """The most cells without a gap, in two rows or more, among the sets of columns that some row or all rows have.

    A mean rank over the data sets that a method happened to run on would favour one that met fewer rivals.
    """
    held = table.notna()
    choices = dict.fromkeys([*map(tuple, held.to_numpy()), tuple(held.all())])
    blocks = [table.loc[:, list(columns)].dropna() for columns in choices]
    return max(
        (block for block in blocks if len(block) > 1 and block.size),
        key=lambda block: block.size,
        default=table.iloc[:0, :0],
    )


def mean_ranks(table: pd.DataFrame, *, higher_is_better: bool) -> pd.Series:
    """Rows are ranked in each column, best first, and equals share the mean of their ranks."""
    # Rounded, so that equal shares which were summed in different orders tie.
    return table.dropna().round(9).rank(ascending=not higher_is_better).mean(axis=1)


def correlations(table: pd.DataFrame, groups: Sequence[str]) -> pd.DataFrame:
    """Spearman's, after standardising each column within each group, over the rows that have both values."""
    rounded = table.round(9)
    within = rounded.groupby(list(groups))
    varies = within.transform("nunique") > 1
    standardised = (rounded - within.transform("mean")) / within.transform("std", ddof=0).where(varies)
    return standardised.round(9).corr(method="spearman", min_periods=3)
