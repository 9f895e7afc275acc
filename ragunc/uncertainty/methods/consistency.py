"""Scores from how far the model's possible answers agree."""

from ragunc.uncertainty.declaration import Stats, estimator
from ragunc.uncertainty.methods import polygraph

_of_graph = estimator(needs=["sample_texts", "semantic_matrix_entail"], higher="uncertain", family="consistency")


@_of_graph
def deg_mat(stats: Stats) -> float:
    return polygraph.score("DegMat", stats)


@_of_graph
def eccentricity(stats: Stats) -> float:
    return polygraph.score("Eccentricity", stats)


@_of_graph
def eig_val_laplacian(stats: Stats) -> float:
    return polygraph.score("EigValLaplacian", stats)


@estimator(needs=["sample_texts"], higher="uncertain", family="consistency")
def lex_similarity(stats: Stats) -> float:
    return polygraph.score("LexicalSimilarity", stats)


@estimator(needs=["sample_texts", "semantic_links"], higher="uncertain", family="consistency")
def num_sem_sets(stats: Stats) -> float:
    # It reads its two matrices only to find these links, which take about half as many judgements.
    links = stats["semantic_links"]
    matrices = {"semantic_matrix_entail": links, "semantic_matrix_contra": ~links}
    return polygraph.score("NumSemSets", {**stats, **matrices})


@estimator(
    needs=["sample_texts", "sample_log_probs", "semantic_classes_entail"], higher="uncertain", family="consistency"
)
def semantic_entropy(stats: Stats) -> float:
    return polygraph.score("SemanticEntropy", stats)


@estimator(
    needs=["greedy_tokens", "greedy_tokens_alternatives", "greedy_tokens_alternatives_nli"],
    higher="uncertain",
    family="consistency",
)
def ccp(stats: Stats) -> float:
    return polygraph.score("ClaimConditionedProbability", stats)
