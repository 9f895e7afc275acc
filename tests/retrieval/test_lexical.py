from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ragunc.errors import UserError
from tests.retrieval.reference import WORDS, as_text, bm25, check_fielded_scores, check_recall, order

words = st.lists(st.sampled_from(WORDS), min_size=1, max_size=8)
corpora = st.lists(st.tuples(st.lists(st.sampled_from(WORDS), max_size=3), words), min_size=1, max_size=12)


@settings(max_examples=20)
@given(corpus=corpora, query=words, k1=st.sampled_from([1.2, 1.5]), b=st.sampled_from([0.4, 0.75]))
def test_bm25_follows_the_formula(shared_bench, corpus, query, k1, b):
    retriever = shared_bench.open("bm25", as_text(corpus), k1=k1, b=b)
    expected = order(bm25(query, [title + text for title, text in corpus], k1, b))
    assert shared_bench.rows(retriever, " ".join(query), 99) == expected


@pytest.mark.parametrize("weight", [0, 0.5, 1])
def test_tantivy_scores_the_better_field_plus_a_share_of_the_other(bench, weight):
    check_fielded_scores(bench, "tantivy", shortest_title=0, other_field_weight=weight)


def test_tantivy_reads_possessives_and_single_letters(bench):
    retriever = bench.open("tantivy", [("", "Crohn’s disease"), ("", "Protein S"), ("", "It's 3.14"), ("", "14 or 3")])
    assert bench.rows(retriever, "Crohn's", 9) == bench.rows(retriever, "crohn", 9) == [0]
    assert bench.rows(retriever, "s", 9) == [1]
    assert bench.rows(retriever, "3.14", 9) == [2]
    assert bench.rows(retriever, "it's", 9) == []


def test_tantivy_can_drop_question_words(bench):
    corpus = [("The Who", "What a band does"), ("Hamlet", "A play")]
    query = "Who does what's in Hamlet?"
    assert bench.rows(bench.open("tantivy", corpus), query, 9) == [0, 1]
    assert bench.rows(bench.open("tantivy", corpus, drop_question_words=True), query, 9) == [1]


def test_tantivy_can_drop_identical_texts_and_still_finds_k(bench):
    corpus = [("", "blood")] * 150 + [("", "blood cells")]
    assert bench.rows(bench.open("tantivy", corpus), "blood", 2) == [0, 1]
    assert bench.rows(bench.open("tantivy", corpus, drop_duplicates=True), "blood", 2) == [0, 150]


def test_bm25_warns_ahead_when_memory_is_short(bench, monkeypatch, caplog):
    bench.open("bm25", [("", "blood " * 100)]).prepare()
    assert not caplog.records
    monkeypatch.setattr("ragunc.models.devices.memory_bytes", lambda _: 2000)
    bench.open("bm25", [("", "heart " * 100)]).prepare()
    assert "retriever=tantivy" in caplog.text


@pytest.mark.parametrize("limit", [{"MEM_PER_NODE": "2"}, {"MEM_PER_CPU": "1", "CPUS_ON_NODE": "2"}])
def test_bm25_warns_against_a_slurm_job_s_limit_before_it_indexes(bench, monkeypatch, caplog, limit):
    for name, value in limit.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setattr("ragunc.retrieval.bm25._tokenize", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        bench.open("bm25", [("", "heart " * 50_000)]).prepare()
    assert "retriever=tantivy" in caplog.text


def test_bm25_refuses_a_corpus_without_terms(bench):
    with pytest.raises(UserError, match="stop words"):
        bench.open("bm25", [("", "It is a")]).prepare()


@pytest.mark.parametrize("preset", ["bm25", "tantivy"])
def test_recall_on_real_questions_is_that_of_another_bm25(bench, real_data, preset):
    check_recall(bench, bench.open(preset, real_data / "corpora/wiki_paragraphs.jsonl.gz"), real_data)
