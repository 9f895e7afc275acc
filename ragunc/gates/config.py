"""The `classifier` group."""

from typing import Any, Literal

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

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that this classifier reads."""
        used = {"tree": {"max_depth"}, "knn": {"neighbours"}, "mlp": {"hidden_layers"}}
        return self.model_dump(mode="json", include=None if self.name == "best" else {"name", *used.get(self.name, ())})
