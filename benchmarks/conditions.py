"""What both sides of a benchmark share: the device, the models and the data, from KEY=VALUE words."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, field_validator

from benchmarks import random_models
from benchmarks.meter import isolated
from ragunc.cli.compose import compose_config
from ragunc.config import Device, RunConfig
from ragunc.errors import UserError
from ragunc.settings import Settings, validated

RANDOM = "random_8b"


class Conditions(Settings):
    device: Device = "cpu"
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A decoder-only model's hub id or folder, or `random_8b`, which brings random judges and downloads nothing."""
    layers: PositiveInt | None = None
    """Cuts the random models down, for a machine that can't hold them."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    questions: PositiveInt | None = None
    batches: tuple[PositiveInt, ...] = ()
    """The batch sizes that the peer tries, as in 16,64, where the usual ones are too small for the device."""
    data: Path = Path(os.environ.get("RAGUNC_TEST_DATA", "../shared/data"))
    folder: Path
    """Holds the indexes and the random models. Replies are never kept there."""

    @field_validator("batches", mode="before")
    @classmethod
    def _listed(cls, given: str) -> list[str]:
        return given.split(",")

    def config(self, *overrides: str) -> RunConfig:
        return compose_config([*self.overrides, f"output_dir='{self.folder}'", *overrides])

    @property
    def overrides(self) -> list[str]:
        models = [f"model.name='{self.model}'"]
        if self.model == RANDOM:
            keys = {"model.name": "llama", "judges.nli": "nli", "judges.similarity": "similarity"}
            models = [f"{key}='{self.random_folder / name}'" for key, name in keys.items()]
        shared = ["model=hf", f"model.dtype={self.dtype}", "model.max_length=4096", f"device='{self.device}'"]
        return [*shared, *models]

    def real(self, *overrides: str) -> list[str]:
        """Overrides that choose real data, with `{data}` for its folder. Without that folder, the demo stands in."""
        return [each.format(data=self.data.absolute()) for each in overrides] if self.data.is_dir() else []

    @property
    def random_folder(self) -> Path:
        return self.folder.absolute() / f"random-{self.layers or 'all'}-layers"


@contextmanager
def from_words(words: Sequence[str]) -> Iterator[Conditions]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            given = {key: value for key, _, value in (word.partition("=") for word in words)}
            conditions = validated(Conditions, {"folder": scratch, **given})
            if conditions.device != "cpu":
                conditions = conditions.model_copy(update={"device": isolated(_one_device, conditions.device)})
            if not conditions.data.is_dir():
                print(f"There is no {conditions.data}, so the built-in demo stands in for the real data.")
            if conditions.model == RANDOM and not conditions.random_folder.exists():
                isolated(random_models.write, conditions.random_folder, conditions.layers, conditions.device)
            yield conditions
        except UserError as error:
            sys.exit(f"Error: {error}")


def _one_device(device: str) -> str:
    """Given `cuda`, we would spread over every card, while the peers and the meter use only the first."""
    from ragunc.models.devices import pick_device

    picked = pick_device(device)
    return "cuda:0" if picked == "cuda" else picked
