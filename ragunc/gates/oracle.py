"""Choosing the classifier on the test set, as Moskvoretskii et al. did.

This is the only code in the package that reads test outcomes. Its figures are optimistic: label them "oracle".
"""

from dataclasses import dataclass

from ragunc.gates.config import ClassifierConfig, ClassifierName
from ragunc.gates.fitting import candidates, fit_gate
from ragunc.gates.outcomes import Outcomes
from ragunc.metrics.inputs import Flags


@dataclass(frozen=True, eq=False)
class OracleChoice:
    classifier: ClassifierName
    """The one with the most right final answers on the test set, then the fewest retrievals."""
    decisions: dict[ClassifierName, Flags]
    """Whether each test question retrieves, under every classifier, for choosing by another metric."""


def oracle_choice(
    train: Outcomes, test: Outcomes, config: ClassifierConfig, seed: int, *, orient: bool = False
) -> OracleChoice:
    """Tries every classifier with the settings of `config`, whatever its name. Each is fitted on `train` alone.

    The target is the paper's, unless `config` names the other.
    """
    config = config.model_copy(update={"target": "helps" if config.target == "helps" else "wrong"})
    decisions = {
        name: fit_gate(train, config.model_copy(update={"name": name}), seed, orient=orient).retrieve(test.features)
        for name in candidates(len(train.features))
    }
    return OracleChoice(max(decisions, key=lambda name: test.merit(decisions[name])), decisions)
