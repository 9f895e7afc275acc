"""scikit-learn's default logistic regression on one score, for many sets of labels at once."""

import numpy as np

from ragunc.metrics.inputs import Flags, Floats

STEPS = 50
TOLERANCE = 1e-7


def fit_logits(score: Floats, labels: Flags, penalty: float = 1.0) -> Floats:
    """The fitted logit of each question, for each row of `labels`, by Newton's method.

    `score` is standardised. The loss is the summed log loss plus `penalty` times half the slope's square.
    """
    design = np.column_stack([score, np.ones_like(score)])
    products = (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
    ridge = np.diag([penalty, 0.0])
    # Keeps a step finite where all labels agree, and so the curvature vanishes. It doesn't move the optimum.
    damping = 1e-9 * np.eye(2)
    targets, weights = labels @ design, np.zeros((len(labels), 2))
    for _ in range(STEPS):
        p = probability(weights @ design.T)
        gradient = p @ design - targets + weights @ ridge
        if np.abs(gradient).max() < TOLERANCE * len(score):
            break
        hessian = ((p * (1 - p)) @ products).reshape(-1, 2, 2) + ridge + damping
        weights -= np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
    return weights @ design.T


def probability(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(logits, -700)))
