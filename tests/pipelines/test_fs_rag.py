import pytest

from tests.pipelines.methods import play
from tests.pipelines.scripted import QUESTION


def test_every_sentence_gets_passages_of_its_own():
    hits = {QUESTION: ["a"], "Emma is by Austen.": ["b"]}
    script = ["Emma is by Austen. She is French.", "So the answer is: Steventon."]
    played = play("fs_rag", script, hits=hits, reminder="Go on.")
    assert played.queries == [QUESTION, "Emma is by Austen."]
    assert played.model.prompts[1] == f"[b]\n\nGo on.\n\nQ: {QUESTION}\nA: Emma is by Austen."
    answer = played.answer
    assert (answer.text, answer.stopped, answer.uncertainty, answer.knows) == ("Steventon", "answered", 2, False)
    assert (played.cost.lm_calls, answer.lmc_paper, played.passage_ids) == (2, 2, ["a", "b"])


@pytest.mark.parametrize(
    ("drafts", "stopped", "kept"),
    [
        (["One two three four.", "Five six seven."], "max_tokens", "One two three four. Five six seven."),
        (["One.", ""], "empty", "One."),
        (["One.", "Q: Who else? A: So the answer is: Bath."], "empty", "One."),
        (["One.", "So the answer is:"], "answered", "One."),
        (["One.", "So the answer is: North East Hampshire."], "answered", "One."),
    ],
    ids=["full", "silent", "another question", "marker alone", "answer cut short"],
)
def test_without_a_whole_answer_the_model_is_asked_for_one(drafts, stopped, kept):
    played = play("fs_rag", [*drafts, "Steventon."], max_tokens=6)
    assert played.model.prompts[-1].endswith(f"\nA: {kept} So the answer is:")
    assert played.model.requests[-1].max_new_tokens == 20
    assert (played.answer.text, played.answer.stopped) == ("Steventon", stopped)
    assert (played.cost.retriever_calls, played.cost.lm_calls, played.answer.lmc_paper) == (2, 3, 2)
