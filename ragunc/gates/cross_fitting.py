"""Decisions for a table with no training split: each question is decided by a gate that never saw its outcome."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ragunc.gates import folds
from ragunc.gates.config import ClassifierConfig, ClassifierName
from ragunc.gates.fitting import choose_and_fit
from ragunc.gates.gate import FittedGate, non_finite_warnings
from ragunc.gates.guarantee import across_folds
from ragunc.gates.outcomes import Features, Outcomes
from ragunc.gates.scaling import fit_scale
from ragunc.metrics import inputs
from ragunc.metrics.inputs import Flags, Floats


@dataclass(frozen=True, eq=False)
class CrossFitted:
    retrieved: Flags
    uncertainty: Floats
    classifiers: tuple[ClassifierName, ...]
    """The one used in each fold."""
    importances: dict[str, float]
    """The mean over the folds that have them."""
    warnings: tuple[str, ...]
    metrics: dict[str, float | None] = field(default_factory=dict)


def out_of_fold(
    outcomes: Outcomes,
    config: ClassifierConfig,
    seed: int,
    groups: Sequence[str] | None = None,
    *,
    orient: bool = False,
) -> CrossFitted:
    """Questions with equal `groups` (by default, equal ids) share a fold, so that no duplicate trains its own gate."""
    groups = list(outcomes.ids if groups is None else groups)
    inputs.same_length(questions=outcomes, groups=groups)
    splits = folds.split(groups, config.folds, seed)
    gates = [
        choose_and_fit(outcomes.take(rest), config, seed, orient, [groups[row] for row in rest]) for rest, _ in splits
    ]
    signs_agree = len({gate.sign for gate in gates}) == 1
    retrieved, uncertainty = np.zeros(len(outcomes), dtype=bool), np.zeros(len(outcomes))
    for gate, (_, held) in zip(gates, splits, strict=True):
        features = outcomes.take(held).features
        retrieved[held] = gate.retrieve(features)
        uncertainty[held] = gate.uncertainty(features) - (0 if signs_agree else _centre(gate, outcomes.features))

    weighed = [gate.importances for gate in gates if gate.importances]
    importances = {name: float(np.mean([each[name] for each in weighed])) for name in gates[0].names if weighed}
    warnings = folds.few_folds_warnings(len(splits), config.folds) + _warnings(gates, outcomes.features)
    metrics: dict[str, float | None] = {}
    if "target_helps" in gates[0].metrics:
        metrics["target_helps"] = float(np.mean([gate.target == "helps" for gate in gates]))
    if guarantees := [gate.guarantee for gate in gates if gate.guarantee]:
        figures, notes = across_folds(guarantees, config.folds)
        metrics, warnings = metrics | figures, warnings + notes
    return CrossFitted(retrieved, uncertainty, tuple(gate.classifier for gate in gates), importances, warnings, metrics)


def _centre(gate: FittedGate, features: Features) -> float:
    """Where only some folds negate a score, it is centred, or they would all rank on one side of the other folds."""
    scale = fit_scale(features[gate.names[0]])
    return gate.sign * scale.median if scale else 0.0


def _warnings(gates: list[FittedGate], features: Features) -> tuple[str, ...]:
    names = tuple(sorted({name for gate in gates for name in gate.scales})) or gates[0].names
    counts = non_finite_warnings(features, names, "questions", "they retrieve, and are left out of every fit")
    notes = Counter(note for gate in gates for note in gate.warnings)
    return counts + tuple(f"{note.removesuffix('.')} ({count} of {len(gates)} folds)." for note, count in notes.items())
