"""Nearest neighbours with faiss, which proposes the candidates; their scores are then computed exactly."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ragunc.errors import UserError
from ragunc.models.devices import pick_device
from ragunc.progress import progress
from ragunc.retrieval.config import DenseConfig
from ragunc.retrieval.folders import IndexFolder
from ragunc.retrieval.ranking import Candidate

_BLOCK_ROWS = 65_536
_TRAINING_ROWS = 1_000_000
_GPU_MAX_DEPTH = 2048
log = logging.getLogger(__name__)


class Neighbours:
    def __init__(self, vectors: np.ndarray, saved: IndexFolder | None, config: DenseConfig, device: str) -> None:
        """An index that is to be `saved` is built now. None takes memory before the first search."""
        self._vectors = vectors
        self._config = config
        self._device = pick_device(device)
        self._saved = None
        if saved:
            self._saved = saved.ensure(lambda draft: _save(_filled_index(vectors, config), draft / "index.faiss"))

    @cached_property
    def _index(self) -> Any:
        if self._saved is None:
            return _filled_index(self._vectors, self._config)
        index = _faiss().read_index(str(self._saved / "index.faiss"))
        _set_parameters(index, self._config)
        return index

    @cached_property
    def _accelerated(self) -> Any:
        return _on_gpu(self._index, self._device)

    def search(self, queries: np.ndarray, depth: int) -> list[list[Candidate]]:
        index = self._accelerated if depth <= _GPU_MAX_DEPTH else self._index
        _, found = index.search(queries, depth)
        # faiss pads with -1, which NumPy would read as the last row.
        return [self._scored(query, rows[rows >= 0]) for query, rows in zip(queries, found, strict=True)]

    def _scored(self, query: np.ndarray, rows: np.ndarray) -> list[Candidate]:
        """faiss's own scores are rounded differently for different numbers of queries."""
        vectors = self._vectors[rows].astype(np.float64)
        terms = -((vectors - query) ** 2) if self._config.metric == "l2" else vectors * query
        return [Candidate(int(row), float(score)) for row, score in zip(rows, terms.sum(axis=1), strict=True)]


def empty_index(dimensions: int, config: DenseConfig) -> Any:
    faiss = _faiss()
    metric = faiss.METRIC_L2 if config.metric == "l2" else faiss.METRIC_INNER_PRODUCT
    with _refusing(f"retriever.faiss_factory={config.faiss_factory}", "use Flat, or one such as HNSW32"):
        index = faiss.index_factory(dimensions, config.faiss_factory, metric)
    _set_parameters(index, config)
    return index


def _filled_index(vectors: np.ndarray, config: DenseConfig) -> Any:
    index = empty_index(vectors.shape[1], config)
    with _refusing(f"retriever.faiss_factory={config.faiss_factory} for {len(vectors):,} passages", "use Flat"):
        if not index.is_trained:
            sample = np.random.default_rng(0).choice(len(vectors), min(len(vectors), _TRAINING_ROWS), replace=False)
            index.train(vectors[np.sort(sample)])
        with progress("Filling the faiss index", "passages", len(vectors)) as bar:
            for start in range(0, len(vectors), _BLOCK_ROWS):
                block = vectors[start : start + _BLOCK_ROWS]
                index.add(block)
                bar.update(len(block))
    return index


def _save(index: Any, path: Path) -> None:
    """Through a Python file, so that a full disk raises the usual OSError."""
    with path.open("wb") as stream:
        _faiss().write_index(index, _faiss().PyCallbackIOWriter(stream.write))


def _set_parameters(index: Any, config: DenseConfig) -> None:
    if config.faiss_parameters:
        remedy = f"give ones that a {config.faiss_factory} index has, such as nprobe=32 for IVF"
        with _refusing(f"retriever.faiss_parameters={config.faiss_parameters}", remedy):
            _faiss().ParameterSpace().set_index_parameters(index, config.faiss_parameters)


def _on_gpu(index: Any, device: str) -> Any:
    """A copy on the GPUs where that is possible, and otherwise the index itself."""
    faiss = _faiss()
    if device == "cpu" or not faiss.get_num_gpus():
        return index
    options = faiss.GpuMultipleClonerOptions()
    options.shard = True
    try:
        return faiss.index_cpu_to_gpus_list(index, options, None if device == "cuda" else [int(device.split(":")[1])])
    except RuntimeError as error:
        log.warning("faiss searches on the CPU, as this index did not go onto the GPU: %s", _reason(error))
        return index


def _faiss() -> Any:
    """Imported after torch, which this module's imports load: each brings its own OpenMP runtime."""
    try:
        import faiss
    except ImportError as error:
        raise UserError("Dense retrieval needs faiss: pip install faiss-cpu or faiss-gpu, not both.") from error
    if sys.platform == "darwin":
        # There, two OpenMP runtimes that both start threads crash the process.
        faiss.omp_set_num_threads(1)
    return faiss


@contextmanager
def _refusing(setting: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(f"faiss refuses {setting} ({_reason(error)}): {remedy}.") from error


def _reason(error: RuntimeError) -> str:
    """The message without the C++ signature and source line that it starts with."""
    return re.sub(r"(?s)^.*?:\d+: (Error: '.*?' failed: )?", "", str(error)).strip()
