"""What a comparison has too few runs to show."""

from collections.abc import Iterator

from ragunc.reporting.adaptive.commands import lacking
from ragunc.reporting.adaptive.comparisons import Comparison
from ragunc.reporting.adaptive.entries import importances
from ragunc.reporting.adaptive.ranks import FEWEST_METHODS, FEWEST_RUNS
from ragunc.reporting.adaptive.recall import DEPTHS
from ragunc.reporting.blocks import Note

_CLASSIFIERS = "logreg,tree,knn,mlp"


def missing(comparison: Comparison, shown: set[str]) -> Iterator[Note]:
    """`shown` names the tables and figures that were made."""
    analyses = {
        "self_knowledge": "self-knowledge and the gates' curves need a gate",
        "overview": f"mean ranks need {FEWEST_METHODS} methods on the same questions",
        "correlations": f"correlations between metrics need {FEWEST_RUNS} runs that decide whether to retrieve",
    }
    needs = [text for name, text in analyses.items() if f"{comparison.stem}_{name}" not in shown]
    weighed = any(importances(entry.record) for entry in comparison.gates)
    wants_hybrid = not weighed and not comparison.multiple_choice
    if wants_hybrid:
        needs.append("feature importances need a gate fitted on several scores")
    text = f"Not shown yet: {'; '.join(needs)}."
    if comparison.setting["study"] == "evaluate":
        if needs:
            record = comparison.entries[0].record
            files = {} if "always_accuracy" in record.metrics else {"rag_answers": "RAG_ANSWERS_FILE"}
            text += " Give files of scores: one with a single score, and one with several."
            yield lacking(comparison, text, **files, scores="ONE_SCORE_FILE,SCORES_FILE", classifier=_CLASSIFIERS)
        return
    if needs:
        scores = "mean_entropy,max_probability,margin" + (",hybrid" if wants_hybrid else "")
        only_hybrid = wants_hybrid and len(needs) == 1
        yield lacking(
            comparison, text, **{"ue": "hybrid"} if only_hybrid else {"ue": scores, "classifier": _CLASSIFIERS}
        )
    end_to_end = {entry.pipeline for entry in comparison.entries} - {"gated", "arbiter", "never", "always"}
    if not end_to_end and not comparison.multiple_choice:
        text = "No end-to-end pipeline was run to compare with. They need prompt=cot, and so must a gate beside them."
        yield lacking(comparison, text, pipeline="gated,ircot,flare,dragin", prompt="cot")
    judged = [entry for entry in comparison.entries if "recall_at_1" in entry.metrics]
    if not judged:
        text = "Recall and MRR need questions that name their gold passages, and a corpus that holds those."
        yield lacking(comparison, text, **{"pipeline": "always", "dataset.columns.gold_ids": "COLUMN"})
    elif not any(f"recall_at_{DEPTHS[-1]}" in entry.metrics for entry in judged):
        text = f"Recall and MRR at {DEPTHS[-1]} need that many passages, which makes a setting of its own."
        yield lacking(comparison, text, pipeline="always", top_k=str(DEPTHS[-1]))
