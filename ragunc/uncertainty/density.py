"""The scores that are fitted, without labels, on the embeddings of half of the training questions."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ragunc.data.records import Question
from ragunc.data.splits import split, wording
from ragunc.engine.backend import Backend
from ragunc.engine.prompt import Part, Prompt
from ragunc.engine.requests import Generate, Steps
from ragunc.engine.scheduler import Engine
from ragunc.engine.steps import metered, remembered
from ragunc.files import digest
from ragunc.uncertainty.background import Background
from ragunc.uncertainty.config import UeConfig
from ragunc.uncertainty.declaration import Method, Stats
from ragunc.uncertainty.evaluation import Notes, attempt, call, evaluate
from ragunc.uncertainty.subject import Subject

RESULT_VERSION = 1
FEWEST_QUESTIONS = 4


class Density:
    def __init__(self, methods: Sequence[Method], config: UeConfig, seed: int, cache_dir: Path) -> None:
        self.methods, self.seed = methods, seed
        relative = any("background_embeddings" in method.estimator.needs for method in methods)
        self.background = Background(config, cache_dir) if relative else None
        self.identity = {
            "version": RESULT_VERSION,
            "methods": {method.name: method.identity for method in methods},
            "seed": seed,
            "background": self.background and self.background.identity,
        }

    def half(self, train: Sequence[Subject]) -> list[Subject]:
        """The questions to fit on, in an order that is not the file's. Empty where they would be too few."""
        questions = [Question(subject.id, subject.question) for subject in train]
        if len({wording(question) for question in questions}) < FEWEST_QUESTIONS:
            return []
        chosen = {question.id for question in split(questions, 0.5, self.seed).train}
        return sorted((subject for subject in train if subject.id in chosen), key=lambda s: digest(s.id))

    def score(self, engine: Engine, half: Sequence[Subject], subjects: Sequence[Subject]) -> dict[str, Any]:
        """`rows`: each subject's `scores` and `notes`. `costs`: of those, then of `half`. `warnings`."""
        content = [self.identity, [subject.key for subject in half], [subject.key for subject in subjects]]
        steps = _asking_nothing(partial(self._score, engine, half, subjects))
        return engine.run("densities", {"all": remembered(content, steps, ("model",))})["all"]

    def _score(self, engine: Engine, half: Sequence[Subject], subjects: Sequence[Subject]) -> dict[str, Any]:
        embedded = engine.run("embeddings", {s.id: metered(_embedding(s)) for s in (*subjects, *half)})
        stats = {"train_embeddings": np.stack([embedded[subject.id][0] for subject in half])}
        if self.background:
            texts = enumerate(self.background.texts(), 1)
            work = {f"background text {number}": _continued(text, half[0].request) for number, text in texts}
            stats["background_embeddings"] = np.stack(list(engine.run("background", work).values()))
        rows: list[dict[str, Any]] = [{"scores": {}, "notes": {}} for _ in subjects]
        with _on_card_of(engine.backends["model"]):
            for method in self.methods:
                distance, failure = attempt(partial(call, method, stats))
                for row, subject in zip(rows, subjects, strict=True):
                    notes: Notes = row["notes"]
                    if failure:
                        notes[f"{method.name} could not be fitted, so its score is NaN"] = failure
                        row["scores"][method.name] = math.nan
                    else:
                        embedding = embedded[subject.id][0].copy()
                        row["scores"][method.name] = evaluate(method, partial(distance, embedding), notes)
        costs = [cost.model_dump(exclude_defaults=True) for _, cost in embedded.values()]
        return {"rows": rows, "costs": costs, "warnings": list(self._singular(stats))}

    def _singular(self, stats: Stats) -> Iterator[str]:
        for method in self.methods:
            count, size = min(stats[key].shape for key in method.estimator.needs)
            if method.arguments.get("shrinkage") == 0 and count <= size:
                yield (
                    f"{method.name} fits a covariance of {size} dimensions on {count} texts, so it is singular and "
                    "rounding errors sway the score: set ue.shrinkage=0.1."
                )


def _on_card_of(model: Backend) -> AbstractContextManager[Any]:
    """lm-polygraph moves its tensors to torch's current GPU, which is the first unless another is chosen."""
    device = getattr(model, "device", "auto")
    if not device.startswith("cuda:"):
        return nullcontext()
    import torch

    from ragunc.models.devices import pick_device

    # A job whose embeddings are cached may have been given no GPU, and needs none.
    return torch.cuda.device(pick_device(device)) if torch.cuda.is_available() else nullcontext()


def _asking_nothing(compute: Callable[[], Any]) -> Steps[Any]:
    yield []
    return compute()


def _embedding(subject: Subject) -> Steps[np.ndarray]:
    inspection = yield subject.inspect("embedding")
    return np.array(inspection.values["embedding"], dtype=np.float32)


def _continued(text: str, like: Generate) -> Steps[np.ndarray]:
    """A background text is embedded as a question is: with what the model writes after it."""
    request = replace(like, prompt=Prompt((Part(text, cut_order=0, divisible=True),)))
    return (yield from _embedding(Subject("", text, request, (yield request))))
