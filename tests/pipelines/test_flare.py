import pytest

from tests.pipelines.methods import play
from tests.pipelines.scripted import QUESTION

DOUBTFUL = "Emma is by Austen. She was born@0.95 in Bath.@0.2 So the answer is: Bath.@0.01"
DOUBT = (0.05 + 0.8) / 5


def test_a_confident_draft_stands_and_its_answer_sentence_is_not_judged():
    played = play("flare", [DOUBTFUL], threshold=0.2)
    answer = played.answer
    assert (answer.text, answer.stopped, answer.knows) == ("Bath", "answered", True)
    assert answer.uncertainty == pytest.approx(DOUBT)
    assert (played.queries, played.cost.lm_calls, answer.lmc_paper) == ([QUESTION], 1, 2)


def test_a_doubtful_sentence_is_searched_for_and_written_again_once():
    hits = {QUESTION: ["a"], "She was born in": ["b"]}
    script = [DOUBTFUL, "She was born in Steventon.@0.1 So the answer is: Steventon."]
    played = play("flare", script, hits=hits, reminder="Go on.")
    assert played.queries == [QUESTION, "She was born in"]
    assert played.model.prompts[1] == f"[b]\n\nGo on.\n\nQ: {QUESTION}\nA: Emma is by Austen."
    assert played.events("trigger") == [
        {"event": "trigger", "text": "She was born in Bath.", "score": pytest.approx(DOUBT)}
    ]
    answer = played.answer
    assert (answer.text, answer.knows, played.cost.lm_calls, answer.lmc_paper) == ("Steventon", False, 2, 3)
    assert answer.uncertainty == pytest.approx(DOUBT)


def test_a_sentence_with_no_sure_word_is_searched_for_by_the_question():
    played = play("flare", lambda request: "Bath.@0.2" if "is:" not in request.prompt.text else "Bath")
    assert played.queries == [QUESTION, QUESTION]
    assert (played.answer.stopped, played.answer.text, played.cost.lm_calls) == ("confident", "Bath", 3)


def test_a_full_chain_searches_no_more():
    script = ["One two three. Four five@0.1", "Four five six. Seven.@0.1", "Bath"]
    played = play("flare", script, max_tokens=6)
    assert (played.queries, played.answer.stopped) == ([QUESTION, "Four"], "max_tokens")


@pytest.mark.parametrize("variant", ["paper", "original"])
def test_an_empty_draft_ends_it_and_is_no_sign_of_knowledge(variant):
    played = play("flare", ["", "Bath"], variant=variant)
    answer = played.answer
    assert (answer.stopped, answer.uncertainty, answer.knows, played.queries) == ("empty", 1, False, [QUESTION])


def test_the_original_looks_one_sentence_ahead_without_passages():
    script = [
        "Emma is by Austen.@0.1 Dropped.",
        "She was English.@0.9 Dropped.",
        "She was born@0.7 in Bath.@0.2",
        "She was born in Steventon.@0.1",
        "So the answer is: Steventon.",
    ]
    played = play("flare", script, variant="original", threshold=0.2, mask_threshold=0.6)
    assert played.queries == [QUESTION, "She was born in"]
    assert [prompt.startswith("[") for prompt in played.model.prompts] == [True, False, False, True, False]
    assert played.model.prompts[-1].endswith("A: Emma is by Austen. She was English. She was born in Steventon.")
    assert (played.answer.text, played.answer.knows, played.cost.lm_calls) == ("Steventon", False, 5)
    assert played.answer.uncertainty == pytest.approx(0.1)


@pytest.mark.parametrize("name", ["Panic! At the Disco", "1. FC Köln", "Maj. Dick Winters"])
def test_an_answer_is_not_cut_at_a_mark_inside_it(name):
    assert play("flare", [f"So the answer is: {name}."]).answer.text == name
