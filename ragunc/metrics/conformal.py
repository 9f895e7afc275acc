"""Sets of options that hold the right one with a stated probability, however poor the probabilities are."""

from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from ragunc.metrics.inputs import Flags, Floats, Indices


def answer_sets(logprobs: Floats, offered: Flags, labels: Indices, groups: ArrayLike, coverage: float) -> Flags:
    """Split conformal prediction, each question calibrated on all the others. No fit may have seen these questions.

    A group of duplicates gives one example, its first, and none to its own members. With too few others for `coverage`,
    a set holds every option. It always holds the most probable one, which can only raise the coverage.
    """
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    examples = -logprobs[first, labels[first]]
    less_surprising = np.sort(examples).searchsorted(-logprobs) - (examples[group, None] < -logprobs)
    # Rounded, since a product such as 0.55 * 100 lands just above a whole number.
    within = less_surprising < ceil(round(coverage * len(examples), 9))
    within[np.arange(len(labels)), logprobs.argmax(axis=1)] = True
    return within & offered
