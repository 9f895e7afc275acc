import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.multitest import multipletests

from ragunc.metrics.significance import grade_test, holm, mcnemar, paired_t


@given(st.integers(0, 400), st.integers(0, 400))
def test_mcnemar_is_the_exact_test(gained, lost):
    assert mcnemar(gained, lost) == pytest.approx(reference_mcnemar([[7, gained], [lost, 9]], exact=True).pvalue)
    if gained + lost:
        assert mcnemar(gained, lost) == pytest.approx(stats.binomtest(gained, gained + lost).pvalue, rel=1e-8, abs=0)


def test_p_values_can_be_small_enough_for_a_large_sweep():
    assert mcnemar(100, 0) == pytest.approx(2.0**-99, rel=1e-8, abs=0)
    assert holm([mcnemar(25, 0), *[0.5] * 2000])[0] < 0.001


@pytest.mark.parametrize(("n", "shift"), [(2, 0), (10, 0.3), (500, 0), (500, 1)])
def test_paired_t_is_scipys(n, shift):
    new, old = np.random.default_rng(n).normal([[shift], [0]], size=(2, n))
    assert paired_t(new - old) == pytest.approx(stats.ttest_rel(new, old).pvalue, rel=1e-8, abs=0)


def test_differences_without_spread_prove_no_more_than_their_signs():
    assert paired_t(np.zeros(50)) == paired_t(np.array([0.3])) == paired_t(np.linspace(1e-17, 2e-17, 50)) == 1
    assert paired_t(np.full(3, -0.5)) == pytest.approx(0.25)


def test_partial_credit_is_not_rounded_to_right_and_wrong():
    new, old = np.array([1, 1, 1, 0.5, 1, 0]), np.array([0.5, 0.5, 0.5, 0, 0.5, 0])
    assert grade_test(new, old) == pytest.approx(stats.ttest_rel(new, old).pvalue)
    assert grade_test(np.ceil(new), np.floor(old)) == pytest.approx(2 / 2**5)


@pytest.mark.parametrize("p_values", [[0.2], [0.01, 0, 0.01, 1, 0.04], np.random.default_rng(0).random(200) ** 6])
def test_holm_is_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
