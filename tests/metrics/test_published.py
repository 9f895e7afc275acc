"""The answers that Moskvoretskii et al. published give the cells of their tables."""

import json
from functools import cache

import pytest

from ragunc.metrics.answers import empty_references
from ragunc.metrics.policy_summary import Grades, summarise_policy

SETS = ("nq", "squad", "2wikimultihopqa", "hotpotqa")
# EM, F1 and In-Accuracy on each of SETS.
TEST_CELLS = {
    ("no_retrieval", "paper"): ".386 .495 .446  .156 .249 .176  .302 .371 .318  .280 .372 .286",
    ("one_retrieval", "paper"): ".388 .506 .496  .252 .389 .312  .302 .396 .374  .386 .497 .410",
    ("ircot", "paper"): ".392 .502 .478  .210 .341 .268  .362 .460 .454  .414 .516 .438",
    ("adaptive_rag", "paper"): ".388 .505 .496  .238 .366 .286  .384 .471 .454  .396 .499 .414",
    ("no_retrieval", "squad"): ".384 .492 .448  .154 .244 .182  .302 .371 .322  .280 .369 .286",
    ("one_retrieval", "squad"): ".382 .502 .490  .254 .382 .316  .302 .398 .386  .384 .493 .408",
}


def row(cells, dataset):
    return [float(cell) for cell in cells.split("  ")[SETS.index(dataset)].split()]


def rounded(summary, names, digits=3):
    return [round(summary[name], digits) for name in names.split()]


@cache
def read(folder, name):
    if name.endswith(".jsonl"):
        return [json.loads(line) for line in (folder / name).read_text(encoding="utf-8").splitlines()]
    return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))


def in_order(folder, by_id):
    return [by_id[key] for key in read(folder, "ground_truth")]


@cache
def grades(folder, name, normalisation="paper"):
    answers = [each["prediction"] if name == "adaptive_rag" else each for each in in_order(folder, read(folder, name))]
    return Grades.of(answers, read(folder, "ground_truth").values(), normalisation)


def summary_of(folder, **arguments):
    never = grades(folder, "no_retrieval")
    return summarise_policy(0, final=never, never=never, always=grades(folder, "one_retrieval"), **arguments)


@pytest.fixture(params=SETS)
def folder(request, real_data):
    return real_data / "published" / request.param / "test"


@pytest.mark.parametrize(("name", "normalisation"), TEST_CELLS)
def test_answer_cells(folder, name, normalisation):
    summary = summarise_policy(0, final=grades(folder, name, normalisation))
    assert rounded(summary, "em f1 in_accuracy") == row(TEST_CELLS[name, normalisation], folder.parent.name)


def test_ideal_cells(folder):
    cells = ".504 .613 .608 .554  .300 .430 .360 .824  .448 .534 .500 .682  .436 .545 .460 .714"
    assert rounded(summary_of(folder), "ideal_em ideal_f1 ideal_in_accuracy ideal_rc") == row(cells, folder.parent.name)


def test_training_split(folder):
    train = folder.with_name("train")
    cells = ".390 .456 .552 .466  .178 .288 .346 .286  .282 .344 .446 .456  .298 .400 .464 .474"
    found = rounded(summary_of(train), "never_in_accuracy always_in_accuracy ideal_in_accuracy")
    assert [*found, grades(train, "ircot").in_accuracy.mean()] == row(cells, folder.parent.name)


def test_adaptive_rag_self_knowledge(folder):
    routes = in_order(folder, read(folder, "adaptive_rag"))
    summary = summary_of(
        folder,
        retrieved=[route["option"] != "A" for route in routes],
        uncertainty=[-float(route["probas"].split(",")[0]) for route in routes],
        per_question={"rc": [route["stepNum"] for route in routes]},
    )
    decisions = ".566 .006 .428 .976  .728 .144 .128 .968  .724 .124 .152 2.642  .708 .112 .180 2.342"
    scores = ".0608 .5353  .1012 .5767  .3389 .7101  .1889 .6207"
    assert rounded(summary, "sk_accuracy overconfidence underconfidence rc") == row(decisions, folder.parent.name)
    assert rounded(summary, "sk_corr sk_auc", 4) == row(scores, folder.parent.name)


def test_seakr_self_knowledge(folder):
    if folder.parent.name in ("nq", "squad"):
        scores = [record["eigen_score"] for record in read(folder, "seakr_direct.jsonl")]
    else:
        by_id = {record["qid"]: record["last_step_eigen_score"] for record in read(folder, "seakr_scores.jsonl")}
        scores = in_order(folder, by_id)
    cells = ".2368 .6375 0  .3580 .7714 0  -.2227 .3620 4  .0754 .5482 0"
    summary = summary_of(folder, uncertainty=scores)
    assert rounded(summary, "sk_corr sk_auc sk_unscored", 4) == row(cells, folder.parent.name)


def test_the_one_empty_reference_of_hotpotqa_is_found(real_data):
    gold = read(real_data / "published/hotpotqa/train", "ground_truth")
    assert [key for key, references in gold.items() if empty_references(references)] == ["5ae4988655429970de88d9c1"]
