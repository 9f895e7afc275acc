import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import bootstrap, spearmanr
from sklearn.metrics import roc_auc_score

from ragunc.errors import UserError
from ragunc.metrics.policy_summary import Grades, gated, summarise_policy


def grades(values):
    return Grades(values, values, values, values)


def gate_summary(never, always, retrieved, **arguments):
    never, always = grades(never), grades(always)
    final = gated(np.array(retrieved, dtype=bool), never, always)
    return summarise_policy(0, final=final, never=never, always=always, retrieved=retrieved, **arguments)


def test_worked_out():
    summary = gate_summary(
        never=[1, 1, 0, 0, 0],
        always=[0, 1, 1, 1, 1],
        retrieved=[0, 1, 1, 0, 0],
        per_question={"lmc": [1, 2, 2, 1, 1], "recall_at_3": [math.nan, 1, 0.5, math.nan, math.nan]},
    )
    expected = {
        "n": 5,
        "accuracy": 0.6,
        "never_em": 0.4,
        "always_f1": 0.8,
        "ideal_accuracy": 1,
        "ideal_rc": 0.6,
        "retrieval_rate": 0.4,
        "random_accuracy": 0.56,
        "delta_accuracy": 0.2,
        "delta_always_accuracy": -0.2,
        "delta_random_accuracy": 0.04,
        "sk_accuracy": 0.4,
        "overconfidence": 0.4,
        "underconfidence": 0.2,
        "lmc": 1.4,
        "recall_at_3": 0.75,
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected)


def test_the_grader_and_knows_override_the_defaults():
    never = Grades(em=[0, 0], f1=[0.2, 0.4], in_accuracy=[0, 0], correct=[0.5, 0.2])
    summary = summarise_policy(0, final=never, never=never, retrieved=[1, 0], knows=[1, 0])
    assert (summary["accuracy"], summary["in_accuracy"], summary["sk_accuracy"]) == (0.35, 0, 1)


def test_only_what_the_inputs_allow():
    names = {name for name in summarise_policy(0, final=grades([1, 0])) if not name.endswith(("_lo", "_hi"))}
    assert names == {"n", "em", "f1", "in_accuracy", "accuracy"}


def test_intervals_agree_with_scipy():
    generator = np.random.default_rng(0)
    score = generator.normal(size=600).round(1)
    never, always = score + generator.normal(size=600) < 0, generator.random(600) < 0.7
    summary = gate_summary(never, always, score > 0, uncertainty=score)

    def statistics(score, never, always):
        final, rate = np.where(score > 0, always, never).mean(), np.mean(score > 0)
        blind = rate * always.mean() + (1 - rate) * never.mean()
        return [final - never.mean(), blind, final - blind, roc_auc_score(~never, score), spearmanr(score, ~never)[0]]

    data = (score, never, always)
    low, high = bootstrap(
        data,
        lambda *rows: statistics(rows[0], rows[1] > 0, rows[2] > 0),
        paired=True,
        n_resamples=500,
        method="percentile",
        random_state=0,
    ).confidence_interval
    names = ["delta_accuracy", "random_accuracy", "delta_random_accuracy", "sk_auc", "sk_corr"]
    assert [summary[name] for name in names] == pytest.approx(statistics(*data))
    assert [summary[f"{name}_lo"] for name in names] == pytest.approx(low, abs=0.011)
    assert [summary[f"{name}_hi"] for name in names] == pytest.approx(high, abs=0.011)


def test_nan_scores_are_counted_and_left_out_while_infinite_ones_rank():
    never = grades([1, 0, 1, 0, 1, 0])
    summary = summarise_policy(0, final=never, never=never, uncertainty=[math.nan, math.inf, math.inf, 2, -math.inf, 1])
    wrong, ranks = [1, 0, 1, 0, 1], [9, 9, 2, -9, 1]
    assert summary["sk_auc"] == pytest.approx(roc_auc_score(wrong, ranks))
    assert summary["sk_corr"] == pytest.approx(spearmanr(wrong, ranks)[0])
    assert (summary["sk_unscored"], summary["n"]) == (1, 6)


@pytest.mark.parametrize(
    ("right", "scores", "auc"), [([1, 1], [1, 2], None), ([1, 0], [3, 3], 0.5), ([1, 0], [math.nan] * 2, None)]
)
def test_undefined_is_none(right, scores, auc):
    summary = gate_summary(right, right, [0, 1], uncertainty=scores, per_question={"mrr_at_3": [math.nan] * 2})
    assert (summary["sk_auc"], summary["sk_corr"], summary["mrr_at_3"]) == (auc, None, None)


def test_perfect_shares_keep_a_width_but_a_fixed_cost_has_none():
    right = [1] * 20 + [0] * 20
    extras = {"recall_at_3": [1] * 40, "lmc": [1] * 40}
    summary = gate_summary(right, [1] * 40, [1] * 40, uncertainty=range(40), per_question=extras)
    for name in ("accuracy", "random_accuracy", "sk_auc", "recall_at_3"):
        assert 0.75 < summary[f"{name}_lo"] < 0.95 < summary[name]
    assert summary["delta_always_accuracy_lo"] < 0 < summary["delta_always_accuracy_hi"]
    assert (summary["lmc_lo"], summary["lmc_hi"]) == (1, 1)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans(), st.floats()), min_size=1, max_size=20))
def test_invariants(rows):
    never, always, retrieved, scores = zip(*rows, strict=True)
    summary = gate_summary(never, always, retrieved, uncertainty=scores)
    assert summary == gate_summary(never, always, retrieved, uncertainty=scores)
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert summary["sk_accuracy"] + summary["overconfidence"] + summary["underconfidence"] == pytest.approx(1)
    assert summary["accuracy"] <= summary["ideal_accuracy"]


def test_bad_input_is_refused():
    with pytest.raises(UserError, match="tokens has 1"):
        summarise_policy(0, final=grades([1, 0]), per_question={"tokens": [5]})
    with pytest.raises(UserError, match="is nan"):
        grades([1, math.nan])
