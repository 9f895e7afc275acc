import json
from math import log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ragunc.errors import UserError

# Their own stems, and no stop words, so that the formula below needs no analyzer.
WORDS = ["blood", "heart", "liver", "lung", "bone", "skin"]
words = st.lists(st.sampled_from(WORDS), min_size=1, max_size=8)
corpora = st.lists(st.tuples(st.lists(st.sampled_from(WORDS), max_size=3), words), min_size=1, max_size=12)


def bm25(query, documents, k1, b):
    """Lucene's formula."""
    scores = np.zeros(len(documents))
    mean_length = np.mean([len(document) for document in documents])
    for term in query:
        holders = [row for row, document in enumerate(documents) if term in document]
        idf = log(1 + (len(documents) - len(holders) + 0.5) / (len(holders) + 0.5))
        for row in holders:
            count = documents[row].count(term)
            scores[row] += idf * count / (count + k1 * (1 - b + b * len(documents[row]) / mean_length))
    return scores


def order(scores):
    return sorted(np.flatnonzero(scores), key=lambda row: (-round(scores[row], 9), row))


def as_text(corpus):
    return [(" ".join(title), " ".join(text)) for title, text in corpus]


@settings(max_examples=20)
@given(corpus=corpora, query=words, k1=st.sampled_from([1.2, 1.5]), b=st.sampled_from([0.4, 0.75]))
def test_bm25_follows_the_formula(shared_bench, corpus, query, k1, b):
    retriever = shared_bench.open("bm25", as_text(corpus), k1=k1, b=b)
    expected = order(bm25(query, [title + text for title, text in corpus], k1, b))
    assert shared_bench.rows(retriever, " ".join(query), 99) == expected


@pytest.mark.parametrize("weight", [0, 0.5, 1])
def test_tantivy_scores_the_better_field_plus_a_share_of_the_other(bench, weight):
    random = np.random.default_rng(0)

    def draw(least, most):
        return list(map(str, random.choice(WORDS, random.integers(least, most))))

    corpus = [(draw(0, 4), draw(1, 12)) for _ in range(600)]
    retriever = bench.open("tantivy", as_text(corpus), other_field_weight=weight)
    for query in [["blood"], ["lung", "lung"], *(draw(1, 6) for _ in range(10))]:
        fields = np.array([bm25(query, field, 1.2, 0.75) for field in zip(*corpus, strict=True)])
        scores = fields.max(axis=0) + weight * fields.min(axis=0)
        for k in (5, 600):
            # By score, not by row: among 600 passages some differ by less than float32 can tell.
            rows = bench.rows(retriever, " ".join(query), k)
            np.testing.assert_allclose(scores[rows], scores[order(scores)[:k]], rtol=2e-6)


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


def test_bm25_refuses_a_corpus_without_terms(bench):
    with pytest.raises(UserError, match="stop words"):
        bench.open("bm25", [("", "It is a")]).prepare()


@pytest.mark.parametrize("preset", ["bm25", "tantivy"])
def test_recall_on_real_questions_is_that_of_another_bm25(bench, real_data, preset):
    """The data's README gives .695 and .664 for a BM25 without stemming or stop words."""
    retriever = bench.open(preset, real_data / "corpora/wiki_paragraphs.jsonl.gz")
    for name, published in {"hotpotqa": 0.695, "2wikimultihopqa": 0.664}.items():
        lines = (real_data / f"open_qa/questions/{name}_test.jsonl").read_text().splitlines()
        questions = list(map(json.loads, lines))
        found = bench.hits(retriever, [retriever.request(item["question_text"], 5, "") for item in questions])
        recalls = [
            np.isin(item["gold_passage_ids"], [passage.id for passage in passages]).mean()
            for item, passages in zip(questions, found, strict=True)
        ]
        assert np.mean(recalls) == pytest.approx(published, abs=0.03)
