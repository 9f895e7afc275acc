"""Reads `gate/gate.json`, which `studies.export` writes. Reading it runs no code and opens no other file."""

import json
import os
import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ragunc.config import Setup
from ragunc.errors import UserError
from ragunc.files import digest
from ragunc.gates.arbiter import Arbiter
from ragunc.gates.gate import FittedGate
from ragunc.gates.storage import gate_from_data
from ragunc.settings import unknown_key, validated
from ragunc.studies.export import FORMAT_VERSION


class Content(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    pipeline: Literal["gated", "arbiter"]
    dataset: str
    multiple_choice: bool
    setup: dict[str, Any]
    fitted_for: dict[str, Any]
    gate: Any
    arbiter: Arbiter

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if (self.pipeline == "arbiter") != (self.arbiter.closed_book is not None):
            raise ValueError("its arbiter does not fit its pipeline")
        for each in filter(None, (self.arbiter.unaided, self.arbiter.rag, self.arbiter.closed_book)):
            if each.weights.keys() != each.scales.keys() or any(s.deviation <= 0 for s in each.scales.values()):
                raise ValueError("the weights of its confidence do not fit their scales")
        return self


@dataclass(frozen=True)
class Exported:
    content: Content
    gate: FittedGate
    overrides: Mapping[str, Any]

    @cached_property
    def setup(self) -> Setup:
        """Not made before it is needed, since checking it imports the estimators that it names."""
        given = deepcopy(self.content.setup)
        model = given["model"]
        if not model.get("base_url") and self.overrides.get("model.name", model["name"]) != model["name"]:
            model["revision"] = None  # The pinned commit belongs to the old name.
        if not os.access(given.get("cache_dir") or "", os.W_OK):  # It has left the machine or the user of its run.
            given["cache_dir"] = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ragunc")
        for key, value in self.overrides.items():
            section: Any = given
            *path, last = key.split(".")
            for step in path:
                if not isinstance(section := section.get(step), dict):
                    raise UserError(_of_a_gate(unknown_key(key, [])))
            section[last] = value
        try:
            return validated(Setup, given)
        except UserError as error:
            raise UserError(_of_a_gate(str(error))) from error

    @property
    def guarantee(self) -> str | None:
        guarantee = self.gate.guarantee
        return guarantee.statement if guarantee and guarantee.certified else None

    def compare(self, **identities: Any) -> None:
        """Warns of each part that is no longer what the gate was fitted for."""
        fitted_for = self.content.fitted_for
        if changed := [part for part, now in identities.items() if digest(now) != digest(fitted_for.get(part))]:
            self.warn(f"This gate's {' and '.join(changed)} changed since it was fitted")

    def warn(self, change: str) -> None:
        void = "its guarantee is void" if self.guarantee else "its measured accuracy no longer applies"
        warnings.warn(f"{change}, so {void} and its confidence may be off: fit it again.", stacklevel=2)


def read_exported(path: Path, overrides: Mapping[str, Any]) -> Exported:
    """`path` is the file, its folder, or the run folder around that."""
    file = next((each for each in (path, path / "gate.json", path / "gate/gate.json") if each.is_file()), None)
    if file is None:
        raise UserError(f"{path} holds no gate: name the folder gate/ of a run with pipeline=gated or arbiter.")
    try:
        stored = json.loads(file.read_bytes())
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{file} has format version {version}, and this ragunc reads up to {FORMAT_VERSION}: upgrade ragunc."
            )
        content = Content.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{file} is damaged or is no gate ({_cause(error)}): copy it again from its run.") from error
    return Exported(content, gate_from_data(content.gate, str(file)), dict(overrides))


def _of_a_gate(message: str) -> str:
    """A gate is loaded without Hydra, and so without its flags."""
    return message.replace("--cfg job lists the keys", "The keys are those under setup in gate.json")


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return ": ".join(
            filter(None, [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")])
        )
    return "it is not JSON" if isinstance(error, ValueError) else "it has no format_version"
