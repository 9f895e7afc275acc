"""Fetching published files into the cache: once, and whole or not at all."""

import errno
import os
import re
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from ragunc.errors import UserError
from ragunc.files import build_once
from ragunc.progress import progress

_TIMEOUT_SECONDS = 30
_HUB_FORMATS = (".parquet", ".jsonl", ".jsonl.gz", ".json", ".csv")


class FetchError(Exception):
    """Why a publisher's files could not be had."""


@dataclass(frozen=True)
class Download(ABC):
    name: str
    source: str

    def fetch(self, cache_dir: Path, path_key: str) -> Path:
        """The file or folder to read. `path_key` is the config key with which a user can supply it instead."""
        try:
            return self._entry(build_once(cache_dir / "downloads" / "v1" / self.name, self._download))
        except (FetchError, OSError, HTTPException) as error:
            if getattr(error.__cause__ or error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise UserError(
                    f"The disk is full under {cache_dir}, where {self.name} was being downloaded: free some space and "
                    "run again, or move cache_dir to a larger disk."
                ) from error
            reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            raise UserError(
                f"Could not download {self.name} from {self.source} ({reason}): "
                f"try again with network access, or get the files another way and set {path_key}=PATH."
            ) from error

    @abstractmethod
    def _download(self, folder: Path) -> None: ...

    def _entry(self, folder: Path) -> Path:
        return folder


@dataclass(frozen=True)
class WebFiles(Download):
    """Files under the address `source`. The first is the one to read."""

    files: tuple[str, ...]

    def _download(self, folder: Path) -> None:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise FetchError("HF_HUB_OFFLINE is set")
        for name in self.files:
            _save(f"{self.source}/{name}", folder / name)

    def _entry(self, folder: Path) -> Path:
        return folder / self.files[0]


@dataclass(frozen=True)
class HubFiles(Download):
    """Files of the hub data set `source`, found by listing it, since the hub renames and re-shards them."""

    parts: dict[str, str]
    """A local name for each pattern that a file's path, less its suffix, must match."""

    def _download(self, folder: Path) -> None:
        from huggingface_hub import HfApi

        hub, staging = HfApi(), folder / "staging"
        try:
            listing = sorted(hub.list_repo_files(self.source, repo_type="dataset"))
            for part, pattern in self.parts.items():
                suffix, shards = _matching(listing, pattern)
                for number, shard in enumerate(shards):
                    fetched = hub.hf_hub_download(self.source, shard, repo_type="dataset", local_dir=staging)
                    Path(fetched).rename(folder / f"{part}{f'-{number:05}' if len(shards) > 1 else ''}{suffix}")
        except Exception as error:  # The client raises its HTTP library's errors, whose classes vary by release.
            raise FetchError(str(error) or type(error).__name__) from error
        shutil.rmtree(staging)


def _matching(listing: list[str], pattern: str) -> tuple[str, list[str]]:
    """In one format only: a repository may hold the same rows in several."""
    for suffix in _HUB_FORMATS:
        if found := [name for name in listing if re.fullmatch(pattern + re.escape(suffix), name)]:
            return suffix, found
    raise FetchError(f"it has no data file matching {pattern}")


def _save(url: str, path: Path) -> None:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        if response.headers.get_content_type() == "text/html":
            raise FetchError(f"a web page came in place of {path.name}")
        size = response.length
        with progress(f"Downloading {path.name}", "MiB", size and -(-size // 2**20)) as bar:
            while block := response.read(2**20):
                file.write(block)
                bar.update()
        # Reading by blocks does not raise when the connection closes early.
        if size is not None and file.tell() != size:
            raise FetchError(f"{path.name} stopped after {file.tell():,} of {size:,} bytes")
