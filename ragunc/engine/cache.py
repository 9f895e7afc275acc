"""Replies on disk, in plain files that many processes on many nodes can share without a lock.

Each writer appends to a file of its own, one record a line: `<checksum> <key> <time written> <JSON>`. A line that is
unfinished or fails its checksum is skipped, so its reply is computed again. Of several records with one key, every
reader takes the earliest.
"""

import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

FORMAT_VERSION = 1


class Shard:
    """The replies of one back end to one kind of request."""

    def __init__(self, cache_dir: Path, owner: str, kind: str) -> None:
        self.folder = cache_dir / "replies" / f"v{FORMAT_VERSION}" / owner / kind
        self._own_file = _new_file_name()
        self._scanned: dict[str, int] = {}
        self._places: dict[str, tuple[int, str, int]] = {}
        self.refresh()

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def refresh(self) -> None:
        """Takes in what any writer has appended since the last look."""
        for path in self.folder.glob("*.log"):
            if path.stat().st_size > self._scanned.get(path.name, 0):
                self._scan(path.name)

    def read(self, keys: Iterable[str]) -> dict[str, bytes]:
        by_file = defaultdict(list)
        for key in keys:
            _, name, offset = self._places[key]
            by_file[name].append((offset, key))
        payloads = {}
        for name, places in by_file.items():
            with (self.folder / name).open("rb") as stream:
                for offset, key in sorted(places):
                    stream.seek(offset)
                    payloads[key] = stream.readline().split(b" ", 3)[3]
        return payloads

    def write(self, payloads: Mapping[str, str]) -> None:
        now = time.time_ns()
        bodies = (f"{key} {now} {payload}\n".encode() for key, payload in payloads.items())
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with (self.folder / self._own_file).open("ab") as stream:
                stream.write(b"".join(_checksum(body) + b" " + body for body in bodies))
        except BaseException:
            # The file may now end in half a line, which would spoil the next record too.
            self._own_file = _new_file_name()
            raise
        self._scan(self._own_file)

    def _scan(self, name: str) -> None:
        offset = self._scanned.get(name, 0)
        with (self.folder / name).open("rb") as stream:
            stream.seek(offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    break
                checksum, _, body = line.partition(b" ")
                if checksum == _checksum(body):
                    raw_key, written, _ = body.split(b" ", 2)
                    key, place = raw_key.decode(), (int(written), name, offset)
                    self._places[key] = min(place, self._places.get(key, place))
                offset += len(line)
        self._scanned[name] = offset


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


def _new_file_name() -> str:
    return f"{uuid.uuid4().hex}.log"
