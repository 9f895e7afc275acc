import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragunc.errors import UserError
from ragunc.metrics import exact_match, f1, in_accuracy
from ragunc.metrics.answers import empty_references
from ragunc.metrics.ranking import mrr_at_k, recall_at_k

METRICS = (exact_match, f1, in_accuracy)


@pytest.mark.parametrize(
    ("prediction", "references", "paper", "squad"),
    [
        ("The Beatles!", ["Queen", "beatles"], (1, 1, 1), (1, 1, 1)),
        ("Paris", "Paris", (1, 1, 1), (1, 1, 1)),
        ("Jean-Paul", ["Jean Paul"], (1, 1, 1), (0, 0, 0)),
        ("U.S.", ["US"], (0, 0, 0), (1, 1, 1)),
        ("in 1984", ["19"], (0, 0, 0), (0, 0, 1)),
        ("York, New", ["New York"], (0, 1, 0), (0, 1, 0)),
        ("Bora Bora island", ["Bora"], (0, 0.5, 1), (0, 0.5, 1)),
        ("Cafe\u0301", ["Caf\u00e9"], (0, 0, 1), (0, 0, 0)),
        ("", ["Paris"], (0, 0, 0), (0, 0, 0)),
        ("anything", ["The The"], (0, 0, 1), (0, 0, 1)),
        ("Ohm's law", ["\u201cOhm\u2019s law\u201d"], (1, 1, 1), (1, 1, 1)),
        ("北京。", ["北京"], (1, 1, 1), (1, 1, 1)),
        ("首都是北京", ["北京"], (0, 4 / 7, 1), (0, 4 / 7, 1)),
        ("南京", ["北京"], (0, 0.5, 0), (0, 0.5, 0)),
        ("维生素C", ["维生素A"], (0, 0.75, 0), (0, 0.75, 0)),
        ("在1949年", ["1949"], (0, 0.5, 1), (0, 0.5, 1)),
        ("東京タワーです", ["タワー"], (0, 0.6, 1), (0, 0.6, 1)),
        ("ガス", ["カ"], (0, 0, 0), (0, 0, 0)),
        ("คือไทย", ["ไทย"], (0, 0.75, 1), (0, 0.75, 1)),
    ],
)
def test_grades_worked_out(prediction, references, paper, squad):
    assert [metric(prediction, references) for metric in METRICS] == pytest.approx(paper)
    assert [metric(prediction, references, "squad") for metric in METRICS] == pytest.approx(squad)


@given(st.text(), st.text(), st.sampled_from(["paper", "squad"]))
def test_an_answer_matches_itself_and_more_references_never_hurt(answer, other, normalisation):
    for metric in METRICS:
        assert 0 <= metric(answer, [other], normalisation) <= metric(answer, [other, answer], normalisation) == 1
    assert f1(answer, other, normalisation) == f1(other, answer, normalisation)


def test_empty_references_depend_on_the_normalisation():
    references = ["The The", "?!", "Paris", "A.A."]
    assert empty_references(references) == ["The The", "?!", "A.A."]
    assert empty_references(references, "squad") == ["The The", "?!"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((math.nan, ["x"]), "not float"),
        ((["x"], ["x"]), "one answer a call"),
        (("x", ["x", None]), "not NoneType"),
        (("1", 1), "not int"),
        (("x", []), "no reference"),
        (("x", ["x"], "SQuAD"), "'paper' or 'squad'"),
    ],
)
def test_bad_input_is_refused(metric, arguments, message):
    with pytest.raises(UserError, match=message):
        metric(*arguments)


def test_recall_and_mrr():
    retrieved, gold = ["x", "a", "a", "b"], ["a", "b"]
    assert [recall_at_k(retrieved, gold, k) for k in (1, 3, 9)] == [0, 0.5, 1]
    assert [mrr_at_k(retrieved, gold, k) for k in (1, 3, 9)] == [0, 0.5, 0.5]
    assert recall_at_k([], gold, 3) == mrr_at_k([], gold, 3) == 0
    assert math.isnan(recall_at_k(retrieved, [], 3))
    assert math.isnan(mrr_at_k(retrieved, [], 3))
