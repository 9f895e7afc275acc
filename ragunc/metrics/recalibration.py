"""Repairing option probabilities: a temperature, and an offset for each letter, fitted by maximum likelihood.

Tables have a row per question, and `offered` marks the cells that are real options.
"""

from typing import NamedTuple

import numpy as np

from ragunc.metrics.inputs import Flags, Floats, Indices

# Scaling can't lift a probability of exactly 0, and one such right option would make every fit equally bad.
LOWEST_LOGPROB = -100.0
# A model that is worse than chance is flattened, never turned round: a temperature must keep the answer.
HIGHEST_TEMPERATURE = 1000.0
NEWTON_STEPS = 100


class Recalibration(NamedTuple):
    temperature: float
    offsets: Floats
    """Added to each letter's log-probability, after dividing by the temperature."""

    def apply(self, logprobs: Floats, offered: Flags) -> Floats:
        return _normalised(np.maximum(logprobs, LOWEST_LOGPROB) / self.temperature + self.offsets, offered)


def fit_recalibration(logprobs: Floats, offered: Flags, labels: Indices, *, letters: bool) -> Recalibration:
    """A standard normal prior on each number, centred on changing nothing, keeps a fit on a few questions finite."""
    table, width = np.maximum(logprobs, LOWEST_LOGPROB), offered.shape[1]
    unchanged = np.append(1.0, np.zeros(width))
    free = np.append(True, np.full(width, letters))
    weights = _minimise(table, offered, labels, unchanged, free)
    if weights[0] < 1 / HIGHEST_TEMPERATURE:
        unchanged[0], free[0] = 1 / HIGHEST_TEMPERATURE, False
        weights = _minimise(table, offered, labels, unchanged, free)
    return Recalibration(float(1 / weights[0]), weights[1:])


def _minimise(table: Floats, offered: Flags, labels: Indices, centre: Floats, free: Flags) -> Floats:
    """Newton's method on the inverse temperature and the offsets. Importing SciPy's would slow a cached run."""
    truth = labels[:, None] == np.arange(table.shape[1])

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        logprobs = _normalised(table * weights[0] + weights[1:], offered)
        return float(((weights - centre) ** 2).sum() / 2 - logprobs[truth].sum()), np.exp(logprobs)

    weights = centre
    loss, probs = evaluate(weights)
    for _ in range(NEWTON_STEPS):
        spread = table - (probs * table).sum(axis=1, keepdims=True)
        gradient = np.append(-spread[truth].sum(), (probs - truth).sum(axis=0)) + weights - centre
        hessian = np.eye(len(weights))
        hessian[0, 0] += (probs * spread**2).sum()
        hessian[0, 1:] = hessian[1:, 0] = (probs * spread).sum(axis=0)
        hessian[1:, 1:] += np.diag(probs.sum(axis=0)) - probs.T @ probs
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if gradient @ step < 1e-12 * (1 + loss):
            break
        while (trial := evaluate(weights - step))[0] > loss:
            step /= 2
        weights, (loss, probs) = weights - step, trial
    return weights


def _normalised(logits: Floats, offered: Flags) -> Floats:
    logits = np.where(offered, logits, -np.inf)
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
