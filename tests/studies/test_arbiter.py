"""The arbiter and calibrated confidence, where the truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import ragunc
from ragunc.cli.compose import compose_config
from ragunc.gates.confidence import fit_calibrator
from ragunc.metrics.self_knowledge import risk_coverage, summarise_confidence
from ragunc.reporting.adaptive_summary import of_run
from tests.studies.world import Case, overconfident_cases, studied

TRAIN, TEST = overconfident_cases(500, seed=1), overconfident_cases(1000, seed=2)
ARBITER = {"name": "arbiter"}
ALWAYS = {"name": "always", "target": "ragunc.pipelines.baselines:always"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Shared, so that the scripted replies are cached."""
    return tmp_path_factory.mktemp("world")


@pytest.fixture(scope="module")
def arbiter(folder):
    return studied(folder, TRAIN, TEST, pipeline=ARBITER)


@pytest.fixture(scope="module")
def gate(folder):
    return studied(folder, TRAIN, TEST)


def chances(side):
    return np.array([float(getattr(case, side).partition("@")[2]) ** 2 for case in TEST])


def true_chance(table):
    """Two answers that agree are both right, as the world's slips differ. Otherwise at most one is."""
    closed, rag = chances("closed_book"), chances("rag")
    own = np.where(table.kept == "rag", rag * (1 - closed), closed * (1 - rag)) / (1 - closed * rag)
    return np.where(table.retrieved, np.where(table.never_prediction == table.always_prediction, 1, own), closed)


def test_an_arbiter_undoes_harmful_retrievals_that_its_gate_cannot(arbiter, gate):
    table, metrics = arbiter.table, arbiter.metrics
    assert list(table.retrieved) == list(gate.table.retrieved) and 0.3 < table.retrieved.mean() < 0.9
    assert list(table.prediction) == list(table.always_prediction.where(table.kept == "rag", table.never_prediction))
    assert not (table.kept[~table.retrieved] == "rag").any() and not table.abstained.any()
    assert metrics["gate_accuracy"] == gate.metrics["accuracy"]
    assert metrics["delta_gate_accuracy"] > 0.02
    assert min(metrics["delta_accuracy_lo"], metrics["delta_always_accuracy_lo"]) > 0.05


def test_an_overruled_retrieval_is_still_paid_for_and_on_record(arbiter):
    overruled = arbiter.table[arbiter.table.retrieved & (arbiter.table.kept == "closed_book")]
    assert len(overruled) / len(TEST) == arbiter.metrics["overruled"] > 0.05
    assert {*overruled.lm_calls} == {2} and {*overruled.retriever_calls} == {*map(len, overruled.passage_ids)} == {1}
    events = [step["event"] for step in arbiter.traces[overruled.index[0]]["steps"]]
    assert events == ["generate", "gate", "retrieve", "generate", "arbiter"]


def test_confidence_is_near_the_true_chance_of_being_right(arbiter, gate, folder):
    assert np.abs(arbiter.table.confidence - true_chance(arbiter.table)).mean() < 0.05
    always = studied(folder, TRAIN, TEST, pipeline=ALWAYS)
    assert np.abs(always.table.confidence - chances("rag")).mean() < 0.04
    for findings in (arbiter, gate, always):
        table, metrics = findings.table, findings.metrics
        assert metrics["ece"] == pytest.approx(ragunc.metrics.ece(table.confidence, table.correct))
        assert metrics["brier"] == pytest.approx(brier_score_loss(table.correct, table.confidence))
        assert metrics["confidence_auc"] == pytest.approx(roc_auc_score(table.correct, table.confidence))
        assert metrics["ece"] < 0.06 and metrics["raw_ece"] > 0.12


def test_an_arbiter_that_cannot_tell_the_answers_apart_does_not_choose_by_noise(tmp_path):
    def blind(cases):
        """Each answer keeps its stated probability, and takes the text of another question's."""
        texts = [(c.closed_book.partition("@")[0], c.rag.partition("@")[0]) for c in reversed(cases)]
        return [
            replace(c, closed_book=f"{a}{c.closed_book[-7:]}", rag=f"{b}{c.rag[-7:]}")
            for c, (a, b) in zip(cases, texts, strict=True)
        ]

    findings = studied(tmp_path, blind(TRAIN[:100]), blind(TEST[:60]), pipeline=ARBITER | {"abstain_below": 1.0})
    assert findings.metrics["overruled"] == 0 and findings.metrics["retrieval_rate"] == 1
    assert "no clear gain" in " ".join(findings.warnings)


def test_no_test_label_reaches_an_arbiter(folder):
    honest = studied(folder, TRAIN[:80], TEST[:40], pipeline=ARBITER | {"abstain_below": 0.4})
    relabelled = [replace(case, reference="closedslip") for case in TEST[:40]]
    rigged = studied(folder, TRAIN[:80], relabelled, pipeline=ARBITER | {"abstain_below": 0.4})
    decided = ["retrieved", "kept", "confidence", "abstained"]
    pd.testing.assert_frame_equal(rigged.table[decided], honest.table[decided], check_exact=True)
    assert rigged.files == honest.files and list(rigged.table.correct) != list(honest.table.correct)


