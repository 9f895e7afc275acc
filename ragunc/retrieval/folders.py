"""The folders under `cache_dir/indexes`. Each is built once, appears only when whole, and is redone if torn."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragunc.files import build_once, digest, lock, read_versioned, write_json

FORMAT_VERSION = 1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IndexFolder:
    parent: Path
    kind: str
    identity: dict[str, Any]
    """All that its content depends on."""

    @property
    def path(self) -> Path:
        return self.parent / f"{self.kind}-{digest(self.identity)}"

    def derived(self, kind: str, **settings: Any) -> "IndexFolder":
        """The folder for something computed from this one."""
        return IndexFolder(self.parent, kind, {self.kind: self.identity, **settings})

    def ensure(self, build: Callable[[Path], None]) -> Path:
        """The path, after `build` has filled it if need be."""

        def build_with_manifest(draft: Path) -> None:
            build(draft)
            sizes = {path.name: path.stat().st_size for path in draft.iterdir() if not path.name.startswith(".")}
            manifest = {"format_version": FORMAT_VERSION, "identity": self.identity, "bytes": sizes}
            write_json(draft / "manifest.json", manifest)

        if self._is_torn():
            with lock(self.path):
                if self._is_torn():
                    log.warning("%s has lost files or parts of them: building it again.", self.path)
                    shutil.rmtree(self.path)
        return build_once(self.path, build_with_manifest)

    def _is_torn(self) -> bool:
        """As after an interrupted copy, or a cluster's purge of old scratch files."""
        if not self.path.exists():
            return False
        try:
            sizes = read_versioned(self.path / "manifest.json", FORMAT_VERSION)["bytes"]
            return any((self.path / name).stat().st_size != size for name, size in sizes.items())
        except FileNotFoundError:
            return True
