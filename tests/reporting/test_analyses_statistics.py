import csv
import math
from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from ragunc.reporting.analyses.grid import largest_complete
from ragunc.reporting.analyses.logistic import fit_logits
from ragunc.reporting.analyses.rademacher import rademacher, random_signs
from ragunc.reporting.analyses.rank_tests import friedman, nemenyi
from ragunc.reporting.analyses.sensitivity import sensitivity
from ragunc.reporting.analyses.sharpness import sharpness

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.lognormal(sigma=3, size=n),
    "counts": lambda rng, n: rng.integers(1, 4, n) * 1.0,
}


def exact(score, labels):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(score[:, None], labels)


@pytest.mark.parametrize("shape", SHAPES)
def test_rademacher_complexity_is_that_of_separate_scikit_learn_fits(shape):
    score, signs = SHAPES[shape](np.random.default_rng(0), 81), random_signs(81, 1, draws=12)
    standard = stats.zscore(score)
    logits = np.array([exact(standard, row).decision_function(standard[:, None]) for row in signs])
    assert fit_logits(standard, signs > 0) == pytest.approx(logits, abs=1e-4)
    expected = (np.sign(logits) * signs).mean() / np.abs(signs.mean(axis=1)).mean()
    assert rademacher(score, signs).value == pytest.approx(expected)


def test_rademacher_complexity_of_two_values_has_a_closed_form():
    # Each half takes its own majority, and the mean size of a sum of n signs is n C(n-1, (n-1)//2) / 2^(n-1).
    def size(n):
        return n * math.comb(n - 1, (n - 1) // 2) / 2 ** (n - 1)

    score = np.repeat([0.0, 1.0], 51)
    found = [rademacher(score, random_signs(102, seed)) for seed in range(60)]
    values = [each.value for each in found]
    assert np.mean(values) == pytest.approx(2 * size(51) / size(102), rel=0.03)
    assert np.mean([each.error for each in found]) == pytest.approx(np.std(values), rel=0.25)
    assert rademacher(np.ones(102), random_signs(102, 0)).value == 1


def test_labels_that_all_agree_are_fitted():
    labels = np.array(list(product([False, True], repeat=3)))
    logits = fit_logits(stats.zscore([0.0, 1, 5]), labels)
    assert np.isfinite(logits).all() and (logits[0] < 0).all() and (logits[-1] > 0).all()


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize(("size", "shift"), [(1, 0), (40, 100), (0.01, -1)])
def test_sharpness_is_the_top_eigenvalue_of_a_numerical_hessian(size, shift, standardise):
    rng = np.random.default_rng(2)
    wrong = rng.random(200) < 0.7
    score = (rng.normal(size=200) + wrong) * size + shift
    x = stats.zscore(score) if standardise else score
    model = exact(x, wrong)
    fit, steps = np.array([model.coef_[0, 0], model.intercept_[0]]), np.diag([1e-3 / np.abs(x).max(), 1e-3])

    def loss(w):
        return np.logaddexp(0, np.where(wrong, -1, 1) * (w[0] * x + w[1])).mean()

    def second(a, b):
        return (loss(fit + a + b) - loss(fit + a - b) - loss(fit - a + b) + loss(fit - a - b)) / (4 * a.sum() * b.sum())

    expected = np.linalg.eigvalsh([[second(a, b) for a in steps] for b in steps])[-1]
    assert sharpness(score, wrong, standardise=standardise) == pytest.approx(expected, rel=1e-4)


def test_sharpness_without_a_fit_is_undefined():
    score, wrong = np.arange(6.0), np.arange(6) % 2 == 0
    assert math.isnan(sharpness(np.ones(6), wrong, standardise=True))
    assert math.isnan(sharpness(score, np.ones(6, bool), standardise=True))
    assert math.isnan(sharpness(score * 1e200, wrong, standardise=False))
    assert sharpness(score * 1e200, wrong, standardise=True) == pytest.approx(sharpness(score, wrong, standardise=True))


def test_friedman_has_a_closed_form_when_all_blocks_agree():
    found = friedman(np.tile([3.0, 1, 2], (10, 1)))
    assert (found.statistic, found.p) == pytest.approx((20, math.exp(-10)))
    assert math.isnan(friedman(np.tile([0.1 + 0.2, 0.3, 0.3], (10, 1))).p)


def test_rank_tests_with_ties_match_scipy_and_scikit_posthocs():
    from scikit_posthocs import posthoc_nemenyi_friedman

    blocks = (np.random.default_rng(3).normal(size=(30, 5)) + np.linspace(0, 1.5, 5)).round()
    found, expected = friedman(blocks), stats.friedmanchisquare(*blocks.T)
    assert (found.statistic, found.p) == pytest.approx(tuple(expected))
    assert nemenyi(blocks) == pytest.approx(posthoc_nemenyi_friedman(blocks).to_numpy(), abs=1e-9)


def test_sensitivity_on_the_published_results(real_data):
    """They hold four of Table 4's six data sets, so its ranks can be bounded but not repeated."""
    classifiers = ["Threshold", "Logistic Regression", "Decision Tree", "KNN", "MLP"]
    published = defaultdict(dict)
    with (real_data / "published" / "aggregate_results.csv").open() as file:
        for row in csv.DictReader(file):
            published[row["Dataset"], row["Feature"]][row["Classifier"]] = float(row["In-Accuracy_init_mean"])
    datasets = sorted({dataset for dataset, _ in published})
    methods = sorted({method for (_, method), held in published.items() if len(held) >= 4})
    table = [[[published[d, m].get(name, np.nan) for name in classifiers] for m in methods] for d in datasets]
    found = sensitivity(np.array(table))
    assert found.mean.shape == (4, 27)
    for place, rows in enumerate(map(pd.DataFrame, table)):
        for ours, theirs in ((found.rank_by_mean, rows.mean(axis=1)), (found.rank_by_best, rows.max(axis=1))):
            assert list(ours[place]) == list(theirs.round(9).rank(method="min", ascending=False))
    assert methods[found.drop.mean(axis=0).argmax()] == "Hybrid"
    for method, by_mean, by_best in (("Hybrid", 25.67, 11.33), ("RMD", 23.5, 15), ("Mean Probability", 5.83, 6.33)):
        for ours, theirs in ((found.rank_by_mean, by_mean), (found.rank_by_best, by_best)):
            assert 2 <= round(6 * theirs) - ours[:, methods.index(method)].sum() <= 2 * 27


def test_a_ragged_sweep_is_cut_to_a_complete_one():
    present = {"a": "xyz", "b": "xyz", "c": "xyw", "d": "x"}
    assert largest_complete(present, 3, 2) == (["a", "b", "c"], ["x", "y"])
    assert largest_complete(present, 1, 3) == (["a", "b"], ["x", "y", "z"])
    assert largest_complete(present, 4, 2) == ([], [])
