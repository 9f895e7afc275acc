"""The title and text of a text, Markdown, HTML, PDF or Word file. Paragraphs are kept apart for the chunker."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ragunc.data.readers.decoding import open_bytes, open_text
from ragunc.data.readers.locate import suffix
from ragunc.data.readers.rows import MAX_RECORD_CHARACTERS, TOO_LONG
from ragunc.data.readers.superscripts import MARK, joined_runs, unmarked
from ragunc.errors import UserError

_HTML_BLOCKS = (
    "p", "div", "section", "article", "header", "footer", "blockquote", "pre", "table", "ul", "ol", "dl",
    "h1", "h2", "h3", "h4", "h5", "h6",
)  # fmt: skip


def read_document(path: Path) -> tuple[str, str]:
    """The title is the document's own, or else its file's name."""
    try:
        title, text = _READERS[suffix(path)](path)
    except UserError:
        raise
    except Exception as error:  # The PDF and Word parsers raise nearly anything on a damaged file.
        raise UserError(f"{path} is damaged or password-protected: save it again.") from error
    # A PDF's font can map a glyph to half of a surrogate pair, which no tokenizer accepts.
    title, text = (part.encode(errors="replace").decode().strip() for part in (title, text))
    if not text:
        raise UserError(f"{path} has no text: if it is a scan, run OCR on it.")
    if len(text) > MAX_RECORD_CHARACTERS:
        raise UserError(f"{path}: {TOO_LONG}.")
    return title or Path(path.name.removesuffix(".gz")).stem, text


def _plain(path: Path) -> tuple[str, str]:
    with open_text(path) as stream:
        return "", stream.read(MAX_RECORD_CHARACTERS + 1)


def _markdown(path: Path) -> tuple[str, str]:
    _, text = _plain(path)
    heading = re.match(r"\s*(?:---\n.*?\n---\s*)?# +([^\n]+)", text, re.DOTALL)
    return heading[1] if heading else "", text


def _html(path: Path) -> tuple[str, str]:
    from bs4 import BeautifulSoup

    content = _bytes(path)
    declares_encoding = re.search(rb"<meta[^>]+charset", content[:2048], re.IGNORECASE)
    page = BeautifulSoup(content if declares_encoding else _plain(path)[1], "html.parser")
    for element in page("sup"):
        element.insert_before(MARK)
        element.insert_after(MARK)
    heading = page.title or page.h1
    title = " ".join(unmarked(heading.get_text()).split()) if heading else ""
    for unseen in page(["title", "script", "style", "template", "noscript", "nav"]):
        unseen.extract()
    # Line breaks in the source mean nothing, so the ones that tags stand for are marked before spaces are folded.
    for tags, mark in ((_HTML_BLOCKS, "\0\0"), (("br", "li", "tr", "dt", "dd"), "\0"), (("td", "th"), " ")):
        for element in page(list(tags)):
            element.insert_before(mark)
            element.insert_after(mark if tags is _HTML_BLOCKS else " ")
    lines = (" ".join(line.split()) for line in unmarked(page.get_text()).split("\0"))
    return title, re.sub(r"\n{3,}", "\n\n", "\n".join(lines))


def _pdf(path: Path) -> tuple[str, str]:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It logs every flaw that it repairs.
    pages = pypdf.PdfReader(io.BytesIO(_bytes(path))).pages
    # The title in a PDF's metadata is too often the name of a template.
    return "", "\n\n".join(page.extract_text().strip() for page in pages)


def _word(path: Path) -> tuple[str, str]:
    import docx
    from docx.oxml.ns import qn

    # From the XML, since python-docx's own text leaves out tracked insertions and content controls.
    def within(element: Any, *tags: str) -> Iterator[Any]:
        for child in element:
            if child.tag in map(qn, tags):
                yield child
            elif child.tag not in map(qn, ("w:del", "w:moveFrom")):
                yield from within(child, *tags)

    def is_raised(run: Any) -> bool:
        return run.rPr is not None and bool(run.rPr.superscript)

    def blocks(container: Any) -> Iterator[str]:
        for block in within(container, "w:p", "w:tbl"):
            if block.tag == qn("w:tbl"):
                rows = (within(row, "w:tc") for row in within(block, "w:tr"))
                yield "\n".join(" | ".join(" ".join(blocks(cell)) for cell in cells) for cells in rows)
            elif (text := joined_runs((run.text, is_raised(run)) for run in within(block, "w:r"))).strip():
                yield text

    return "", "\n\n".join(blocks(docx.Document(io.BytesIO(_bytes(path))).element.body))


def _bytes(path: Path) -> bytes:
    with open_bytes(path) as stream:
        return stream.read()


_READERS: dict[str, Callable[[Path], tuple[str, str]]] = {
    ".txt": _plain,
    ".rst": _plain,
    ".md": _markdown,
    ".markdown": _markdown,
    ".html": _html,
    ".htm": _html,
    ".pdf": _pdf,
    ".docx": _word,
}
DOCUMENT_SUFFIXES = tuple(_READERS)
