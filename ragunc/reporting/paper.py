"""What Moskvoretskii et al. ran, in the order of their tables."""

PAPER_DATASETS = ("nq", "squad", "triviaqa", "2wiki", "hotpotqa", "musique")
PAPER_CLASSIFIERS = ("threshold", "logreg", "tree", "knn", "mlp")
PAPER_METHODS = ("eig_val_laplacian", "lex_similarity", "max_entropy", "mean_entropy", "sar")
"""The five that Table 1 and section 6 show."""
