import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ragunc.reporting.adaptive import statistics

SCORES = st.sampled_from([np.nan, -np.inf, -1.0, 0.0, 0.5, 2.0, np.inf])
GRADES = st.sampled_from([0, 0.5, 1])


@given(st.lists(st.tuples(SCORES, GRADES, GRADES), min_size=1, max_size=12))
def test_the_curve_is_every_threshold_tried_one_by_one(rows):
    scores, never, always = np.array(rows, float).T
    unscored = np.isnan(scores)
    decisions = [np.zeros(len(rows), bool), unscored, *(unscored | (scores >= cut) for cut in scores[~unscored])]
    expected = sorted({(each.mean(), np.where(each, always, never).mean()) for each in decisions})
    assert np.transpose(statistics.retrieval_curve(scores, never, always)) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_mean_ranks_are_scipys(higher_is_better):
    values = np.random.default_rng(0).integers(4, size=(9, 5)) / 10
    expected = stats.rankdata(-values if higher_is_better else values, axis=0).mean(axis=1)
    assert list(statistics.mean_ranks(pd.DataFrame(values), higher_is_better=higher_is_better)) == list(expected)


def test_shares_that_differ_by_rounding_alone_tie():
    table = pd.DataFrame([0.1 + 0.2, 0.3, 0.2])
    assert list(statistics.mean_ranks(table, higher_is_better=True)) == [1.5, 1.5, 3]


@pytest.mark.parametrize(
    ("held", "rows", "columns"),
    [
        (["111", "111", "100"], [0, 1], [0, 1, 2]),
        (["11", "10", "10", "10"], [0, 1, 2, 3], [0]),
        (["110", "011"], [0, 1], [1]),
        (["10", "01"], [], []),
    ],
)
def test_ranks_use_the_largest_block_without_gaps(held, rows, columns):
    block = statistics.complete_block(pd.DataFrame([[1 if c == "1" else np.nan for c in row] for row in held]))
    assert (list(block.index), list(block.columns)) == (rows, columns)


def test_correlations_are_scipys_on_values_standardised_in_each_data_set():
    values = np.random.default_rng(1).normal(size=(2, 15, 3))
    # Raw, the second data set's higher level would correlate everything with everything.
    table = pd.DataFrame(np.vstack([values[0], 10 + 3 * values[1]]))
    table.iloc[4, 2] = values[0, 4, 2] = np.nan
    expected = stats.spearmanr(np.vstack(stats.zscore(values, axis=1, nan_policy="omit")), nan_policy="omit").statistic
    assert statistics.correlations(table, ["nq"] * 15 + ["squad"] * 15).to_numpy() == pytest.approx(np.array(expected))


def test_a_constant_metric_has_no_correlation():
    table = pd.DataFrame({"flat": [0.1] * 6, "rising": range(6)})
    assert np.isnan(statistics.correlations(table, ["nq"] * 6).loc["flat", "rising"])
