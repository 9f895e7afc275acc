"""Friedman's and Nemenyi's tests. Each takes a row per block and a column per method, with no NaN."""

import math
from dataclasses import dataclass

import numpy as np

from ragunc.metrics.inputs import Floats

FEWEST_METHODS = 3
FEWEST_BLOCKS = 2


@dataclass(frozen=True)
class Friedman:
    statistic: float
    p: float


def ranks(values: Floats, ties: str = "average") -> Floats:
    """Along the last axis, with 1 for the highest. Values that differ by rounding alone tie."""
    from scipy.stats import rankdata

    return rankdata(-values.round(9), ties, axis=-1).astype(np.float64)


def friedman(blocks: Floats) -> Friedman:
    """Corrected for ties. NaN if the methods tie in every block."""
    from scipy.stats import friedmanchisquare

    ranked = ranks(blocks)
    if not np.ptp(ranked, axis=1).any():
        return Friedman(math.nan, math.nan)
    result = friedmanchisquare(*ranked.T)
    return Friedman(float(result.statistic), float(result.pvalue))


def nemenyi(blocks: Floats) -> Floats:
    """The p-value of each two methods, which already allows for all such comparisons."""
    from scipy.stats import studentized_range

    count, methods = blocks.shape
    means = ranks(blocks).mean(axis=0)
    gaps = np.abs(means[:, None] - means) / math.sqrt(methods * (methods + 1) / (12 * count))
    # Each p-value is an integral, so equal gaps share one.
    distinct, where = np.unique(gaps.round(12), return_inverse=True)
    return studentized_range.sf(distinct, methods, np.inf)[where].reshape(gaps.shape)
