"""Scores from how unusual the model's hidden states are. Each fits a density, and returns the distance from it."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from ragunc.uncertainty.declaration import Stats, estimator
from ragunc.uncertainty.methods import polygraph

Distance = Callable[[np.ndarray], float]
RDE_COMPONENTS = 100


@estimator(needs=["train_embeddings"], higher="uncertain", family="internal")
def md(stats: Stats, *, shrinkage: float = 0.0) -> Distance:
    return _mahalanobis(stats["train_embeddings"], shrinkage)


@estimator(needs=["train_embeddings", "background_embeddings"], higher="uncertain", family="internal")
def rmd(stats: Stats, *, shrinkage: float = 0.0) -> Distance:
    from_training = _mahalanobis(stats["train_embeddings"], shrinkage)
    from_background = _mahalanobis(stats["background_embeddings"], shrinkage)
    return lambda embedding: from_training(embedding) - from_background(embedding)


@estimator(needs=["train_embeddings"], higher="uncertain", family="internal")
def rde(stats: Stats) -> Distance:
    from lm_polygraph.estimators.rde import MCD_covariance
    from sklearn.decomposition import KernelPCA

    rows = stats["train_embeddings"]
    # lm-polygraph always keeps 100 components, and a robust covariance needs about twice as many rows as that.
    components = min(RDE_COMPONENTS, max(1, len(np.unique(rows, axis=0)) // 2))
    fitted = polygraph.make("RDESeq")
    fitted.pca = KernelPCA(n_components=components, kernel="rbf", random_state=42)
    with redirect_stdout(io.StringIO()):  # It prints a banner whenever it widens its support.
        fitted.MCD = MCD_covariance(fitted.pca.fit_transform(rows))
    fitted.is_fitted = True
    return _one_at_a_time(fitted, rows)


def _mahalanobis(rows: np.ndarray, shrinkage: float) -> Distance:
    fitted = polygraph.make("MahalanobisDistanceSeq")
    if shrinkage:
        import torch
        from sklearn.covariance import shrunk_covariance

        covariance = shrunk_covariance(np.cov(rows, rowvar=False), shrinkage)
        fitted.centroid = torch.from_numpy(rows.mean(axis=0))
        fitted.sigma_inv = torch.from_numpy(np.linalg.inv(covariance)).float()
        fitted.is_fitted = True
    return _one_at_a_time(fitted, rows)


def _one_at_a_time(density: Any, rows: np.ndarray) -> Distance:
    """So that rounding can't make one question's score depend on the questions around it."""

    def distance(embedding: np.ndarray) -> float:
        return float(density({"embeddings_decoder": embedding[None], "train_embeddings_decoder": rows})[0])

    # lm-polygraph fits at its first call, and a fit that fails should fail once.
    distance(rows[0])
    return distance
