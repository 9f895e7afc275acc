"""How well a logistic regression on one score fits random labels."""

from dataclasses import dataclass

import numpy as np

from ragunc.gates.scaling import fit_scale
from ragunc.metrics.inputs import Floats
from ragunc.reporting.analyses.logistic import fit_logits

DRAWS = 100


@dataclass(frozen=True)
class Complexity:
    value: float
    error: float
    """The standard error that comes of drawing only so many labels."""


def random_signs(questions: int, seed: int, draws: int = DRAWS) -> Floats:
    return np.random.default_rng(seed).choice([-1.0, 1.0], (draws, questions))


def rademacher(score: Floats, signs: Floats) -> Complexity:
    """The mean agreement of the fits with their rows of `signs`, over that of the best constant. `score` has no NaN."""
    constant = np.abs(signs.mean(axis=1))
    if (scale := fit_scale(score)) is None:
        return Complexity(1.0, 0.0)
    fitted = np.where(fit_logits(scale.apply(score), signs > 0) > 0, signs, -signs).mean(axis=1)
    ratio = fitted.mean() / constant.mean()
    # The delta method for a ratio of means.
    error = (fitted - ratio * constant).std(ddof=1) / np.sqrt(len(signs)) / constant.mean()
    return Complexity(float(ratio), float(error))
