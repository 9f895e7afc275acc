"""Downloads on this machine, and builds indexes here or, with a launcher, as jobs."""

import logging
from functools import partial
from typing import TYPE_CHECKING

from ragunc.cli.grid import Grid
from ragunc.config import RunConfig
from ragunc.errors import UserError
from ragunc.files import digest, needing_space
from ragunc.models.config import Resources
from ragunc.studies.reuse import PLANNING, reusing

if TYPE_CHECKING:
    from ragunc.cluster.queue import Queue

log = logging.getLogger(__name__)


def prepare(grid: Grid) -> None:
    from ragunc.models.checkpoint import checkpoints_named
    from ragunc.retrieval.search import SearchRetriever
    from ragunc.uncertainty.background import Background

    indexes: dict[str, RunConfig | None] = {}
    queue, backgrounds, runs = grid.queue(), {}, 0
    # Making a cell fetches its questions and its corpus, and pins its models.
    with checkpoints_named() as named, reusing(PLANNING):
        for _, cell in grid.cells():
            config, runs = cell.config, runs + 1
            if isinstance(retriever := cell.study.backends.get("retriever"), SearchRetriever):
                key = digest([retriever.identity, str(config.cache_dir), getattr(config.retriever, "url", None)])
                if key not in indexes:  # Asking may take a call to a server.
                    indexes[key] = None if retriever.is_prepared() else config
            needs = [need for method in config.ue.methods for need in method.estimator.needs]
            if "ue" in cell.plan.labels and "background_embeddings" in needs:
                backgrounds[config.ue.background, config.cache_dir] = Background(config.ue, config.cache_dir)
    checkpoints = {(checkpoint.name, checkpoint.revision): checkpoint for checkpoint in named}
    for checkpoint in checkpoints.values():
        log.info("Fetching %s", checkpoint.name)
        checkpoint.fetch()
    for background in backgrounds.values():
        background.texts()
    missing = {key: config for key, config in indexes.items() if config}
    if queue and missing:
        _build_as_jobs(queue, missing)
    else:
        for config in missing.values():
            _build(config)
    print(f"Ready to run offline. Runs: {runs}; models fetched: {len(checkpoints)}; indexes: {len(indexes)}.")


def _name(config: RunConfig) -> str:
    return f"{config.corpus.name} with {config.retriever.name}"


def _build(config: RunConfig) -> None:
    from ragunc.experiment import Cell

    log.info("Indexing %s", _name(config))
    with needing_space(config.cache_dir):
        Cell(config).study.backends["retriever"].prepare()  # type: ignore[attr-defined]


def _build_on_node(config: RunConfig, *, cached_only: bool) -> str | None:
    try:
        _build(config)
    except UserError as error:
        return str(error)
    return None


def _build_as_jobs(queue: "Queue", indexes: dict[str, RunConfig]) -> None:
    from ragunc.cluster.dispatch import Dispatcher, Ending, Task

    tasks, asked = [], queue.cluster.index_job
    for key, config in indexes.items():
        encodes = config.retriever.kind == "dense" and config.device != "cpu"
        resources = asked if encodes else Resources(**{**asked.model_dump(), "gpus": 0})
        call = partial(_build_on_node, config)
        tasks.append(Task(_name(config), call, frozenset([key]), resources, "cluster.index_job"))
    endings: list[Ending] = []
    Dispatcher(queue, tasks).run(endings.append)
    if failed := [ending for ending in endings if ending.error]:
        for ending in failed:
            log.error("Failed: %s: %s", ending.task.name, ending.error)
        raise UserError(f"{len(failed)} of {len(tasks)} indexes failed. The same command builds only what is missing.")
