import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ragunc import metrics
from ragunc.gates import folds
from ragunc.metrics.conformal import answer_sets
from ragunc.metrics.recalibration import fit_recalibration
from ragunc.metrics.recalibration_summary import recalibrate, summarise_recalibration

pytestmark = pytest.mark.filterwarnings("error")
BIAS = np.array([3.0, 0, -1, -2])


def distorted(n, generator, ragged=False):
    """A model three times too sure, and fond of A. With `ragged`, questions offer two to four options."""
    offered = np.arange(4) < (generator.integers(2, 5, (n, 1)) if ragged else np.full((n, 1), 4))
    truth = np.where(offered, 1.5 * generator.normal(size=(n, 4)), -np.inf)
    labels = (truth + generator.gumbel(size=(n, 4))).argmax(axis=1)
    return log_softmax(3 * truth + BIAS, axis=1), offered, labels


def cross_fitted(logprobs, labels, groups=None, coverage=0.9):
    groups = groups or [str(row) for row in range(len(labels))]
    return recalibrate(logprobs, labels, folds.split(groups, 5, 0), groups, coverage)


@pytest.mark.parametrize("letters", [False, True])
def test_the_fit_equals_a_general_optimiser(letters):
    logprobs, offered, labels = distorted(60, np.random.default_rng(0), ragged=True)

    def loss(weights):
        logits = np.where(offered, np.where(offered, logprobs, 0) * weights[0] + letters * weights[1:], -np.inf)
        return ((weights - [1, 0, 0, 0, 0]) ** 2).sum() / 2 - log_softmax(logits, axis=1)[range(60), labels].sum()

    fit = fit_recalibration(logprobs, offered, labels, letters=letters)
    assert [1 / fit.temperature, *fit.offsets] == pytest.approx(minimize(loss, np.ones(5)).x, abs=1e-4)


def test_a_known_distortion_is_undone():
    logprobs, _, labels = distorted(3000, np.random.default_rng(0))
    result = cross_fitted(logprobs, labels)
    found = summarise_recalibration(result, 0)
    assert found["recalibrated_temperature"] == pytest.approx(3, rel=0.06)
    assert [found[f"recalibrated_offset_{letter}"] for letter in "ABCD"] == pytest.approx(-BIAS / 3, abs=0.1)
    assert found["recalibrated_ece"] < 0.03 < 0.2 < metrics.ece(np.exp(logprobs), labels)
    assert found["recalibrated_nll_hi"] < found["tempered_nll_lo"]
    for name in ("ece", "ace", "brier", "nll"):
        for prefix, table in (("recalibrated_", result.logprobs), ("tempered_", result.tempered)):
            assert found[prefix + name] == pytest.approx(getattr(metrics, name)(np.exp(table), labels))
            assert found[f"{prefix}{name}_lo"] <= found[prefix + name] < found[f"{prefix}{name}_hi"]


def test_a_temperature_keeps_the_answers_of_a_model_that_is_worse_than_chance():
    logprobs, _, _ = distorted(100, np.random.default_rng(0))
    result = cross_fitted(logprobs, logprobs.argmin(axis=1))
    assert (result.tempered.argmax(axis=1) == logprobs.argmax(axis=1)).all()
    assert np.exp(result.tempered) == pytest.approx(0.25, abs=0.01)


def test_no_label_reaches_its_own_question_or_a_duplicate():
    logprobs, _, labels = distorted(80, np.random.default_rng(0))
    groups = [str(row % 80) for row in range(160)]
    logprobs, labels = np.tile(logprobs, (2, 1)), np.tile(labels, 2)
    before = cross_fitted(logprobs, labels, groups)
    for row in range(20):
        own = np.arange(160) % 80 == row
        after = cross_fitted(logprobs, np.where(own, logprobs.argmin(axis=1), labels), groups)
        for name in ("tempered", "logprobs", "sets"):
            assert (getattr(before, name)[own] == getattr(after, name)[own]).all()
        assert labels[row] == logprobs[row].argmin() or (before.logprobs != after.logprobs).any()


def test_sets_equal_split_conformal_on_the_other_questions():
    logprobs, offered, labels = distorted(40, np.random.default_rng(0), ragged=True)
    sets = answer_sets(logprobs, offered, labels, range(40), 0.9)
    for row in range(40):
        # Of 39 others, the ceil(40 * 0.9) = 36th highest probability of a right option.
        lowest = np.sort(np.delete(logprobs[range(40), labels], row))[-36]
        assert sets[row].tolist() == ((logprobs[row] >= lowest) | (logprobs[row] == logprobs[row].max())).tolist()


def test_sets_cover_as_stated_over_many_draws():
    """Judged by the true probabilities: the drawn labels are covered by construction, even if a fit has seen them."""
    coverage, copies = 0.9, 2
    generator, covered = np.random.default_rng(0), []
    groups = [str(row // copies) for row in range(40 * copies)]
    splits = folds.split(groups, 2, 0)
    for _ in range(1000):
        logprobs, _, labels = (np.repeat(each, copies, axis=0) for each in distorted(40, generator))
        sets = recalibrate(logprobs, labels, splits, groups, coverage).sets
        covered.append((sets * softmax((logprobs - BIAS) / 3, axis=1)).sum(axis=1).mean())
    # Higher only because a set is never empty.
    assert coverage - 2 * np.std(covered) / 1000**0.5 < np.mean(covered) < coverage + 0.02


@pytest.mark.parametrize("n", [1, 2, 7])
def test_a_few_questions_with_unlike_options_and_impossible_answers(n):
    rows = [[0.0, -np.inf], np.log([0.2, 0.3, 0.5]), np.log(np.full(26, 1 / 26))]
    logprobs = [rows[row % 3] for row in range(n)]
    result = cross_fitted(logprobs, [1] * n)
    assert np.exp(result.logprobs).sum(axis=1) == pytest.approx(1)
    assert (np.exp(result.logprobs)[~result.offered] == 0).all()
    assert (result.sets == result.offered).all()
    assert np.isfinite(list(summarise_recalibration(result, 0).values())).all()
