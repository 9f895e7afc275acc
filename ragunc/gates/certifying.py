"""Learn-then-Test: the highest cut at which skipping retrieval is shown to cost at most the tolerance.

The cuts are all the numbers there are, lowest first, so no question has a say in the grid. Each is tested in turn, and
the first failure ends the search. An unsafe cut can then be chosen only if the lowest unsafe one passes its test, which
is why many tests cost no more confidence than one. Cuts between the same two questions have the same result, so only
one of them is computed.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from ragunc.gates import betting, folds
from ragunc.gates.config import ClassifierConfig
from ragunc.gates.cuts import retrieving_from
from ragunc.gates.gate import FittedGate
from ragunc.gates.guarantee import Guarantee
from ragunc.gates.outcomes import Outcomes
from ragunc.metrics.inputs import Floats, Indices

_REPEATS = (
    "Repeated questions count once towards the guarantee, so it does not cover an accuracy that counts every repeat."
)


def certify(
    gate: FittedGate, evidence: Outcomes, groups: Sequence[str], config: ClassifierConfig, seed: int, set_aside: float
) -> FittedGate:
    """`gate` gives the ranking, and must owe nothing to `evidence`. It took the share `set_aside` of all questions."""
    ranks = gate.ranks(evidence.features) if len(evidence) else np.empty(0)
    # Duplicates are one question, whose loss is their mean. A question with no score retrieves, and so loses nothing.
    question = folds.shuffled_positions(groups, seed, "betting")
    sizes = np.bincount(question)
    loss = np.where(np.isnan(ranks), 0, evidence.gain) / sizes[question]
    limit = _highest_safe_limit(ranks, loss, question, config)
    certified = bool((ranks < limit).any())
    needed = None if certified else _needed(ranks, loss, question, config)
    if needed:
        # The fewest that leave as many, once the share is rounded to whole questions.
        needed = ceil((needed - 0.5) / (1 - set_aside))
    guarantee = Guarantee(config.tolerance, config.confidence, len(sizes), certified, needed)
    gate = retrieving_from(gate, limit, ranks)
    warnings = gate.warnings
    if certified and len(sizes) < (1 - config.tolerance) * len(evidence):
        warnings += (_REPEATS,)
    return replace(
        gate, classifier="certified", guarantee=guarantee, warnings=warnings, metrics=gate.metrics | guarantee.metrics
    )


def _highest_safe_limit(ranks: Floats, loss: Floats, question: Indices, config: ClassifierConfig) -> float:
    """Ranks below it may skip. `loss` is what skipping each row would add to the loss of its question."""
    count = int(question.max(initial=-1)) + 1
    rows = np.flatnonzero(loss)
    rows = rows[np.lexsort((loss[rows], ranks[rows], question[rows]))]
    ranks, loss, question = ranks[rows], loss[rows], question[rows]
    limits = np.append(np.unique(ranks), np.inf)
    is_first = np.diff(question, prepend=-1) > 0

    def losses(start: int, stop: int, cuts: Indices) -> Floats:
        part = slice(*question.searchsorted((start, stop)))
        by_row = (ranks[part, None] < limits[cuts]) * loss[part, None]
        return by_row if is_first[part].all() else np.add.reduceat(by_row, np.flatnonzero(is_first[part]))

    passed = betting.passes(losses, count, len(limits), config.tolerance, config.confidence)
    return float(limits[np.logical_and.accumulate(passed)].max(initial=-np.inf))


def _needed(ranks: Floats, loss: Floats, question: Indices, config: ClassifierConfig) -> int | None:
    """For the test that failed: that of skipping the most certain question alone, with any that tie with it."""
    count, fewest = len(np.unique(question)), betting.fewest_questions(config.tolerance, config.confidence)
    if count < fewest:
        return fewest
    if np.isnan(ranks).all():
        return None
    losses = np.bincount(question, loss * (ranks == np.nanmin(ranks))).astype(np.float64)
    likely = betting.likely_questions(losses, config.tolerance, config.confidence)
    # These have just proved too few, whatever the estimate says.
    return likely and max(likely, count + fewest)
