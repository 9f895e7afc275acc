import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss

from ragunc import metrics
from ragunc.errors import UserError
from ragunc.metrics import ace, ace_classwise, brier, ece, nll, reliability


@pytest.fixture
def choices():
    generator = np.random.default_rng(0)
    probs = generator.dirichlet([0.4] * 4, size=600)
    return probs, np.where(generator.random(600) < 0.5, probs.argmax(axis=1), generator.integers(4, size=600))


def test_public_names():
    assert " ".join(metrics.__all__) == "ace ace_classwise brier ece exact_match f1 in_accuracy nll reliability"


def test_ece_worked_out():
    confidence, correct = [0.3, 0.38, 0.7, 0.9, 1.0, 1.0], [1, 0, 0, 1, 1, 0]
    assert ece(confidence, correct) == pytest.approx((2 * (0.5 - 0.34) + 0.7 + 3 * (2.9 / 3 - 2 / 3)) / 6)
    assert ece(confidence, correct, bin_centres=True) == pytest.approx((2 * 0.15 + 0.75 + 3 * (0.95 - 2 / 3)) / 6)


@pytest.mark.parametrize("bins", [10, 20])
@pytest.mark.parametrize("detour", [np.float64, np.float32, lambda edges: np.exp(np.log(edges))])
def test_an_edge_belongs_to_the_bin_above_and_one_to_the_top_bin(bins, detour):
    edges = detour(np.arange(1, bins + 1) / bins)
    assert reliability(edges, [1] * bins, bins).counts.tolist() == [0] + [1] * (bins - 2) + [2]


def test_ace_worked_out_with_the_remainder_in_the_last_range():
    confidence, correct = [0.9, 0.2, 0.4, 1.0, 0.8], [1, 0, 1, 0, 1]
    assert ace(confidence, correct, bins=2) == pytest.approx(((0.5 - 0.3) + (0.9 - 2 / 3)) / 2)
    assert ace(confidence, correct, bins=10) == pytest.approx((0.1 + 0.2 + 0.6 + 1.0 + 0.2) / 5)


def test_tied_confidences_share_their_ranges():
    assert ace([0.5] * 20, [1] * 10 + [0] * 10) == pytest.approx(0)
    # The lower range holds 0.2 and a third of each 0.6, whose accuracy is 2/3; the upper one holds the rest of them.
    expected = (abs(0.4 - (0 + 2 / 3) / 2) + abs(0.6 - 2 / 3)) / 2
    assert ace([0.2, 0.6, 0.6, 0.6], [0, 1, 1, 0], bins=2) == pytest.approx(expected)


def test_classwise_ace_weighs_an_option_by_the_questions_that_offer_it():
    gaps = [abs(0.45 - 0.5), abs(0.3 - 0), abs(0.5 - 1)]
    found = ace_classwise([[0.7, 0.3], [0.2, 0.3, 0.5]], [0, 2], bins=1)
    assert found == pytest.approx(np.average(gaps, weights=[2, 2, 1]))


def test_ece_equals_torchmetrics(choices):
    import torch
    from torchmetrics.functional.classification import multiclass_calibration_error

    probs, labels = choices
    probs[:40] = np.eye(4)[probs[:40].argmax(axis=1)]
    # torchmetrics gives a confidence of exactly 1 a bin of its own, so it is shown one that is just below.
    expected = multiclass_calibration_error(torch.tensor(probs.clip(max=1 - 1e-6)), torch.tensor(labels), 4, n_bins=10)
    assert ece(probs, labels) == pytest.approx(expected.item(), abs=1e-5)
    assert ece(probs.max(axis=1), probs.argmax(axis=1) == labels) == ece(probs, labels)


def test_aces_and_reliability_equal_scikit_learn(choices):
    def reference_ace(stated, happened):
        return np.abs(np.subtract(*calibration_curve(happened, stated, n_bins=10, strategy="quantile"))).mean()

    probs, labels = choices
    confidence, correct = probs.max(axis=1), probs.argmax(axis=1) == labels
    confidence[:40] = 1.0
    assert ace(confidence, correct) == pytest.approx(reference_ace(confidence, correct))
    per_option = [reference_ace(probs[:, option], labels == option) for option in range(4)]
    assert ace_classwise(probs, labels) == pytest.approx(np.mean(per_option))

    curve = reliability(confidence, correct)
    accuracy, mean_confidence = calibration_curve(correct, confidence, n_bins=20)
    assert curve.accuracy[curve.counts > 0] == pytest.approx(accuracy)
    assert curve.confidence[curve.counts > 0] == pytest.approx(mean_confidence)
    assert curve.counts.tolist() == np.histogram(confidence, bins=20, range=(0, 1))[0].tolist()
    assert np.isnan(curve.accuracy[0])


def test_brier_and_nll_equal_scikit_learn(choices):
    probs, labels = choices
    for stated, happened in ((probs, labels), (probs[:, 0], labels == 0)):
        assert brier(stated, happened) == pytest.approx(brier_score_loss(happened, stated))
        assert nll(stated, happened) == pytest.approx(log_loss(happened, stated))
    assert nll([[1.0, 0.0]], [1]) == math.inf


@given(st.lists(st.tuples(st.sampled_from([0, 0.3, 0.5, 1]) | st.floats(0, 1), st.booleans()), min_size=1), st.data())
def test_errors_are_shares_and_ignore_order(rows, data):
    columns, shuffled = np.transpose(rows), np.transpose(data.draw(st.permutations(rows)))
    for metric in (ece, ace):
        assert metric(*columns) == pytest.approx(metric(*shuffled), abs=1e-12)
        assert 0 <= metric(*columns) <= 1 + 1e-12
    assert ece(*columns) >= abs(columns[0].mean() - columns[1].mean()) - 1e-12


@pytest.mark.parametrize("metric", [ece, ace, brier, nll, reliability])
@pytest.mark.parametrize(
    ("stated", "happened", "message"),
    [
        ([0.5, math.nan], [1, 0], r"\[1\] is nan"),
        ([50, 90], [1, 0], "from 0 to 1"),
        ([0.5, 0.5], [1], "Lengths differ"),
        ([], [], "at least one question"),
        ([1, 0], [0.9, 0.2], "true or false"),
        (["high"], [1], "not a flat list of numbers"),
        ([[2.0, -1.0]], [0], "not a distribution"),
        ([[0.5, 0.2]], [0], "not a distribution"),
        ([[0.5, 0.5], [0.2, 0.3, 0.5]], [2, 2], "0-based index"),
        ([[1.0]], [0], "single option"),
    ],
)
def test_bad_input_is_refused(metric, stated, happened, message):
    with pytest.raises(UserError, match=message):
        metric(stated, happened)


def test_bad_bins_and_missing_rows_are_refused():
    with pytest.raises(UserError, match="bins is 0"):
        ece([0.5], [1], bins=0)
    with pytest.raises(UserError, match="no row per question"):
        ace_classwise([0.5, 0.6], [1, 0])
