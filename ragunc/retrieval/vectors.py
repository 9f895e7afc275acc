"""The vectors of a whole corpus, encoded in shards that survive an interruption."""

import io
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ragunc.files import publishing
from ragunc.progress import progress
from ragunc.retrieval.folders import IndexFolder
from ragunc.retrieval.store import PassageStore

if TYPE_CHECKING:
    from ragunc.retrieval.encoder import Encoder

SHARD_ROWS = 2048


def corpus_vectors(folder: IndexFolder, store: PassageStore, load_encoder: Callable[[], "Encoder"]) -> np.ndarray:
    """A row per passage, memory-mapped. The encoder is loaded only if some are missing."""
    unfinished = folder.path.with_name(f".{folder.path.name}.shards")

    def build(draft: Path) -> None:
        shards = _encode_shards(unfinished, store, load_encoder)
        with (draft / "vectors.f32").open("wb") as stream:
            for shard in shards:
                stream.write(np.load(shard / "vectors.npy").astype("<f4").tobytes())

    path = folder.ensure(build)
    shutil.rmtree(unfinished, ignore_errors=True)
    return np.memmap(path / "vectors.f32", "<f4", mode="r").reshape(len(store), -1)


def _encode_shards(folder: Path, store: PassageStore, load_encoder: Callable[[], "Encoder"]) -> list[Path]:
    spans = (range(start, min(start + SHARD_ROWS, len(store))) for start in range(0, len(store), SHARD_ROWS))
    shards = {folder / f"{rows.start}-{rows.stop}": rows for rows in spans}
    missing = {shard: rows for shard, rows in shards.items() if not _is_whole(shard)}
    if missing:
        encoder = load_encoder()
        with progress(f"Encoding {store.name}", "passages", sum(map(len, missing.values()))) as bar:
            for shard, rows in missing.items():
                vectors = encoder.encode_passages([store[row] for row in rows], bar.update)
                with publishing(shard) as draft:
                    _save(vectors, draft / "vectors.npy")
    return list(shards)


def _save(vectors: np.ndarray, path: Path) -> None:
    """Through memory: given a file, NumPy does not notice when the disk has no room for the last bytes."""
    buffer = io.BytesIO()
    np.save(buffer, vectors)
    path.write_bytes(buffer.getvalue())


def _is_whole(shard: Path) -> bool:
    try:
        np.load(shard / "vectors.npy", mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):
        return False
    return True
