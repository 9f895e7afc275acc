"""One validated config to one run folder. Finished work is found by its hash and not repeated."""

import errno
import logging
import platform
import traceback
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ragunc.config import RunConfig
from ragunc.engine.scheduler import Engine
from ragunc.errors import UserError
from ragunc.files import digest, lock, publishing, slug, write_json, write_text
from ragunc.results import tracking
from ragunc.results.folder import Run, is_complete, write_config, write_info, write_table, write_traces
from ragunc.studies.study import Findings, Study

log = logging.getLogger(__name__)
_LIBRARIES = ("ragunc", "torch", "transformers", "lm-polygraph", "scikit-learn", "numpy")
_NAME_PREFIXES = {"top_k": "k", "max_length": "len", "fit_on": "fit_"}


class Cell:
    """A run that is ready to start: its inputs are read or pinned, so its folder is known."""

    def __init__(self, config: RunConfig) -> None:
        self.config = config
        module = import_module(f"ragunc.studies.{config.study}")
        self.study: Study = getattr(module, f"{config.study.title()}Study")(config)
        words = [_NAME_PREFIXES.get(key, "") + slug(value) for key, value in self.study.labels.items()]
        self.name = "-".join([config.study, *words])[:180]
        self.run = Run(config.output_dir / "runs" / f"{self.name}-{digest(self.study.identity)[:12]}")

    def execute(self) -> Run:
        try:
            with lock(self.run.path):
                if is_complete(self.run):
                    write_info(self.run.path, {**self.run.info, "model_requests": 0, "model_seconds": 0.0})
                else:
                    self._compute()
                self._track()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise UserError(
                f"The disk is full under {self.config.output_dir} or {self.config.cache_dir}: free some space and run "
                "again. Finished work is kept."
            ) from error
        return self.run

    def _compute(self) -> None:
        engine = Engine(self.study.backends, self.config.cache_dir)
        try:
            findings = self.study.run(engine)
        except Exception as error:
            failure = {"warnings": [], "error": str(error), "traceback": traceback.format_exc()}
            with publishing(self.run.path) as draft:
                self._describe(draft, engine, "failed", failure)
            raise
        with publishing(self.run.path) as draft:
            _write_findings(draft, findings, self.name)
            self._describe(draft, engine, "complete", {"warnings": findings.warnings})

    def _describe(self, folder: Path, engine: Engine, status: str, details: dict[str, Any]) -> None:
        write_config(folder, self.config.model_dump(mode="json"))
        checkpoint = getattr(self.study.backends.get("model"), "checkpoint", None)
        info = {
            "status": status,
            **details,
            "study": self.config.study,
            "labels": self.study.labels,
            "finished": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "model_revision": checkpoint and checkpoint.revision,
            "model_requests": engine.model_requests,
            "model_seconds": round(engine.model_seconds, 3),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
            "identity": self.study.identity,
        }
        write_info(folder, info)

    def _track(self) -> None:
        if not self.config.tracking.enabled:
            return
        try:
            tracking.mirror(self.run, self.config.output_dir, self.config.tracking.uri)
        except Exception as error:
            # Only the error's type: its text may quote a URI with a password in it.
            log.warning(
                "MLflow did not take this run (%s). The run folder is whole: check tracking.uri, and run the same "
                "command again to mirror it.",
                type(error).__name__,
            )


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
