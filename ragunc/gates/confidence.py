"""The probability that an answer is right: a logistic regression on its signals, kept as plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ragunc.gates import folds
from ragunc.gates.outcomes import Features
from ragunc.gates.scaling import Scale, fit_scale
from ragunc.metrics.inputs import Flags, Floats

FOLDS = 5
# Of the log-odds, shared among the signals, so that 50 of them can't overfit more than 5.
PRIOR_VARIANCE = 4.0


@dataclass(frozen=True)
class Calibrator:
    empty: str
    """The signal that marks an empty answer, which is never right."""
    scales: dict[str, Scale]
    weights: dict[str, float]
    bias: float

    def probability(self, signals: Features) -> Floats:
        # Summed signal by signal, so that a question gets the same bits alone as in a table.
        logit = np.full(len(signals[self.empty]), self.bias)
        for name in sorted(self.weights):
            logit += self.weights[name] * _standardised(signals[name], self.scales[name])
        return np.where(signals[self.empty] == 1, 0.0, np.exp(-np.logaddexp(0, -logit)))


def fit_calibrator(signals: Features, right: Flags, empty: str) -> Calibrator:
    """Half a right and half a wrong answer of average signals join the rest, so no sample can claim certainty."""
    given = signals[empty] != 1
    right = right[given]
    scales = {name: scale for name in sorted(signals) if (scale := fit_scale(signals[name][given]))}
    if not scales or right.all() or not right.any():
        return Calibrator(empty, {}, {}, float(np.log((right.sum() + 0.5) / ((~right).sum() + 0.5))))

    from sklearn.linear_model import LogisticRegression

    table = np.column_stack([_standardised(signals[name][given], scale) for name, scale in scales.items()])
    model = LogisticRegression(C=PRIOR_VARIANCE / len(scales), max_iter=1000).fit(
        np.vstack([table, np.zeros((2, len(scales)))]),
        np.append(right, [True, False]),
        sample_weight=np.append(np.ones(len(right)), [0.5, 0.5]),
    )
    weights = dict(zip(scales, model.coef_[0].tolist(), strict=True))
    return Calibrator(empty, scales, weights, float(model.intercept_[0]))


def cross_fitted(signals: Features, right: Flags, empty: str, groups: Sequence[str], seed: int) -> Floats:
    """Each question's probability, from a fit that saw neither its outcome nor that of any question in its group."""
    confidence = np.zeros(len(right))
    for rest, held in folds.split(groups, FOLDS, seed):
        calibrator = fit_calibrator({name: values[rest] for name, values in signals.items()}, right[rest], empty)
        confidence[held] = calibrator.probability(signals)[held]
    return confidence


def _standardised(values: Floats, scale: Scale) -> Floats:
    """Held to the range that was seen, beyond which a straight line would promise what no data showed."""
    return scale.apply(np.clip(values, scale.lowest, scale.highest))
