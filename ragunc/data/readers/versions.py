"""The readers' versions, which go into run hashes and index names.

A version is raised only for the files that a fix can make read differently, so that other files keep their runs and
indexes. Where that is unsure, it is raised.
"""

import re
from pathlib import Path

from ragunc.data.config import PassageFormat, QuestionColumns, QuestionFormat
from ragunc.data.readers.decoding import open_bytes
from ragunc.data.readers.documents import DOCUMENT_SUFFIXES
from ragunc.data.readers.locate import FileSet, suffix
from ragunc.data.readers.rows import field_name
from ragunc.data.records import LETTERS

_WORKBOOK = b"PK\x03\x04"
_MARKDOWN_RULE = re.compile(rb'\n[|,;\t" ]*[-:][-:|,;\t" ]{5,}(?!.)')
_DOTTED_OPTION = re.compile(rb"""\.(?<=["'|,;\t\n][a-zA-Z]\.)[a-z]\.""")
_LETTERED = re.compile(rb"""["'|,;\t\n] ?\(?([abAB])[.:)]""")
_CORPUS_SAMPLE_BYTES = 2**20


def questions_version(files: FileSet, form: QuestionFormat) -> int:
    """In version 2, cells read as shown, rules are no rows, more rows are bad, and stated columns name options."""
    if form.skip_bad_rows or _changes_options(form.columns):
        return 2
    contents = (_start(path) for path in files.paths)
    return 2 if any(_is_workbook_or_ruled(content) or _has_dotted_options(content) for content in contents) else 1


def passages_version(files: FileSet, form: PassageFormat) -> int:
    """In version 2, cells read as shown, rules are no rows, more rows and tables are bad, and exponents are kept."""
    suffixes = set(map(suffix, files.paths))
    tables = [path for path in files.paths if suffix(path) not in DOCUMENT_SUFFIXES]
    if suffixes & {".docx", ".html", ".htm"} or 0 < len(tables) < len(files.paths):
        return 2
    if form.skip_bad_rows and suffixes - {".json", ".jsonl", ".ndjson", ".parquet", *DOCUMENT_SUFFIXES}:
        return 2
    return 2 if any(_is_workbook_or_ruled(_start(path, _CORPUS_SAMPLE_BYTES)) for path in tables) else 1


def _changes_options(columns: QuestionColumns) -> bool:
    """Numbered columns are options only if stated, and the answer B names a column B wherever that is listed."""
    if not isinstance(columns.options, tuple):
        return columns.options is None and (columns.question or "").isdecimal()
    marks = (re.fullmatch(r"(?:option|choice|answer)?_?\(?([a-z])[.)]?", field_name(name)) for name in columns.options)
    return any(mark and mark[1].upper() != letter for mark, letter in zip(marks, LETTERS, strict=False))


def _start(path: Path, size: int = -1) -> bytes:
    """Without the NULs of UTF-16. Nothing of Parquet, whose compressed bytes would match by chance."""
    with open_bytes(path) as stream:
        content = stream.read(size)
    return b"" if content.startswith(b"PAR1") else content.replace(b"\0", b"").replace(b"\r", b"\n")


def _has_dotted_options(content: bytes) -> bool:
    """Such as "a.m." and "b.i.d.", whose first letters version 1 took for the options' own."""
    around = (content[max(match.start() - 1000, 0) : match.end() + 1000] for match in _DOTTED_OPTION.finditer(content))
    return any({letter.lower() for letter in _LETTERED.findall(text)} == {b"a", b"b"} for text in around)


def _is_workbook_or_ruled(content: bytes) -> bool:
    return content.startswith(_WORKBOOK) or bool(_MARKDOWN_RULE.search(b"\n" + content))
