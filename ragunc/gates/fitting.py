"""Fits a gate on training questions alone. Degenerate input gives a stated rule and a warning, never an error."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from ragunc.errors import UserError
from ragunc.gates import folds
from ragunc.gates.certifying import certify
from ragunc.gates.config import ClassifierConfig, ClassifierName, Target
from ragunc.gates.cuts import within_budget
from ragunc.gates.gate import FittedGate, non_finite_warnings
from ragunc.gates.outcomes import Outcomes
from ragunc.gates.training import raw_score_gate, train_gate
from ragunc.metrics import inputs

# Simplest first, since the first of equals is chosen.
_CLASSIFIERS: tuple[ClassifierName, ...] = ("threshold", "logreg", "tree", "knn", "mlp")
# The shares of its questions that a certified gate spends on finding one score's direction, or on combining several.
ORIENTING_SHARE = 1 / 5
COMBINING_SHARE = 1 / 3


def candidates(feature_count: int) -> tuple[ClassifierName, ...]:
    return tuple(name for name in _CLASSIFIERS if name != "threshold" or feature_count == 1)


def check_classifier(config: ClassifierConfig, feature_count: int) -> None:
    if config.name == "threshold" and feature_count != 1:
        raise UserError(
            f"classifier={config.name} needs a single score, but there are {feature_count}: "
            "choose one score, or use classifier=logreg."
        )


def fit_gate(
    train: Outcomes, config: ClassifierConfig, seed: int, *, orient: bool = False, groups: Sequence[str] | None = None
) -> FittedGate:
    """`orient` negates a single score if, on these questions, it is higher for right answers than for wrong ones.

    Questions with equal `groups` (by default, equal ids) stay in one fold, and count once towards a guarantee.
    """
    gate = choose_and_fit(train, config, seed, orient, train.ids if groups is None else groups)
    if gate.guarantee and not gate.guarantee.certified:
        gate = replace(gate, warnings=(*gate.warnings, gate.guarantee.statement))
    if not len(train):
        return gate
    names = tuple(gate.scales) or gate.names
    rule = "they count as retrieving" if gate.guarantee else "they are left out of the fit"
    return replace(
        gate, warnings=non_finite_warnings(train.features, names, "training questions", rule) + gate.warnings
    )


def choose_and_fit(
    train: Outcomes, config: ClassifierConfig, seed: int, orient: bool, groups: Sequence[str]
) -> FittedGate:
    """`fit_gate` without the warnings that a caller with many fits gives once: on odd scores, and on the guarantee."""
    check_classifier(config, len(train.features))
    inputs.same_length(questions=train, groups=groups)
    if config.name == "certified":
        return _certified(train, config, seed, orient, groups)

    def fit(choice: tuple[ClassifierName, Target], rows: Outcomes) -> FittedGate:
        gate = train_gate(*choice, rows, config, seed, orient, ranking=config.budget is not None)
        return gate if config.budget is None or not len(rows) else within_budget(gate, rows, config.budget)

    choices = _choices(config, len(train.features))
    if len(choices) == 1:
        return fit(choices[0], train)
    splits = folds.split(groups, config.folds, seed)

    def held_out_merit(choice: tuple[ClassifierName, Target]) -> tuple[float, int]:
        retrieved = np.zeros(len(train), dtype=bool)
        for rest, held in splits:
            retrieved[held] = fit(choice, train.take(rest)).retrieve(train.take(held).features)
        return train.merit(retrieved)

    gate = fit(max(choices, key=held_out_merit), train)
    return replace(
        gate,
        warnings=gate.warnings + folds.few_folds_warnings(len(splits), config.folds),
        metrics={"target_helps": int(gate.target == "helps")} if config.target == "best" else {},
    )


def _choices(config: ClassifierConfig, feature_count: int) -> list[tuple[ClassifierName, Target]]:
    names = candidates(feature_count) if config.name == "best" else (config.name,)
    targets = get_args(Target) if config.target == "best" else (config.target,)
    return [(name, target) for name in names for target in (("wrong",) if name == "threshold" else targets)]


def _certified(train: Outcomes, config: ClassifierConfig, seed: int, orient: bool, groups: Sequence[str]) -> FittedGate:
    """Whatever has to be learnt is learnt on questions set aside for it, and is never fitted again."""
    several = len(train.features) > 1
    share = COMBINING_SHARE if several else ORIENTING_SHARE if orient else 0
    set_aside = round(len(set(groups)) * share)
    position = folds.shuffled_positions(groups, seed, "setting aside") if set_aside else np.zeros(len(groups))
    fitting, evidence = np.flatnonzero(position < set_aside), np.flatnonzero(position >= set_aside)
    if several:
        target = config.target
        if target == "best":
            logreg = config.model_copy(update={"name": "logreg"})
            target = choose_and_fit(
                train.take(fitting), logreg, seed, False, [groups[row] for row in fitting.tolist()]
            ).target
        gate = train_gate("logreg", target, train.take(fitting), config, seed, False, ranking=True)
        gate = replace(gate, metrics={"target_helps": int(target == "helps")} if config.target == "best" else {})
    else:
        gate = raw_score_gate(train.take(fitting))
    return certify(gate, train.take(evidence), [groups[row] for row in evidence.tolist()], config, seed, share)
