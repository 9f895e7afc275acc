"""StatPearls as NCBI publishes it, a tarball of NXML articles, turned into a passage per paragraph."""

import json
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from ragunc.data.downloads import FetchError, WebFiles
from ragunc.data.readers.superscripts import MARK, unmarked
from ragunc.data.records import Passage

# A shorter paragraph is a subheading or a lead-in, and means little without what follows it.
_SHORTEST_PARAGRAPH = 200
_TEXT_BLOCKS = ("p", "list", "def-list")
_SET_APART = (*_TEXT_BLOCKS, "list-item", "def-item", "term", "break")


class StatPearls(WebFiles):
    def _download(self, folder: Path) -> None:
        super()._download(folder)
        tarball = folder / self.files[0]
        try:
            passages = [passage for _, article in sorted(_articles(tarball)) for passage in article]
        except (tarfile.TarError, EOFError, zlib.error, ElementTree.ParseError) as error:
            raise FetchError(f"{tarball.name} is damaged: {error}") from error
        if not passages:
            raise FetchError(f"{tarball.name} holds no NXML article")
        with self._entry(folder).open("w", encoding="utf-8") as file:
            file.writelines(json.dumps({"id": p.id, "title": p.title, "text": p.text}) + "\n" for p in passages)
        tarball.unlink()

    def _entry(self, folder: Path) -> Path:
        return folder / "passages.jsonl"


def _articles(tarball: Path) -> Iterator[tuple[str, list[Passage]]]:
    with tarfile.open(tarball, "r|gz") as archive:
        for member in archive:
            if member.isfile() and member.name.endswith(".nxml") and (stream := archive.extractfile(member)):
                name = Path(member.name).stem
                yield name, article_passages(name, stream.read())


def article_passages(name: str, nxml: bytes) -> list[Passage]:
    """Titled `Article -- Section`, with ids `<name>_0`, `<name>_1` and so on."""
    root = ElementTree.fromstring(nxml)
    article = _text(root.find(".//title"))
    outermost = [section for parent in root.iter() if parent.tag != "sec" for section in parent.iterfind("sec")]
    paragraphs = [pair for section in outermost for pair in _paragraphs(section, article)]
    return [Passage(f"{name}_{number}", title, text) for number, (title, text) in enumerate(paragraphs)]


def _paragraphs(section: ElementTree.Element, above: str) -> Iterator[tuple[str, str]]:
    title = " -- ".join(filter(None, (above, _text(section.find("title")))))
    texts: list[str] = []
    for block in section:
        if block.tag in _TEXT_BLOCKS and (text := _text(block)):
            if texts and (block.tag != "p" or len(texts[-1]) < _SHORTEST_PARAGRAPH):
                texts[-1] += f" {text}"
            else:
                texts.append(text)
    yield from ((title, text) for text in texts)
    for subsection in section.iterfind("sec"):
        yield from _paragraphs(subsection, title)


def _text(element: ElementTree.Element | None) -> str:
    if element is None:
        return ""
    for inner in element.iter():
        if inner.tag in _SET_APART:
            inner.text, inner.tail = f" {inner.text or ''}", f" {inner.tail or ''}"
        elif inner.tag == "sup":
            inner.text, inner.tail = MARK + (inner.text or ""), MARK + (inner.tail or "")
    return " ".join(unmarked("".join(element.itertext())).split())
