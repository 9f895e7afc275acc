import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax
from scipy.stats import binom, binomtest

from ragunc import metrics
from ragunc.errors import UserError
from ragunc.metrics import bootstrap
from ragunc.metrics.calibration_summary import summarise_choices


def ragged(n, seed=0):
    """Two models' log-probabilities over 2 to 5 options, with many ties, and the labels."""
    generator = np.random.default_rng(seed)
    counts = generator.integers(2, 6, size=n)
    rag, never = ([log_softmax(generator.integers(4, size=count) * 1.0) for count in counts] for _ in range(2))
    return rag, never, generator.integers(counts)


def test_values_equal_the_plain_functions():
    rag, never, labels = ragged(150)
    summary = summarise_choices(rag, labels, 0, baseline=never, bins=7, bin_centres=True)
    probs = [np.exp(row) for row in rag]
    accuracy, confidence = np.mean([row.argmax() for row in rag] == labels), np.mean([row.max() for row in probs])
    expected = {
        "accuracy": accuracy,
        "mean_confidence": confidence,
        "confidence_gap": confidence - accuracy,
        "ece": metrics.ece(probs, labels, 7, bin_centres=True),
        "ace": metrics.ace(probs, labels, 7),
        "ace_classwise": metrics.ace_classwise(probs, labels, 7),
        "brier": metrics.brier(probs, labels),
        "nll": metrics.nll(probs, labels),
    }
    for name, value in expected.items():
        assert summary[name] == pytest.approx(value)
        assert summary[f"delta_{name}"] == pytest.approx(value - summary[f"never_{name}"])


def test_the_baseline_gets_the_numbers_of_its_own_run():
    rag, never, labels = ragged(80)
    alone, both = summarise_choices(never, labels, 3), summarise_choices(rag, labels, 3, baseline=never)
    assert alone.pop("n") == both["n"] == 80
    assert {name.removeprefix("never_"): value for name, value in both.items() if name.startswith("never_")} == alone


@settings(max_examples=15)
@given(st.integers(1, 40), st.integers(0, 99))
def test_summary_is_plain_json_with_wide_intervals_in_any_order(n, seed):
    rag, never, labels = ragged(n, seed)
    summary = summarise_choices(rag, labels, seed, baseline=never)
    assert summary == summarise_choices(rag[::-1], labels[::-1], seed, baseline=never[::-1])
    assert {type(value) for value in summary.values()} == {int, float}
    for name in (name.removesuffix("_lo") for name in summary if name.endswith("_lo")):
        assert summary[f"{name}_lo"] <= summary[name] <= summary[f"{name}_hi"]
        assert summary[f"{name}_lo"] < summary[f"{name}_hi"]


@pytest.mark.parametrize("right", [0, 1, 20, 49, 50])
def test_accuracy_interval_is_clopper_pearson(right):
    summary = summarise_choices([np.log([0.8, 0.2])] * 50, [0] * right + [1] * (50 - right), 0)
    exact = binomtest(right, 50).proportion_ci()
    assert (summary["accuracy_lo"], summary["accuracy_hi"]) == pytest.approx((exact.low, exact.high), abs=0.015)


def test_differences_are_paired_and_keep_a_width_when_no_pair_differs():
    rag, _, labels = ragged(200)
    summary = summarise_choices(rag, labels, 0, baseline=rag)
    unseen = binomtest(0, 200).proportion_ci().high
    assert (summary["delta_accuracy_lo"], summary["delta_accuracy_hi"]) == pytest.approx((-unseen, unseen), rel=0.2)
    for name in ("ece", "ace", "ace_classwise", "brier", "nll"):
        assert summary[f"delta_{name}_lo"] < summary[f"delta_{name}"] == 0 < summary[f"delta_{name}_hi"]


def test_floor_is_the_expected_gap_of_a_binomial():
    summary = summarise_choices([np.log([0.75, 0.25])] * 40, [0] * 40, 0)
    hits = np.arange(41)
    expected = binom.pmf(hits, 40, 0.75) @ np.abs(hits / 40 - 0.75)
    assert (summary["ece_floor"], summary["ace_floor"]) == pytest.approx((expected, expected), rel=0.08)


def test_nll_is_undefined_at_probability_zero_but_survives_underflow():
    summary = summarise_choices([[0, -math.inf]], [1], 0, baseline=[[0, -2000]])
    assert (summary["nll"], summary["delta_nll_hi"], summary["never_nll"], summary["brier"]) == (None, None, 2000, 2)
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_weights_drawn_in_blocks_give_the_same_numbers(monkeypatch):
    rag, never, labels = ragged(30)
    whole = summarise_choices(rag, labels, 0, baseline=never)
    monkeypatch.setattr(bootstrap, "MAX_WEIGHTS_IN_MEMORY", 10_000)
    assert summarise_choices(rag, labels, 0, baseline=never) == pytest.approx(whole)


def test_logits_and_a_mismatched_baseline_are_refused():
    with pytest.raises(UserError, match="not a distribution"):
        summarise_choices([[2.0, 1.0]], [0], 0)
    with pytest.raises(UserError, match="other questions or options"):
        summarise_choices([np.log([0.5, 0.5])], [0], 0, baseline=[np.log([0.2, 0.3, 0.5])])
