"""How much a method's accuracy depends on its classifier (Table 4 of Moskvoretskii et al.)."""

from dataclasses import dataclass

import numpy as np

from ragunc.metrics.inputs import Floats
from ragunc.reporting.analyses.rank_tests import ranks


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Each has a row per data set and a column per method."""

    mean: Floats
    best: Floats
    rank_by_mean: Floats
    rank_by_best: Floats

    @property
    def drop(self) -> Floats:
        return self.best - self.mean


def sensitivity(accuracy: Floats) -> Sensitivity:
    """From data sets x methods x classifiers, with NaN where a method can't have a classifier."""
    mean, best = np.nanmean(accuracy, axis=2), np.nanmax(accuracy, axis=2)
    # A mean of equal numbers can exceed them by rounding.
    return Sensitivity(np.minimum(mean, best), best, ranks(mean, "min"), ranks(best, "min"))
