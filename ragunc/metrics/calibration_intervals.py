"""Intervals for ECE and ACE that allow for their upward bias.

Noise in a bin's gap tends to raise its absolute value, so the estimate overshoots, and a percentile bootstrap adds that
overshoot a second time. The gaps themselves are plain means, whose joint noise the bootstrap gets right. How far that
noise moves the estimate depends on the unknown true gaps, so each end of the interval takes its own worst case:

- Upper end: every true gap is far from zero, where noise is as likely to lower the estimate as to raise it.
- Lower end: every true gap is as near zero as the data allow, where noise inflates the estimate most. The error is also
  never less than the net gap over all bins, which has no bias. The higher of these two bounds is used.
"""

from typing import NamedTuple

import numpy as np

from ragunc.metrics.binning import Bins, calibration_error
from ragunc.metrics.bootstrap import DIFFERENCE, ROUNDS, SHARE, TAIL, Bootstrap, Estimate, estimate
from ragunc.metrics.inputs import Floats

# How many standard errors nearer to zero than measured a true gap is taken to be.
SHRINKAGE = 2.5
# The net gap is a second chance to exclude the truth, so its noise is stretched from a 95% bound to a 99% one.
NET_GAP_CAUTION = 2.576 / 1.960
FLOOR_ROUNDS_AT_ONCE = 100


class _Draws(NamedTuple):
    value: float
    low: Floats
    high: Floats


def error_interval(gaps: Floats, bootstrap: Bootstrap) -> Estimate:
    return estimate(*_draws(gaps, bootstrap), SHARE)


def error_difference(gaps: Floats, baseline_gaps: Floats, bootstrap: Bootstrap) -> Estimate:
    """The two biases need not cancel, so each end pairs one error's worst case with the other's opposite one."""
    new, old = _draws(gaps, bootstrap), _draws(baseline_gaps, bootstrap)
    return estimate(new.value - old.value, new.low - old.high, new.high - old.low, DIFFERENCE)


def error_floor(bins: Bins, confidence: Floats, seed: int) -> float:
    """The error expected of a perfectly calibrated model: one that is right with exactly these probabilities."""
    generator = np.random.default_rng([seed, 2])
    errors = []
    for _ in range(ROUNDS // FLOOR_ROUNDS_AT_ONCE):
        correct = generator.random((FLOOR_ROUNDS_AT_ONCE, len(confidence))) < confidence
        errors.append(np.abs((bins.stated - correct) @ bins.weights).sum(axis=1) / len(confidence))
    return float(np.mean(errors))


def _draws(gaps: Floats, bootstrap: Bootstrap) -> _Draws:
    measured, value = gaps.mean(axis=0), calibration_error(gaps)
    noise = measured - bootstrap.mean_draws(gaps)
    outward = noise * np.copysign(1, measured)
    smallest = np.maximum(np.abs(measured) - SHRINKAGE * noise.std(axis=0), 0)
    by_bin = value - (np.abs(smallest + outward) - smallest).sum(axis=1)
    by_net_gap = (measured.sum() - NET_GAP_CAUTION * noise.sum(axis=1)) * np.copysign(1, measured.sum())
    low = max(by_bin, by_net_gap, key=lambda draws: float(np.quantile(draws, TAIL)))
    return _Draws(value, low - bootstrap.unseen_share, value - outward.sum(axis=1) + bootstrap.unseen_share)
