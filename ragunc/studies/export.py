"""`gate/gate.json`: a fitted gate, the settings that it answers with, and what it was fitted for."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ragunc.config import RunConfig, Setup
from ragunc.gates.arbiter import Arbiter
from ragunc.gates.gate import FittedGate
from ragunc.gates.storage import gate_to_data
from ragunc.models.factory import LanguageModel
from ragunc.pipelines.open_prompts import OpenPrompts
from ragunc.pipelines.prompts import ChoicePrompts
from ragunc.retrieval.retriever import Retriever
from ragunc.studies.bench import Bench
from ragunc.uncertainty.scorer import Scorer

FORMAT_VERSION = 1
_MODEL_NAMES = {"judges": ("nli", "similarity"), "retriever": ("query_encoder", "passage_encoder")}
"""Each is a hub id or a folder. Elsewhere, a relative folder would be taken for a hub id."""


def gate_files(bench: Bench, scorer: Scorer, gate: FittedGate, arbiter: Arbiter) -> dict[str, str]:
    assert bench.retrieval is not None
    config, prompts = bench.config, bench.choice_prompts or bench.prompts
    content = {
        "format_version": FORMAT_VERSION,
        "pipeline": config.pipeline.name,
        "dataset": bench.dataset.name,
        "multiple_choice": bench.multiple_choice,
        "grader": bench.grader.name,
        "setup": _setup(config, bench.model),
        "fitted_for": {
            "model": bench.model.identity,
            "prompt": prompt_identity(config, prompts),
            "scores": scorer.identity,
            **retrieval_identity(config, bench.retrieval.retriever),
        },
        "gate": gate_to_data(gate),
        "arbiter": asdict(arbiter),
    }
    return {"gate/gate.json": json.dumps(content, indent=2, allow_nan=False) + "\n"}


def prompt_identity(config: RunConfig | Setup, prompts: OpenPrompts | ChoicePrompts) -> dict[str, Any]:
    decoding = config.generation.model_dump(mode="json") if isinstance(prompts, OpenPrompts) else {}
    return {**prompts.identity, "position": config.position, **decoding}


def retrieval_identity(config: RunConfig | Setup, retriever: Retriever) -> dict[str, Any]:
    identity = {**retriever.identity, "top_k": config.top_k}
    return {"corpus": identity.pop("corpus", None), "retriever": identity}


def _setup(config: RunConfig, model: LanguageModel) -> dict[str, Any]:
    """It must mean the same from another folder or machine, and after the hub has newer weights."""
    setup = config.model_dump(mode="json", include=set(Setup.model_fields))
    if checkpoint := getattr(model, "checkpoint", None):
        setup["model"] |= {"name": checkpoint.name} if checkpoint.is_folder else {"revision": checkpoint.revision}
    if config.device != "cpu":
        setup["device"] = "auto"
    for section, keys in _MODEL_NAMES.items():
        folders = {key: Path(name).expanduser() for key in keys if (name := setup[section].get(key))}
        setup[section] |= {key: str(folder.absolute()) for key, folder in folders.items() if folder.is_dir()}
    ue = setup["ue"]
    ue["target"] = ue["target"] and _from_anywhere(ue["target"])
    ue["members"] = ue["members"] and {name: _from_anywhere(target) for name, target in ue["members"].items()}
    return setup


def _from_anywhere(target: str) -> str:
    home, _, name = target.rpartition(":")
    return f"{Path(home).expanduser().absolute()}:{name}" if home.endswith(".py") else target
