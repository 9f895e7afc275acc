"""Out-of-fold gates on the Llama-3.1-8B answers and SeaKR scores that Moskvoretskii et al. published.

python benchmarks/published_gates.py DATA_DIR

DATA_DIR is the folder that the tests read through RAGUNC_TEST_DATA. The script prints a Markdown table.
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ragunc

DATASETS = {"nq": "NQ", "squad": "SQuAD"}
SCORES = ("eigen_score", "perplexity", "ln_entropy", "energy_score")
CLASSIFIERS = ("logreg", "tree", "knn", "mlp")
LEARNT = [f"{name} classifier.target={target}" for name in CLASSIFIERS for target in ("wrong", "helps")]
GATES = [
    *((SCORES[:1], gate) for gate in ("threshold", *LEARNT, "best", "threshold classifier.budget=0.5")),
    *((SCORES, gate) for gate in (*LEARNT, "best", "logreg classifier.budget=0.5")),
    *(((score,), "certified") for score in SCORES),
    (SCORES, "certified"),
    (SCORES[:1], "certified classifier.tolerance=0.05"),
]


def evaluate(data: Path, dataset: str, scores: tuple[str, ...], gate: str, work: Path) -> dict[str, Any]:
    folder = data / "published" / dataset / "test"
    # The scores have no ids, and stand in the order of the gold answers.
    ids = json.loads((folder / "ground_truth.json").read_text("utf-8"))
    rows = map(json.loads, (folder / "seakr_direct.jsonl").read_text("utf-8").splitlines())
    joined = [{"id": key, **{name: row[name] for name in scores}} for key, row in zip(ids, rows, strict=True)]
    (work / "scores.jsonl").write_text("\n".join(map(json.dumps, joined)), "utf-8")
    paths = {
        "dataset.path": data / "open_qa" / "questions" / f"{dataset}_test.jsonl",
        "answers": folder / "no_retrieval.json",
        "rag_answers": folder / "one_retrieval.json",
        "scores": work / "scores.jsonl",
        "output_dir": work,
        "cache_dir": work / "cache",
    }
    overrides = ["study=evaluate", "dataset=file", "tracking.enabled=false", *f"classifier={gate}".split()]
    return ragunc.run_experiment([*overrides, *(f"{key}='{path}'" for key, path in paths.items())]).metrics


def papers_best(data: Path, dataset: str, reference: dict[str, Any]) -> tuple[list[str], str]:
    """The best test score among all of the paper's uncertainty methods and classifiers, and whose it is."""
    with (data / "published" / "aggregate_results.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["Dataset"] == dataset and float(row["is_baseline"]) == 0]
    best = max(rows, key=lambda row: (float(row["In-Accuracy_init_mean"]), -float(row["Retrieval Calls"])))
    accuracy, rate = float(best["In-Accuracy_init_mean"]), float(best["Retrieval Calls"])
    blind = rate * reference["always_in_accuracy"] + (1 - rate) * reference["never_in_accuracy"]
    return [f"{accuracy:.3f}", f"{rate:.2f}", f"{blind:.3f}"], f"{best['Feature']} with {best['Classifier']}"


def cells(metrics: dict[str, Any]) -> list[str]:
    """A star marks a difference from the random gate whose 95% interval leaves out zero."""
    clear = metrics["delta_random_in_accuracy_lo"] > 0 or metrics["delta_random_in_accuracy_hi"] < 0
    return [
        f"{metrics['in_accuracy']:.3f}{'*' if clear else ''}",
        f"{metrics['retrieval_rate']:.2f}",
        f"{metrics['random_in_accuracy']:.3f}",
    ]


def table(data: Path, work: Path) -> Iterator[list[str]]:
    columns = [column for title in DATASETS.values() for column in (f"{title} In-Accuracy", "Retrievals", "Random")]
    yield ["Scores", "Gate", *columns]
    yield ["---"] * (2 + len(columns))
    references = {dataset: evaluate(data, dataset, *GATES[0], work) for dataset in DATASETS}
    for policy, rate in (("never", "0.00"), ("always", "1.00")):
        figures = [f"{metrics[f'{policy}_in_accuracy']:.3f}" for metrics in references.values()]
        yield ["", policy.title(), *(cell for figure in figures for cell in (figure, rate, ""))]
    best, whose = zip(*(papers_best(data, *each) for each in references.items()), strict=True)
    yield ["the paper's", f"Chosen on the test set ({'; '.join(whose)})", *(cell for each in best for cell in each)]
    for scores, gate in GATES:
        figures = [cell for dataset in DATASETS for cell in cells(evaluate(data, dataset, scores, gate, work))]
        yield ["all four" if scores == SCORES else f"`{scores[0]}`", f"`{gate.replace('classifier.', '')}`", *figures]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    folder = parser.parse_args().data.resolve()
    if not (folder / "published").is_dir():
        parser.error(f"{folder} has no folder named published.")
    with tempfile.TemporaryDirectory() as scratch:
        for line in table(folder, Path(scratch)):
            print(f"| {' | '.join(line)} |", flush=True)
