"""The `classifier` group."""

from typing import Literal

from pydantic import Field, PositiveInt

from ragunc.settings import Settings

ClassifierName = Literal["logreg", "threshold", "tree", "knn", "mlp", "best"]


class ClassifierConfig(Settings):
    """The defaults are the settings of Moskvoretskii et al."""

    name: ClassifierName = "logreg"
    max_depth: PositiveInt = 3
    neighbours: PositiveInt = 15
    hidden_layers: tuple[PositiveInt, ...] = Field(default=(64, 64), min_length=1)
    folds: int = Field(default=5, ge=2)
    """For choosing `best`, and for out-of-fold results."""
