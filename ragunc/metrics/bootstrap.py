"""95% intervals from a Bayesian bootstrap, which reweights the questions instead of redrawing them.

A plain bootstrap claims certainty about whatever the sample lacks: 50 right answers out of 50 give [1, 1]. So each end
of an interval also weighs one unseen question with the worst outcome for that end (Gaffke's bound). For a share, that
is the Clopper-Pearson interval.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ragunc.metrics.inputs import Flags, Floats

ROUNDS = 1000
TAIL = 0.025
MAX_WEIGHTS_IN_MEMORY = 5_000_000

Summary = dict[str, float | None]
Bounds = tuple[float, float]
SHARE: Bounds = (0.0, 1.0)
DIFFERENCE: Bounds = (-1.0, 1.0)


class Estimate(NamedTuple):
    """NaN where undefined."""

    value: float
    lo: float
    hi: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def estimate(value: float, low_draws: Floats, high_draws: Floats, bounds: Bounds) -> Estimate:
    """The lower tail of `low_draws` and the upper tail of `high_draws`, within `bounds` and around `value`."""
    lo, hi = np.clip([np.quantile(low_draws, TAIL), np.quantile(high_draws, 1 - TAIL)], *bounds)
    return Estimate(value, min(lo, value), max(hi, value))


def flatten(estimates: Mapping[str, Estimate], prefix: str = "") -> Summary:
    return {
        f"{prefix}{name}{suffix}": float(number) if np.isfinite(number) else None
        for name, numbers in estimates.items()
        for suffix, number in zip(("", "_lo", "_hi"), numbers, strict=True)
    }


class Bootstrap:
    """Every statistic drawn from one instance sees the same weights, so draws can be paired."""

    def __init__(self, n: int, seed: int) -> None:
        self._n, self._seed = n, seed
        self._kept = list(self._blocks()) if n * ROUNDS <= MAX_WEIGHTS_IN_MEMORY else None
        self._total = self.draws(lambda weights: weights.sum(axis=1))
        self._unseen = np.random.default_rng([seed, 1]).standard_exponential(ROUNDS)
        self.unseen_share = self._unseen / (self._unseen + self._total)

    def draws(self, statistic: Callable[[Floats], Floats]) -> Floats:
        """`statistic` takes positive weights, a row per round and a column per question, and gives a row per round."""
        return np.concatenate([statistic(block) for block in self._kept or self._blocks()])

    def mean_draws(self, table: Floats) -> Floats:
        """The mean of each column, a row per round."""
        return self.draws(lambda weights: weights @ table) / self._total[:, None]

    def mean(self, values: Floats | Flags, bounds: Bounds = SHARE) -> Estimate:
        """The mean of the values that are not NaN. `bounds` are the least and the most that one question can score."""
        known = ~np.isnan(values)
        if not known.any() or np.isinf(values).any():
            return UNDEFINED
        table = np.column_stack([np.where(known, values, 0.0), known])
        total, weight = self.draws(lambda weights: weights @ table).T
        low, high = ((total + self._unseen * bound) / (weight + self._unseen) for bound in bounds)
        return estimate(float(values[known].mean()), low, high, bounds)

    def around(self, value: float, draws: Floats, bounds: Bounds, questions: int) -> Estimate:
        """For a statistic that is not a mean: the unseen question pulls on it as on a mean over `questions`."""
        pull = self._unseen / (self._unseen + questions)
        low, high = (draws + pull * (bound - draws) for bound in bounds)
        return estimate(value, low, high, bounds)

    def _blocks(self) -> Iterator[Floats]:
        generator = np.random.default_rng([self._seed, 0])
        height = max(MAX_WEIGHTS_IN_MEMORY // self._n, 1)
        for start in range(0, ROUNDS, height):
            yield generator.standard_exponential((min(height, ROUNDS - start), self._n))