def test_without_training_questions_neither_a_question_nor_its_duplicate_calibrates_it(folder):
    test = [*TEST[:60], TEST[0]]
    honest = studied(folder, TRAIN[:2], test, pipeline=ALWAYS).table
    flipped = replace(test[0], reference="nothing" if honest.correct[0] else honest.prediction[0])
    rigged = studied(folder, TRAIN[:2], [flipped, *test[1:60], flipped], pipeline=ALWAYS).table
    assert rigged.correct[0] != honest.correct[0]
    assert list(rigged.confidence[[0, 60]]) == list(honest.confidence[[0, 60]])
    assert (rigged.confidence != honest.confidence).sum() > 40


def test_it_abstains_only_after_looking_and_is_right_more_often_on_the_rest(folder):
    findings = studied(folder, TRAIN[:200], TEST[:300], pipeline=ARBITER | {"abstain_below": 0.7})
    table, metrics = findings.table, findings.metrics
    assert table.abstained.dtype == bool and list(table.abstained) == list(table.confidence < 0.7)
    assert table.retrieved[table.abstained].all() and not table.retrieved.all()
    assert metrics["accuracy"] == pytest.approx(table.correct.mean())
    assert metrics["selective_accuracy"] == pytest.approx(table.correct[~table.abstained].mean())
    assert metrics["selective_accuracy"] > 0.75 > metrics["accuracy"]
    point = pd.DataFrame(findings.tables["risk_coverage"]).query("confidence >= 0.7").iloc[-1]
    assert (point.coverage, point.risk) == pytest.approx(
        (1 - metrics["abstention_rate"], 1 - metrics["selective_accuracy"])
    )
    assert f"abstained on {table.abstained.mean():.0%}" in " ".join(of_run(metrics).notes)


def test_an_empty_answer_is_never_kept_over_a_written_one(tmp_path):
    test = [Case("One?", "truth", "slip@0.01", ""), Case("Two?", "truth", "", "slip@0.01"), Case("Three?", "x", "", "")]
    table = studied(tmp_path, TRAIN[:60], test, pipeline=ARBITER | {"abstain_below": 1.0}).table
    assert list(table.prediction) == ["slip", "slip", ""] and list(table.confidence > 0) == [True, True, False]


def test_risk_and_coverage_by_hand_with_a_tie():
    confidence, right = np.array([0.5, 0.9, 0.5, 0.1]), np.array([True, True, False, False])
    curve = risk_coverage(confidence, right)
    assert np.column_stack(list(curve.values())) == pytest.approx(
        np.array([[0.9, 0.25, 0], [0.5, 0.75, 1 / 3], [0.1, 1, 0.5]])
    )
    assert summarise_confidence(confidence, right, 0, 10, False)["aurc"] == pytest.approx(0.5 / 3 + 0.25 * 0.5)


@pytest.mark.parametrize(("strength", "most"), [(0, 0.035), (2.5, 0.07)])
def test_confidence_follows_signals_only_as_far_as_they_tell_anything(strength, most):
    errors = []
    for draw in map(np.random.default_rng, range(5)):
        table = draw.normal(size=(1400, 14))
        truth = 1 / (1 + np.exp(1 - strength * table[:, 0]))
        signals = {"empty": np.zeros(1400), **{str(n): column for n, column in enumerate(table.T)}}
        training = {name: values[:400] for name, values in signals.items()}
        calibrator = fit_calibrator(training, draw.random(400) < truth[:400], "empty")
        errors.append(np.abs(calibrator.probability(signals) - truth)[400:].mean())
    assert np.mean(errors) < most


@pytest.mark.parametrize(("right", "expected"), [([True] * 9, 0.95), ([False] * 4, 0.1), ([], 0.5)])
def test_a_sample_of_one_outcome_never_claims_certainty(right, expected):
    signals = {"empty": np.zeros(len(right)), "score": np.arange(float(len(right)))}
    calibrator = fit_calibrator(signals, np.array(right, dtype=bool), "empty")
    unseen = {"empty": np.zeros(2), "score": np.array([np.nan, np.inf])}
    assert calibrator.probability(unseen) == pytest.approx([expected] * 2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("pipeline.abstain_below=50", "pipeline.abstain_below=50 is not possible"),
        ("+pipeline.abstain=0.5", "did you mean pipeline.abstain_below"),
        ("classifier=certified", "use pipeline=gated"),
    ],
)
def test_an_impossible_arbiter_is_refused(override, message):
    with pytest.raises(ragunc.UserError, match=message):
        compose_config(["study=adaptive", "pipeline=arbiter", override])
