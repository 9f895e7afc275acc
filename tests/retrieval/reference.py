"""What the BM25 back ends are held to: the formula, and the recall of another implementation."""

import json
from math import log

import numpy as np
import pytest

# Their own stems, and no stop words, so that the formula below needs no analyzer.
WORDS = ["blood", "heart", "liver", "lung", "bone", "skin"]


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


def check_fielded_scores(bench, preset, shortest_title, **options):
    random = np.random.default_rng(0)

    def draw(least, most):
        return list(map(str, random.choice(WORDS, random.integers(least, most))))

    corpus = [(draw(shortest_title, 4), draw(1, 12)) for _ in range(600)]
    retriever = bench.open(preset, as_text(corpus), **options)
    for query in [["blood"], ["lung", "lung"], *(draw(1, 6) for _ in range(10))]:
        fields = np.array([bm25(query, field, 1.2, 0.75) for field in zip(*corpus, strict=True)])
        scores = fields.max(axis=0) + options["other_field_weight"] * fields.min(axis=0)
        for k in (5, 600):
            # By score, not by row: among 600 passages some differ by less than float32 can tell.
            rows = bench.rows(retriever, " ".join(query), k)
            np.testing.assert_allclose(scores[rows], scores[order(scores)[:k]], rtol=2e-6)


def real_questions(real_data, name):
    return list(map(json.loads, (real_data / f"open_qa/questions/{name}_test.jsonl").read_text().splitlines()))


def top_five(bench, retriever, questions):
    found = bench.hits(retriever, [retriever.request(item["question_text"], 5, "") for item in questions])
    return [[passage.id for passage in passages] for passages in found]


def check_recall(bench, retriever, real_data):
    """The data's README gives .695 and .664 for a BM25 without stemming or stop words."""
    for name, published in {"hotpotqa": 0.695, "2wikimultihopqa": 0.664}.items():
        questions = real_questions(real_data, name)
        found = top_five(bench, retriever, questions)
        recalls = [np.isin(item["gold_passage_ids"], ids).mean() for item, ids in zip(questions, found, strict=True)]
        print(f"{retriever.name} on {name}: {np.mean(recalls):.3f}")
        assert np.mean(recalls) == pytest.approx(published, abs=0.03)
