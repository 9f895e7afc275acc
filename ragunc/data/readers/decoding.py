"""From bytes to text: gzip, byte-order marks, UTF-8, UTF-16 and Windows-1252. Other encodings are refused."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from ragunc.errors import UserError

_SAMPLE_BYTES = 2**24
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Any bytes decode as Windows-1252. These betray another code page: whole words outside ASCII (Cyrillic, Chinese), or
# a symbol or capital inside a lower-case word (Mac Roman, DOS, Central European).
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{4}|[\x80-\x9f\xa1-\xff]{5}|[a-z][\x80-\x84\x86-\x90\x9f\xa1-\xa5\xb3\xb9][a-z]"
)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as raw:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is a damaged or incomplete gzip file: copy or download it again.") from error
    except OSError as error:
        raise UserError(f"Can't read {path} ({error.strerror or error}): check the file.") from error


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Every kind of line ending reads as a newline."""
    with open_bytes(path) as stream:
        encoding = _encoding(path, stream.read(_SAMPLE_BYTES))
        stream.seek(0)
        try:
            with io.TextIOWrapper(stream, encoding) as text:
                yield text
        except UnicodeError as error:
            raise UserError(f"{path} is not valid {encoding} throughout: save it again as UTF-8.") from error


def _encoding(path: Path, sample: bytes) -> str:
    for mark, encoding in _MARKS:
        if sample.startswith(mark):
            return encoding
    if b"\0" in sample[:1024]:
        even, odd = sample[:1024:2].count(0), sample[1:1024:2].count(0)
        if max(even, odd) < max(4 * min(even, odd), len(sample[:1024]) / 10, 2):
            raise UserError(f"{path} holds NUL bytes, so it is binary or damaged: save it as CSV or JSON Lines.")
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < _SAMPLE_BYTES)
    except UnicodeDecodeError as error:
        lenient = sample.decode("utf-8", "replace")
        invalid = lenient.count("\ufffd")
        valid = len(lenient) - len(lenient.encode("ascii", "ignore")) - invalid
        if 10 * valid > invalid or _NOT_WESTERN.search(sample):
            line = sample.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{path}, line {line}: not UTF-8, UTF-16 or Windows-1252: save the file as UTF-8."
            ) from None
        return "cp1252"
    return "utf-8"
