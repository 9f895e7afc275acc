"""A finite-sample test that an expected loss, between -1 and 1 per question, is at most a tolerance.

A gambler starts with 1 and stakes a share of it on each question, winning `tolerance - loss` per unit staked. Each
stake is set before its question is seen. So if the expected loss is above the tolerance the game is unfavourable, and
by Ville's inequality the chance of ever holding `1 / (1 - confidence)` is at most `1 - confidence`. That holds for any
distribution and any number of questions. How the stakes are set decides only how often a safe rule passes.
"""

from collections.abc import Callable
from itertools import pairwise
from math import ceil, log1p

import numpy as np

from ragunc.metrics.inputs import Flags, Floats, Indices

# How often the stakes are revised.
ROUNDS = 40
# So that one harmed question can't ruin the gambler, unless only a higher stake can still reach the goal.
USUAL_STAKE_LIMIT = 0.6
# The squared winnings that are assumed before any is seen.
PRIOR_SQUARES = 0.5

Losses = Callable[[int, int, Indices], Floats]
"""Takes a range of questions and some rules, and gives a row per question and a column per rule. Rows that hold only
zeros may be left out."""


def passes(losses: Losses, questions: int, rules: int, tolerance: float, confidence: float) -> Flags:
    """For each rule, whether its expected loss is shown to be at most `tolerance`. Each is tested on its own."""
    shortfall, squares = np.full(rules, -log1p(-confidence)), np.full(rules, PRIOR_SQUARES)
    for start, stop in pairwise(np.unique(np.arange(ROUNDS + 1) * questions // ROUNDS).tolist()):
        playing = np.flatnonzero(shortfall > 0)
        if not playing.size:
            break
        stake = _stake(shortfall[playing], squares[playing] / (start + 1), questions - start, tolerance)
        winnings = tolerance - losses(start, stop, playing)
        lossless = stop - start - len(winnings)
        with np.errstate(divide="ignore"):
            growth = np.log1p(np.maximum(stake * winnings, -1)).sum(axis=0)
        shortfall[playing] -= growth + lossless * np.log1p(stake * tolerance)
        squares[playing] += (winnings**2).sum(axis=0) + lossless * tolerance**2
    return shortfall <= 0


def fewest_questions(tolerance: float, confidence: float) -> int:
    """With fewer, even a rule that never loses can't pass: one that harms `tolerance` of all could look the same."""
    return ceil(log1p(-confidence) / log1p(-tolerance))


def likely_questions(losses: Floats, tolerance: float, confidence: float) -> int | None:
    """How many questions like these the best constant stake needs on average. None if it would never pass."""
    stakes = np.geomspace(1e-4, 1 - 1e-9, 100) / (1 - tolerance)
    values, counts = np.unique(losses, return_counts=True)
    growth = float((np.log1p(np.outer(stakes, tolerance - values)) @ counts).max()) / len(losses)
    return ceil(-log1p(-confidence) / growth) if growth > 0 else None


def _stake(shortfall: Floats, mean_square: Floats, remaining: int, tolerance: float) -> Floats:
    """Aims to reach the goal by the last question, so it is bolder the further behind it is."""
    aimed = np.minimum(np.sqrt(2 * shortfall / (remaining * mean_square)), USUAL_STAKE_LIMIT)
    # What would just do if no later question lost anything, with a margin for rounding.
    least = np.expm1(np.minimum(shortfall / remaining, 50)) / tolerance * (1 + 1e-6)
    return np.minimum(np.maximum(aimed, least), 1 / (1 - tolerance))
