"""Fits a gate on training questions alone. Degenerate input gives a stated rule and a warning, never an error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ragunc.errors import UserError
from ragunc.gates import classifiers, folds
from ragunc.gates.config import ClassifierConfig, ClassifierName
from ragunc.gates.gate import FittedGate, non_finite_warnings
from ragunc.gates.outcomes import Outcomes
from ragunc.gates.predictors import Constant
from ragunc.gates.scaling import Scale, fit_scale, standardised, unscored
from ragunc.metrics import inputs
from ragunc.metrics.self_knowledge import auc

# Simplest first, since the first of equals is chosen.
_CLASSIFIERS: tuple[ClassifierName, ...] = ("threshold", "logreg", "tree", "knn", "mlp")


def candidates(feature_count: int) -> tuple[ClassifierName, ...]:
    return tuple(name for name in _CLASSIFIERS if name != "threshold" or feature_count == 1)


def check_classifier(config: ClassifierConfig, feature_count: int) -> None:
    if config.name != "best" and config.name not in candidates(feature_count):
        raise UserError(
            f"classifier={config.name} needs a single score, but there are {feature_count}: "
            "choose one score, or use classifier=logreg."
        )


def fit_gate(
    train: Outcomes, config: ClassifierConfig, seed: int, *, orient: bool = False, groups: Sequence[str] | None = None
) -> FittedGate:
    """`orient` negates a single score if, on these questions, it is higher for right answers than for wrong ones.

    Questions with equal `groups` (by default, equal ids) stay in one fold when `best` cross-validates.
    """
    gate = choose_and_fit(train, config, seed, orient, train.ids if groups is None else groups)
    if not len(train):
        return gate
    names = tuple(gate.scales) or gate.names
    counts = non_finite_warnings(train.features, names, "training questions", "they are left out of the fit")
    return replace(gate, warnings=counts + gate.warnings)


def choose_and_fit(
    train: Outcomes, config: ClassifierConfig, seed: int, orient: bool, groups: Sequence[str]
) -> FittedGate:
    """`fit_gate` without the counts of NaN and infinite scores, for a caller that counts them once for many fits."""
    check_classifier(config, len(train.features))
    inputs.same_length(questions=train, groups=groups)
    if config.name != "best":
        return _fit(config.name, train, config, seed, orient)
    splits = folds.split(groups, config.folds, seed)

    def held_out_merit(name: ClassifierName) -> tuple[float, int]:
        retrieved = np.zeros(len(train), dtype=bool)
        for rest, held in splits:
            retrieved[held] = _fit(name, train.take(rest), config, seed, orient).retrieve(train.take(held).features)
        return train.merit(retrieved)

    gate = _fit(max(candidates(len(train.features)), key=held_out_merit), train, config, seed, orient)
    return replace(gate, warnings=gate.warnings + folds.few_folds_warnings(len(splits), config.folds))


def _fit(name: ClassifierName, train: Outcomes, config: ClassifierConfig, seed: int, orient: bool) -> FittedGate:
    # Sorted, so that neither the order of the scores nor that of the questions changes a fit.
    names = tuple(sorted(train.features))
    if not len(train):
        note = "There is no training question: the gate always retrieves."
        return FittedGate(name, names, {}, 1, Constant(True), {}, (note,))
    train = train.take(np.argsort(np.array(train.ids), kind="stable"))
    scales = {feature: scale for feature in names if (scale := fit_scale(train.features[feature]))}
    train = train.take(np.flatnonzero(~unscored(train.features, tuple(scales) or names)))
    notes = []
    if unused := [feature for feature in names if feature not in scales]:
        notes.append(
            f"{len(unused)} of {len(names)} scores never vary in training, so are unused: {', '.join(unused)}."
        )
    if fallback := _fallback(train, scales):
        constant, reason = fallback
        notes.append(f"{reason}: the gate {'always' if constant.retrieve else 'never'} retrieves.")
        return FittedGate(name, names, scales, 1, constant, {}, tuple(notes))

    sign = -1 if orient and len(names) == 1 and auc(train.features[names[0]], ~train.never_wrong) < 0.5 else 1
    if sign < 0:
        notes.append(f"In training, {names[0]} is higher for right answers than for wrong ones: it is negated.")
    table = sign * standardised(train.features, scales)
    predictor, training_notes = classifiers.train(name, table, train, config, seed)
    importances = {}
    if len(names) > 1:
        sizes = np.abs(classifiers.logistic_regression(table, train.never_wrong).weights[0][:, 0])
        importances = dict.fromkeys(names, 0.0) | dict(zip(scales, sizes.tolist(), strict=True))
    return FittedGate(name, names, scales, sign, predictor, importances, (*notes, *training_notes))


def _fallback(train: Outcomes, scales: dict[str, Scale]) -> tuple[Constant, str] | None:
    """The decision for every question, and the reason, when no classifier can be trained."""
    wrong = train.never_wrong
    if not len(train):
        return Constant(True), "No training question has a score"
    if wrong.all() or not wrong.any():
        verdict = "wrong" if wrong[0] else "right"
        return Constant(bool(wrong[0])), f"All {len(train)} closed-book training answers are {verdict}"
    if not scales:
        helps = train.merit(np.ones_like(wrong)) > train.merit(np.zeros_like(wrong))
        return Constant(helps), f"No score is usable, and retrieval {'helps' if helps else 'does not help'} in training"
    return None
