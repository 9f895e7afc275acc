"""The policy of a pipeline that answers a question from start to finish."""

from functools import partial
from typing import Any

from ragunc.engine.backend import Backend
from ragunc.engine.scheduler import Engine
from ragunc.models.capabilities import require
from ragunc.plugins import target_identity
from ragunc.studies.bench import Attempt, Bench, Verdicts


class EndToEnd:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.config = bench, bench.config.pipeline
        self.pipeline, self.parameters = self.config.declared, self.config.parameters
        require(f"pipeline={self.config.name}", self.pipeline.needs, bench.model.name, bench.model.capabilities)
        self.trains = False
        self.adaptive = self.pipeline.adaptive
        self.backends: dict[str, Backend] = {}
        self.labels = {"pipeline": self.config.name}
        self.identity: dict[str, Any] = {
            "pipeline": target_identity(str(self.config.target)),
            "version": self.pipeline.version,
            "parameters": self.parameters.model_dump(mode="json"),
        }

    def run(self, engine: Engine, never: list[Attempt], always: list[Attempt]) -> Verdicts:
        answering = partial(self.pipeline, **dict(self.parameters))
        return Verdicts(self.bench.attempt(engine, self.config.name, self.bench.test, answering))
