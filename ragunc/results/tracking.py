"""Mirrors run folders into MLflow: one MLflow run for each folder, however often it is mirrored."""

import logging
import os
import re
import time
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from ragunc.files import lock
from ragunc.results.folder import Run

_FOLDER_TAG = "ragunc.folder"
_LONGEST_PARAMETER = 6000
_FORBIDDEN = re.compile(r"[^\w.-]")  # A user's column, such as "p(true)", becomes part of a metric's name.


def embedded_uri(output_dir: Path) -> str:
    return f"sqlite:///{output_dir / 'mlflow.db'}"


def server_uri(configured: str | None) -> str | None:
    return configured or os.environ.get("MLFLOW_TRACKING_URI") or None


def mirror(run: Run, output_dir: Path, uri: str | None) -> None:
    server = server_uri(uri)
    # Processes that create the embedded store together leave it unusable.
    with nullcontext() if server else lock(output_dir / "mlflow.db"):
        client = _client(server or embedded_uri(output_dir))
        experiment = _experiment(client, run.info["study"], None if server else output_dir / "mlartifacts")
        found = client.search_runs([experiment], f"tags.`{_FOLDER_TAG}` = '{run.path.name}'", max_results=1)
        if found and found[0].info.status == "FINISHED" and found[0].data.tags["finished"] == run.info["finished"]:
            return
        tags = {_FOLDER_TAG: run.path.name}
        entry = found[0] if found else client.create_run(experiment, tags=tags, run_name=run.path.name)
        _fill(client, entry, run)


def _client(uri: str) -> Any:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    # MLflow's default retries for minutes, and the result is already safe on disk.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    return _mlflow().MlflowClient(uri)


@cache
def _mlflow() -> Any:
    import mlflow

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return mlflow


def _experiment(client: Any, study: str, artifacts: Path | None) -> str:
    name = f"ragunc-{study}"
    if client.get_experiment_by_name(name) is None:
        try:
            client.create_experiment(name, artifacts and artifacts.as_uri())
        except _mlflow().MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    return client.get_experiment_by_name(name).experiment_id


def _fill(client: Any, entry: Any, run: Run) -> None:
    entities, info, now = _mlflow().entities, run.info, int(time.time() * 1000)
    tags = {**info["labels"], "finished": info["finished"], "mlflow.note.content": "\n\n".join(info["warnings"])}
    parameters = {key: value for key, value in run.flat_config.items() if key not in entry.data.params}
    client.log_batch(
        entry.info.run_id,
        metrics=[
            entities.Metric(_FORBIDDEN.sub("_", name), value, now, 0)
            for name, value in run.metrics.items()
            if value is not None
        ],
        params=[entities.Param(key, value[:_LONGEST_PARAMETER]) for key, value in parameters.items()],
        tags=[entities.RunTag(key, value) for key, value in tags.items()],
    )
    client.log_artifacts(entry.info.run_id, str(run.path))
    # Last, so that a mirror that was interrupted is done again.
    client.set_terminated(entry.info.run_id, "FINISHED")
