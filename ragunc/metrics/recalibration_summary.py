"""Recalibrated probabilities and conformal sets, cross-fitted so that no question's label reaches its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np
from numpy.typing import ArrayLike

from ragunc.metrics import inputs
from ragunc.metrics.bootstrap import Bootstrap, Summary, flatten
from ragunc.metrics.calibration_summary import LogProbs, read_logprobs, summarise_table
from ragunc.metrics.conformal import answer_sets
from ragunc.metrics.inputs import Flags, Floats, Indices
from ragunc.metrics.recalibration import fit_recalibration

_TEMPERED = ("ece", "ace", "brier", "nll")


@dataclass(frozen=True, eq=False)
class Recalibrated:
    """A row per question, and a column per letter."""

    offered: Flags
    labels: Indices
    original: Floats
    tempered: Floats
    """Log-probabilities under a temperature alone."""
    logprobs: Floats
    """Under a temperature and the letters' offsets."""
    sets: Flags
    coverage: float


def recalibrate(
    logprobs: LogProbs,
    labels: ArrayLike,
    splits: Sequence[tuple[Indices, Indices]],
    groups: Sequence[str],
    coverage: float,
) -> Recalibrated:
    """`splits` gives each fold's training and held-out rows, and must keep equal `groups` together."""
    table, offered = read_logprobs("logprobs", logprobs)
    right = inputs.option_labels(labels, offered)
    inputs.same_length(labels=right, groups=groups)
    tempered, corrected, sets = np.empty_like(table), np.empty_like(table), np.empty_like(offered)
    for rest, held in splits:
        for repaired, letters in ((tempered, False), (corrected, True)):
            fit = fit_recalibration(table[rest], offered[rest], right[rest], letters=letters)
            repaired[held] = fit.apply(table[held], offered[held])
        # Only within a fold are the questions exchangeable: the other folds' fits have seen this one's labels.
        sets[held] = answer_sets(corrected[held], offered[held], right[held], [groups[row] for row in held], coverage)
    return Recalibrated(offered, right, table, tempered, corrected, sets, coverage)


def summarise_recalibration(result: Recalibrated, seed: int, *, bins: int = 10, bin_centres: bool = False) -> Summary:
    """The temperatures and offsets are fitted on all the questions, for use on new ones. No other figure uses them."""
    offered, labels = result.offered, result.labels
    bootstrap = Bootstrap(len(labels), seed)
    summary: Summary = {}
    for prefix, table, names in (
        ("recalibrated_", result.logprobs, ("accuracy", *_TEMPERED, "ece_floor")),
        ("tempered_", result.tempered, _TEMPERED),
    ):
        found = summarise_table(table, offered, labels, bootstrap, seed, bins, bin_centres, names)
        summary |= {prefix + name: value for name, value in found.items()}

    alone, both = (fit_recalibration(result.original, offered, labels, letters=each) for each in (False, True))
    summary |= {"temperature": alone.temperature, "recalibrated_temperature": both.temperature}
    offsets = zip(ascii_uppercase, both.offsets.tolist(), strict=False)
    summary |= {f"recalibrated_offset_{letter}": offset for letter, offset in offsets}
    sets = {
        "conformal_coverage": bootstrap.mean(np.sort(result.sets[np.arange(len(labels)), labels])),
        "conformal_size": bootstrap.mean(np.sort(result.sets.sum(axis=1)) * 1.0, (1.0, float(offered.shape[1]))),
    }
    return summary | flatten(sets) | {"conformal_level": result.coverage}
