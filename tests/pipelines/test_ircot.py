import pytest

from tests.pipelines.methods import play
from tests.pipelines.scripted import QUESTION


def test_each_fact_is_the_next_query_and_the_answer_is_written_afresh():
    hits = {QUESTION: ["a", "b"], "Emma is by J. Austen.": ["b", "c"]}
    script = ["Emma is by J. Austen. She is French.", "So the answer is: Bath.", "So the answer is: Steventon."]
    played = play("ircot", script, hits=hits)
    assert played.queries == [QUESTION, "Emma is by J. Austen."]
    assert played.model.prompts == [
        f"[a]\n[b]\n\nQ: {QUESTION}\nA:",
        f"[a]\n[b]\n[c]\n\nQ: {QUESTION}\nA: Emma is by J. Austen.",
        f"[a]\n[b]\n[c]\n\nQ: {QUESTION}\nA:",
    ]
    answer = played.answer
    assert (answer.text, answer.stopped, answer.uncertainty, answer.knows) == ("Steventon", "answered", 2, False)
    assert (played.cost.lm_calls, answer.lmc_paper, played.cost.retriever_calls) == (3, 2, 2)


@pytest.mark.parametrize(
    ("sentence", "is_query"),
    [
        ("Thus, she is English.", False),
        ("So she is English.", False),
        ("Her age was 1817 - 1775 = 42.", False),
        ("Southampton was her home.", True),
        ("She lived 1775-1817.", True),
    ],
)
def test_an_inference_is_no_query(sentence, is_query):
    played = play("ircot", lambda request: sentence if "Austen" in request.prompt.text else "Austen wrote it.", hits={})
    assert played.queries[1:3] == ["Austen wrote it.", sentence if is_query else "Austen wrote it."]


def test_a_full_pool_takes_no_more_though_retrieval_goes_on():
    played = play("ircot", ["One.", "Two.", "Three.", "Nothing."], max_passages=3, max_sentences=3)
    assert played.queries == [QUESTION, "One.", "Two."]
    assert played.passage_ids == [f"{QUESTION}#1", f"{QUESTION}#2", "One.#1"]
    assert (played.answer.stopped, played.answer.text, played.cost.lm_calls) == ("max_sentences", "Nothing.", 4)


def test_an_empty_sentence_ends_it():
    played = play("ircot", [""])
    assert (played.answer.stopped, played.cost.retriever_calls, played.cost.lm_calls) == ("empty", 1, 2)
