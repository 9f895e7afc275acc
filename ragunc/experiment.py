"""One validated config to one run folder. Finished work is found by its hash and not repeated."""

import logging
import platform
import shutil
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ragunc.config import RunConfig
from ragunc.engine.backend import Answered, Backend
from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError
from ragunc.files import digest, lock, needing_space, publishing, slug, write_json, write_text
from ragunc.results import tracking
from ragunc.results.folder import Run, is_complete, runs_under, write_config, write_info, write_table, write_traces
from ragunc.studies.graders.sheets import AwaitingGrades
from ragunc.studies.sharing import model_work
from ragunc.studies.study import Findings, Study

log = logging.getLogger(__name__)
_LIBRARIES = ("ragunc", "torch", "transformers", "lm-polygraph", "scikit-learn", "numpy")
_NAME_PREFIXES = {"top_k": "k", "max_length": "len", "fit_on": "fit_"}


class NeedsModel(BaseException):
    """A run that was to work from the cache alone lacks a reply. It is no failure, so nothing may record it as one."""


class Waiting(str):
    """The reason of a run that stopped for its user's grades. It has not failed, and it has no folder."""


@dataclass(frozen=True)
class Outcome:
    folder: Path
    error: str | None = None

    @property
    def status(self) -> str:
        return "Complete" if self.error is None else "Waiting" if isinstance(self.error, Waiting) else "Failed"


@dataclass(frozen=True)
class Plan:
    """What is known of a run before it starts. It is small, so that a sweep can hold thousands."""

    config: RunConfig
    labels: dict[str, str]
    identity: dict[str, Any]
    model_revision: str | None

    @property
    def name(self) -> str:
        words = [_NAME_PREFIXES.get(key, "") + slug(value) for key, value in self.labels.items()]
        return "-".join([self.config.study, *words])[:180]

    @property
    def run(self) -> Run:
        return Run(self.config.output_dir / "runs" / f"{self.name}-{digest(self.identity)[:12]}")

    @property
    def work(self) -> frozenset[str]:
        return model_work(self.config, self.identity)

    def describe(self, folder: Path, status: str, engine: Engine | None, **details: Any) -> None:
        write_config(folder, self.config.model_dump(mode="json"))
        info = {
            "status": status,
            **details,
            "study": self.config.study,
            "labels": self.labels,
            "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "model_revision": self.model_revision,
            "model_requests": engine.model_requests if engine else None,
            "model_seconds": round(engine.model_seconds, 3) if engine else None,
            "versions": _versions(),
            "identity": self.identity,
            "model_work": sorted(self.work),
        }
        write_info(folder, info)

    def note_rerun(self) -> None:
        write_info(self.run.path, {**self.run.info, "model_requests": 0, "model_seconds": 0.0})

    def found_complete(self) -> bool:
        """If it is, notes the rerun. Unlike making its `Cell`, this reads none of the run's inputs."""
        if complete := is_complete(self.run):
            with lock(self.run.path):
                self.note_rerun()
        return complete

    def record_failure(self, error: str, log_tail: str) -> None:
        """For a run whose process died before it could."""
        with lock(self.run.path):
            runs_under(self.config.output_dir)  # Listing the parent has a network file system look again.
            if not is_complete(self.run):
                with publishing(self.run.path) as draft:
                    self.describe(draft, "failed", None, warnings=[], error=error, traceback=log_tail)


class Cell:
    """A run that is ready to start: its inputs are read or pinned, so its folder is known."""

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        module = import_module(f"ragunc.studies.{config.study}")
        with needing_space(config.cache_dir):
            self.study: Study = getattr(module, f"{config.study.title()}Study")(config)
        revision = getattr(self.study.backends.get("model"), "revision", None)
        self.plan = Plan(config, self.study.labels, self.study.identity, revision)
        self.name, self.run = self.plan.name, self.plan.run

    def execute(self, *, cached_only: bool = False, on_node: bool = False) -> Run:
        """With `cached_only`, raises `NeedsModel` where it would load a model."""
        with needing_space(self.config.output_dir, self.config.cache_dir), lock(self.run.path):
            try:
                if is_complete(self.run):
                    self.plan.note_rerun()
                else:
                    self._compute(cached_only)
            except Exception:
                self._mirror(on_node)
                raise
            self._mirror(on_node)
        return self.run

    def attempt(self, **options: bool) -> Outcome:
        """`execute` for one cell of many. It keeps no traceback, which would keep the weights."""
        try:
            return Outcome(self.execute(**options).path)
        except AwaitingGrades as stop:
            log.warning("Waiting: %s", stop)
            return Outcome(self.run.path, Waiting(stop))
        except Exception as error:
            reason = str(error) if isinstance(error, UserError) else f"{error!r} (the traceback is in its run.json)"
            log.error("Failed: %s", reason)
            return Outcome(self.run.path, reason)

    def _mirror(self, on_node: bool) -> None:
        tracking.try_mirror(self.run, self.config.output_dir, self.config.tracking, on_node=on_node)

    def _compute(self, cached_only: bool) -> None:
        backends = self.study.backends
        if cached_only:
            backends = {role: each if role == "retriever" else _Withheld(each) for role, each in backends.items()}
        engine = Engine(backends, self.config.cache_dir)
        try:
            findings = self.study.run(engine)
            with publishing(self.run.path) as draft:
                _write_findings(draft, findings, self.name)
                self.plan.describe(draft, "complete", engine, warnings=findings.warnings)
        except AwaitingGrades:
            # The graded run has another hash, so it would never replace an earlier attempt's failure.
            shutil.rmtree(self.run.path, ignore_errors=True)
            raise
        except Exception as error:
            trace = traceback.format_exc()
            with publishing(self.run.path) as draft:
                self.plan.describe(draft, "failed", engine, warnings=[], error=str(error), traceback=trace)
            raise


class _Withheld:
    def __init__(self, backend: Backend) -> None:
        self.name, self.identity = backend.name, backend.identity

    def answer(self, requests: Sequence[Any]) -> Iterator[Answered]:
        raise NeedsModel


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}


def _write_findings(folder: Path, findings: Findings, title: str) -> None:
    for name, columns in {"predictions": findings.predictions, **findings.tables}.items():
        write_table(folder, name, columns)
    if findings.traces:
        write_traces(folder, findings.traces)
    for name, text in findings.files.items():
        write_text(folder / name, text)
    write_json(folder / "metrics.json", findings.metrics)
    if "probs" in findings.predictions:
        from ragunc.reporting.reliability import draw_reliability

        draw_reliability(findings.predictions, findings.metrics, title).savefig(folder / "reliability.png", dpi=150)
