"""A fitted gate to and from plain JSON data. Loading runs no code, and the loaded gate repeats every decision."""

from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from ragunc.errors import UserError
from ragunc.gates.config import ClassifierName, Target
from ragunc.gates.gate import FittedGate
from ragunc.gates.guarantee import Guarantee
from ragunc.gates.predictors import Constant, Neighbours, Network, Predictor, Threshold, Tree
from ragunc.gates.scaling import Scale

_Share = Annotated[float, Field(ge=0, le=1)]


def gate_to_data(gate: FittedGate) -> dict[str, Any]:
    """Dictionaries, lists, text and finite numbers alone. The order of keys carries no meaning."""
    return {
        "classifier": gate.classifier,
        "target": gate.target,
        "names": list(gate.names),
        "scales": [{"name": name, **asdict(scale)} for name, scale in gate.scales.items()],
        "sign": gate.sign,
        "predictor": {"kind": type(gate.predictor).__name__.lower(), **_plain(vars(gate.predictor))},
        "boundary": gate.boundary,
        "guarantee": gate.guarantee and asdict(gate.guarantee),
        "importances": dict(gate.importances),
        "warnings": list(gate.warnings),
        "metrics": dict(gate.metrics),
    }


def gate_from_data(data: Any, source: str = "The stored gate") -> FittedGate:
    """`source` names the data in the error for a gate that is damaged."""
    try:
        stored = _Gate.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "gate"
        reason = problem["msg"].removeprefix("Value error, ")
        raise UserError(f"{source} is damaged ({place}: {reason}): copy it again, or fit it again.") from error
    return FittedGate(
        stored.classifier,
        tuple(stored.names),
        {scale.name: Scale(**scale.model_dump(exclude={"name"})) for scale in stored.scales},
        stored.sign,
        stored.predictor.build(),
        stored.importances,
        tuple(stored.warnings),
        stored.metrics,
        stored.target,
        stored.boundary,
        Guarantee(**stored.guarantee.model_dump()) if stored.guarantee else None,
    )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, tuple) else np.asarray(value).tolist()


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class _Constant(_Stored):
    kind: Literal["constant"]
    retrieve: bool

    def reads(self, width: int) -> bool:
        return True

    def build(self) -> Predictor:
        return Constant(self.retrieve)


class _Threshold(_Stored):
    kind: Literal["threshold"]
    cut: float

    def reads(self, width: int) -> bool:
        return width == 1

    def build(self) -> Predictor:
        return Threshold(self.cut)


class _Network(_Stored):
    kind: Literal["network"]
    weights: list[list[list[float]]]
    biases: list[list[float]]

    def reads(self, width: int) -> bool:
        sizes = [width, *map(len, self.biases)]
        shapes = [(len(layer), set(map(len, layer))) for layer in self.weights]
        return bool(shapes) and sizes[-1] == 1 and shapes == [(rows, {columns}) for rows, columns in pairwise(sizes)]

    def build(self) -> Predictor:
        return Network(tuple(map(np.array, self.weights)), tuple(map(np.array, self.biases)))


class _Tree(_Stored):
    kind: Literal["tree"]
    feature: list[int]
    cut: list[float]
    left: list[int]
    right: list[int]
    share_wrong: list[_Share]

    def reads(self, width: int) -> bool:
        size = len(self.cut)
        if not size or {len(self.feature), len(self.left), len(self.right), len(self.share_wrong)} != {size}:
            return False
        # Children come after their parent, so no path can loop.
        return all(
            left == right == -1 or (node < left < size and node < right < size and 0 <= feature < width)
            for node, (feature, left, right) in enumerate(zip(self.feature, self.left, self.right, strict=True))
        )

    def build(self) -> Predictor:
        return Tree(*(np.array(each) for each in (self.feature, self.cut, self.left, self.right, self.share_wrong)))


class _Neighbours(_Stored):
    kind: Literal["neighbours"]
    points: list[list[float]]
    wrong: list[bool]
    k: PositiveInt

    def reads(self, width: int) -> bool:
        return self.k <= len(self.points) == len(self.wrong) and set(map(len, self.points)) == {width}

    def build(self) -> Predictor:
        return Neighbours(np.array(self.points), np.array(self.wrong), self.k)


class _Scale(_Stored):
    name: str
    mean: float
    deviation: PositiveFloat
    lowest: float
    median: float
    highest: float


class _Guarantee(_Stored):
    tolerance: _Share
    confidence: _Share
    rows: NonNegativeInt
    certified: bool
    needed: PositiveInt | None


class _Gate(_Stored):
    classifier: ClassifierName
    target: Target
    names: list[str] = Field(min_length=1)
    scales: list[_Scale]
    sign: Literal[-1, 1]
    predictor: _Constant | _Threshold | _Network | _Tree | _Neighbours = Field(discriminator="kind")
    boundary: float = Field(ge=-1, le=1)
    guarantee: _Guarantee | None
    importances: dict[str, float]
    warnings: list[str]
    metrics: dict[str, int | float | None]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        scaled = [scale.name for scale in self.scales]
        if len(set(self.names)) < len(self.names) or scaled != [name for name in self.names if name in scaled]:
            raise ValueError("its scales do not match the names of its scores")
        if not self.predictor.reads(len(scaled)):
            raise ValueError(f"the numbers of its {self.predictor.kind} do not fit together")
        if (self.classifier == "certified") != (self.guarantee is not None):
            raise ValueError("a guarantee belongs to a certified gate, and to no other")
        return self
