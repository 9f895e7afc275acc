"""The steepest curvature of a logistic regression's mean log loss at its fit."""

import math

import numpy as np

from ragunc.gates.scaling import fit_scale
from ragunc.metrics.inputs import Flags, Floats
from ragunc.reporting.analyses.logistic import fit_logits, probability

# Beyond these sizes, the square of a raw score or of its spread is not a float.
SMALLEST, LARGEST = 1e-150, 1e150


def sharpness(score: Floats, wrong: Flags, *, standardise: bool) -> float:
    """The largest eigenvalue of the Hessian, intercept included. NaN if `score`, which has no NaN, allows no fit."""
    scale = fit_scale(score)
    if scale is None or wrong.all() or not wrong.any():
        return math.nan
    standard = scale.apply(score)
    if standardise:
        return _curvature(standard, fit_logits(standard, wrong[None])[0])
    if scale.deviation < SMALLEST or max(-scale.lowest, scale.highest) > LARGEST:
        return math.nan
    # The same fit as on the raw score, where the slope is smaller by the deviation, but well conditioned.
    logits = fit_logits(standard, wrong[None], penalty=scale.deviation**-2)[0]
    return _curvature(np.clip(score, scale.lowest, scale.highest), logits)


def _curvature(score: Floats, logits: Floats) -> float:
    design, p = np.column_stack([score, np.ones_like(score)]), probability(logits)
    return float(np.linalg.eigvalsh(design.T * (p * (1 - p)) @ design / len(score))[-1])
