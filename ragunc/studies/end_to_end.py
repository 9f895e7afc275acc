"""The policy of a pipeline that answers a question from start to finish."""

from functools import partial
from typing import Any

from ragunc.engine.backend import Backend
from ragunc.engine.scheduler import Engine
from ragunc.models.capabilities import require
from ragunc.models.factory import open_model
from ragunc.pipelines.adaptive_rag import adaptive_rag
from ragunc.plugins import target_identity
from ragunc.studies.bench import Attempt, Bench, Verdicts
from ragunc.studies.routing import Routing
from ragunc.studies.sources import Source, open_sources
from ragunc.studies.tuning import Tuning

FITTING_VERSION = 1


class EndToEnd:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.config = bench, bench.config.pipeline
        self.pipeline, self.parameters = self.config.declared, self.config.parameters
        require(f"pipeline={self.config.name}", self.pipeline.needs, bench.model.name, bench.model.capabilities)
        self.adaptive = self.pipeline.adaptive
        self.backends: dict[str, Backend] = {}
        self.labels = {"pipeline": self.config.name}
        self.identity: dict[str, Any] = {
            "pipeline": target_identity(str(self.config.target)),
            "version": self.pipeline.version,
            "parameters": self.parameters.model_dump(mode="json"),
        }
        if self.config.verifier and self.pipeline.verifies(self.parameters):
            verifier = open_model(self.config.verifier, bench.config.device, bench.config.cache_dir, role="verifier")
            self.backends["verifier"], self.identity["verifier"] = verifier, verifier.identity
            self.labels["verifier"] = verifier.name

        self.sources: list[Source] = []
        self.fitting: Routing | Tuning | None = None
        if self.pipeline is adaptive_rag:
            # No router was published, so there is always one to train.
            self.sources = open_sources(bench, self.config.fit_on or ["self"])
            self.fitting = Routing(bench, self.sources)
        elif hasattr(self.parameters, "threshold") and (self.config.fit_on or self.config.lacks_threshold):
            self.sources = open_sources(bench, self.config.fit_on or ["self"])
            self.fitting = Tuning(bench, self.sources)
        if self.fitting:
            self.labels["fit_on"] = "+".join(source.name for source in self.sources)
            fitted_on = [source.identity for source in self.sources]
            self.identity["fit"] = {"version": FITTING_VERSION, "on": fitted_on, **self.fitting.identity}
        self.trains = any(source.bench is bench for source in self.sources)

    def run(self, engine: Engine, never: list[Attempt], always: list[Attempt]) -> Verdicts:
        if self.fitting is None:
            answering = partial(self.pipeline, **dict(self.parameters))
            return Verdicts(self.bench.attempt(engine, self.config.name, self.bench.test, answering))
        verdicts = self.fitting.run(engine)
        verdicts.warnings += [warning for source in self.sources for warning in source.warnings]
        return verdicts
