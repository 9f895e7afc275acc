"""Digests, and writes that are safe between processes and nodes.

Whatever these functions publish appears whole or not at all, wherever the writer is killed.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from ragunc.errors import UserError

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds conf/ inside the package; a checkout holds it alongside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def digest(content: Any) -> str:
    """128 bits, in hex, that identify JSON-like content whatever the order of its keys."""
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def file_digest(path: Path, cache_dir: Path) -> str:
    """The digest of a file's bytes, memoised by path, size and modification time."""
    status = path.stat()
    memo = cache_dir / "digests" / "v1" / digest([str(path.resolve()), status.st_size, status.st_mtime_ns])
    if memo.is_file() and (known := memo.read_text()):
        return known
    with path.open("rb") as stream:
        value = hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    write_text(memo, value)
    return value


def slug(text: str) -> str:
    """Text made fit for a file name."""
    return re.sub(r"[^A-Za-z0-9._]+", "_", text).strip("_.")[:40]


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_text(text, encoding="utf-8")
        _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A stored JSON object, refused if a later release wrote it in a format that this one can't know."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = content["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged: delete {path.parent} and run again.") from error
    if version > newest:
        raise UserError(f"{path} has format version {version}, and this ragunc reads up to {newest}: upgrade ragunc.")
    return content


def lock(path: Path) -> FileLock:
    """The lock that guards `path`. The system releases it if its holder dies."""
    folder = path.parent / ".locks"
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{path.name}.lock")


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """An empty draft folder that replaces `folder` if the block succeeds. The caller holds `lock(folder)`."""
    draft, replaced = (folder.with_name(f".{folder.name}.{suffix}") for suffix in ("draft", "replaced"))
    for leftover in (draft, replaced):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in draft.rglob("*"):
            _sync(path)
        if folder.exists():
            folder.rename(replaced)
        draft.rename(folder)
    finally:
        for leftover in (draft, replaced):
            shutil.rmtree(leftover, ignore_errors=True)


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """`folder`, filled by `build` unless it exists. Processes that ask together build it once between them."""
    if not folder.exists():
        with lock(folder):
            if not folder.exists():
                with publishing(folder) as draft:
                    build(draft)
    return folder


@contextmanager
def needing_space(*folders: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        places = " or ".join(map(str, folders))
        raise UserError(
            f"The disk is full under {places}: free some space and run again. Finished work is kept."
        ) from error


def _sync(path: Path) -> None:
    """Without this, a node that loses power can keep a rename and lose the bytes behind it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
