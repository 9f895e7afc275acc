import math

import pytest

from tests.pipelines.methods import play
from tests.pipelines.scripted import QUESTION

DRAFT = "Austen wrote it.@0.01 She was born in Bath.@0.2 So the answer is: Bath."
RECEIVED = {"Bath.": 4.0}
SCORE = 4 / (8 / 5) * 0.8
SCRIPT = [DRAFT, "She was born in Steventon.@0.1 Dropped.", "So the answer is: Steventon."]


def test_under_the_threshold_the_draft_stands_however_doubtful_its_stop_words():
    played = play("dragin", [DRAFT], received={**RECEIVED, "it.": 50.0}, threshold=2.1)
    answer = played.answer
    assert (answer.text, answer.stopped, answer.knows, played.queries) == ("Bath", "answered", True, [])
    assert answer.uncertainty == pytest.approx(SCORE)
    assert (played.cost.lm_calls, answer.lmc_paper) == (2, 1)


def test_a_flagged_sentence_is_written_again_with_passages_and_the_next_draft_has_none():
    query = "author Emma born Austen wrote born"
    played = play("dragin", SCRIPT, received=RECEIVED, hits={query: ["a"]}, reminder="Go on.")
    assert played.queries == [query]
    assert played.model.prompts[1:] == [
        f"[a]\n\nGo on.\n\nQ: {QUESTION}\nA: Austen wrote it.",
        f"Q: {QUESTION}\nA: Austen wrote it. She was born in Steventon.",
    ]
    assert played.events("trigger")[0]["words"] == ["Bath."]
    answer = played.answer
    assert (answer.text, answer.knows, played.passage_ids) == ("Steventon", False, ["a"])
    assert answer.uncertainty == pytest.approx(SCORE)
    assert (played.cost.lm_calls, answer.lmc_paper) == (3 + 3, 3)


def test_the_query_is_the_most_attended_content_words_in_text_order():
    paid = {"the": 9.0, "Bath.": 9.0, "Austen": 5.0, "Emma": 3.0, "wrote": 2.0}
    assert play("dragin", SCRIPT, received=RECEIVED, paid=paid, query_words=2).queries == ["Emma Austen"]


@pytest.mark.parametrize(
    ("drafts", "stopped", "retrievals"),
    [([""], "empty", 0), (["Bath.@0.1", ""], "empty", 1), (["One two.", "Three four five."], "max_tokens", 0)],
)
def test_it_ends_when_the_chain_is_full_or_does_not_grow(drafts, stopped, retrievals):
    played = play("dragin", [*drafts, "Steventon"], threshold=0.5, max_tokens=5)
    assert (played.answer.stopped, played.answer.text) == (stopped, "Steventon")
    assert (played.cost.retriever_calls, played.answer.lmc_paper) == (retrievals, len(drafts))
    assert math.isnan(played.answer.uncertainty) == (drafts == [""])
    assert played.answer.knows == (stopped == "max_tokens")
