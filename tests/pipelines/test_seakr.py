import pytest

from tests.pipelines.methods import play
from tests.pipelines.scripted import QUESTION, piece_of

SURE, UNSURE = -6.5, -1.0
ASKED = f"Q: {QUESTION}\nA:"


def seakr(table, *, otherwise=("", UNSURE), **options):
    """`table` maps (passages, chain so far) to the greedy text, which the samples repeat, and its eigenscore."""

    def entry(prompt):
        passages, _, chain = prompt.partition(ASKED)
        return table.get((passages.replace("\n", ""), chain.strip()), otherwise)

    return play(
        "seakr",
        lambda request: entry(request.prompt.text)[0],
        scatter=lambda prompt: entry(prompt)[1],
        reminder="",
        **{"threshold": -6.0, **options},
    )


def test_a_settled_single_hop_answer_needs_no_retrieval():
    played = seakr({("", ""): ("So the answer is: July 4, 1776.", SURE)})
    answer = played.answer
    assert (answer.text, answer.stopped, answer.knows, played.queries) == ("July 4, 1776", "confident", True, [])
    assert answer.uncertainty == pytest.approx(SURE)
    assert (played.cost.lm_calls, played.cost.sequences, answer.lmc_paper) == (3, 6, 0)


def test_single_hop_keeps_the_passage_that_settles_the_states_most():
    table = {
        ("", ""): ("So the answer is: Paris.", UNSURE),
        ("[a]", ""): ("So the answer is: Bath.", -2),
        ("[b]", ""): ("So the answer is: Steventon.", -4),
        ("[c]", ""): ("So the answer is: Alton.", -3),
    }
    played = seakr(table, hits={QUESTION: ["a", "b", "c"]}, single_hop_passages=3)
    answer = played.answer
    assert (answer.text, answer.knows, played.passage_ids, played.queries) == ("Steventon", False, ["b"], [QUESTION])
    assert answer.uncertainty == pytest.approx(UNSURE)
    assert (played.cost.lm_calls, answer.lmc_paper) == (4 * 3, 3)
    assert seakr(table, hits={}).answer.text == "Paris"


HOPS = {
    ("", ""): ("Emma is by Austen. Dropped.", SURE),
    ("", "Emma is by Austen."): ("Austen@0.1 was truly born@0.2 in rural@0.95 Bath.@0.5", UNSURE),
    ("[a]", "Emma is by Austen."): ("", -6.8),
    ("[b]", "Emma is by Austen."): ("She is from Steventon.", -3),
    ("[c]", "Emma is by Austen."): ("She is from Alton.", -2),
    ("[b]", "Emma is by Austen. She is from Steventon."): ("So the answer is: Dropped.", UNSURE),
    ("Emma is by Austen.She is from Steventon.", ""): ("So the answer is: Steventon.", -3),
    ("[b]", ""): ("So the answer is: Hampshire.", -2),
}
HITS = {"Austen truly born rural": ["a", "b", "c"]}


def test_multi_hop_searches_with_trusted_words_and_ranks_passages_by_the_states():
    played = seakr(HOPS, hits=HITS, passages=3, kit={"multi_hop": True})
    answer = played.answer
    assert (played.queries, played.passage_ids) == (list(HITS), ["b"])
    assert (answer.text, answer.stopped, answer.knows) == ("Steventon", "answered", False)
    assert answer.uncertainty == pytest.approx(SURE)
    assert (answer.lmc_paper, played.cost.lm_calls) == (8, 8 * 3)
    first = next(request for request in played.model.requests if request.kind == "compare_states")
    assert ["".join(map(piece_of, sample)) for sample in first.samples] == [" Emma is by Austen."] * 5


@pytest.mark.parametrize(
    ("text", "score", "expected"), [("Hampshire", -4, "Hampshire"), ("Unknown", -4, "Steventon"), ("X", 0, "Steventon")]
)
def test_the_surer_final_answer_wins_unless_it_gives_up(text, score, expected):
    table = {**HOPS, ("[b]", ""): (f"So the answer is: {text}.", score)}
    assert seakr(table, hits=HITS, passages=3, hops="multi").answer.text == expected


@pytest.mark.parametrize(
    ("otherwise", "options", "stopped", "queries"),
    [
        (("Austen wrote.", SURE), {"max_steps": 3}, "max_steps", []),
        (("So the answer is: Bath.", UNSURE), {}, "answered", []),
        (("Austen wrote.", UNSURE), {"max_passages": 1}, "max_passages", ["Austen wrote"]),
        (("Austen wrote.", UNSURE), {}, "repeated_query", ["Austen wrote"]),
        (("Bath.@0.1", UNSURE), {"hits": {}}, "no_new_passage", ["author Emma born"]),
        (("", SURE), {}, "empty", ["author Emma born"]),
    ],
)
def test_multi_hop_stop_rules(otherwise, options, stopped, queries):
    played = seakr({}, otherwise=otherwise, hops="multi", **options)
    assert (played.answer.stopped, played.queries, played.answer.knows) == (stopped, queries, not queries)
    if stopped == "max_steps":
        assert len(played.events("accept")) == 3


def test_a_kept_passage_is_not_tried_again():
    table = {("", ""): ("One.", UNSURE), ("[a]", ""): ("Two.", SURE), ("[a]", "Two."): ("Three.", UNSURE)}
    played = seakr(table, hops="multi", hits={"One": ["a"], "Three": ["a"]})
    assert (played.answer.stopped, played.queries, played.passage_ids) == ("no_new_passage", ["One", "Three"], ["a"])


def test_empty_samples_are_left_out():
    played = play("seakr", lambda request: "So the answer is: Bath." * (request.index % 2 == 0), hits={})
    assert [len(request.samples) for request in played.model.requests if request.kind == "compare_states"] == [3]
