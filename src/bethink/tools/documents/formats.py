"""Reading a user's file into pages, whatever wrote it."""

import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import unescape
from html.parser import HTMLParser
from pathlib import Path
from typing import BinaryIO

from bethink.core.messages import as_text
from bethink.tools.credentials import has_private_key, holds_credentials
from bethink.tools.decoding import UnreadableError, decode, decode_page, json_records, read_stream
from bethink.tools.documents import tables
from bethink.tools.folder import PrivateFileError

_PDFIUM_LOCK = threading.Lock()  # it crashes when two threads use it at once


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    """Paragraphs, a line each."""
    place: str = ""
    """Where in the file, if it holds several."""


def read_pages(file: BinaryIO, file_name: str) -> list[Page]:
    name = Path(file_name.removesuffix(".gz"))
    reader = _READERS.get(name.suffix.lower())
    if reader is None:
        raise UnreadableError(f"is of a kind that cannot be read (these can: {' '.join(_READERS)})")
    title = re.sub(r"[_-]+", " ", name.stem)
    data = read_stream(file, file_name)
    if holds_credentials(name.name, data):
        raise PrivateFileError(file_name)
    pages = [page for page in reader(data, title) if page.text.strip()]
    # Markup or compression can hide a key from the check of the bytes.
    if any(has_private_key(page.text.encode(errors="replace")) for page in pages):
        raise PrivateFileError(file_name)
    if not pages:
        raise UnreadableError("holds no text")
    return pages


def _paragraphs(text: str) -> str:
    """Join lines that were only wrapped; keep headings, list items and table rows apart."""
    lines: list[str] = []
    wrapped = False
    for line in map(str.strip, text.split("\n")):
        if wrapped and line and not re.match(r"[-*+•#>|]|\d+[.)]\s", line):
            lines[-1] += " " + line
        else:
            lines.append(line)
        wrapped = len(line) > 40 and not line.startswith(("#", "|"))
    return "\n".join(filter(None, lines))


def _text(data: bytes, title: str) -> Iterator[Page]:
    yield Page(title, _paragraphs(decode(data)))


def _markdown(data: bytes, title: str) -> Iterator[Page]:
    text = decode(data).lstrip()
    front = re.match(r"---\n(.*?)\n---\n", text, re.S)
    kept, text = (front[0], text[front.end() :].lstrip()) if front else ("", text)
    if given := re.search(r"^title:(.+)", kept, re.M):
        title, kept = given[1].strip(" \"'"), ""
    if heading := re.match(r"#[ \t]+(.+)\n+|(.+)\n=+\n+", text):
        title, text = (heading[1] or heading[2]).strip(" #\t"), text[heading.end() :]
    text = kept + text
    yield Page(title, _paragraphs(re.sub(r"!?\[([^\[\]\n]*)\]\([^()\s]*\)", r"\1", text)))


class _HtmlText(HTMLParser):
    _INLINE = re.compile("a|abbr|b|cite|code|em|font|i|mark|q|s|small|span|strong|sub|sup|time|u")
    _HIDDEN = ("script", "style", "template", "svg", "nav", "title")

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.title = ""
        self._hiding: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._HIDDEN:
            self._hiding.append(tag)
        elif not self._INLINE.fullmatch(tag):
            self.parts.append(" | " if tag in ("td", "th") else "\n")

    def handle_endtag(self, tag: str) -> None:
        if tag in self._hiding:
            del self._hiding[self._hiding.index(tag) :]
        elif tag not in ("td", "th") and not self._INLINE.fullmatch(tag):
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if self._hiding == ["title"]:
            self.title += data
        elif not self._hiding:
            self.parts.append(data.replace("\n", " "))


def _html(data: bytes, title: str) -> Iterator[Page]:
    parser = _HtmlText()
    parser.feed(decode_page(data))
    parser.close()
    lines = (line.strip(" |") for line in "".join(parser.parts).split("\n"))
    yield Page(parser.title.strip() or title, "\n".join(filter(None, lines)))


def pdf_pages(data: bytes, title: str) -> Iterator[Page]:
    try:
        import pypdfium2
    except ImportError:
        raise UnreadableError("needs the pdf extra: pip install pypdfium2") from None
    try:
        with _PDFIUM_LOCK, pypdfium2.PdfDocument(data) as pdf:
            texts = [page.get_textpage().get_text_range() for page in pdf]
    except pypdfium2.PdfiumError as error:
        raise UnreadableError(f"cannot be opened: {error}") from None
    if not any(map(str.strip, texts)):
        raise UnreadableError("holds no text; a scan needs OCR first")
    for number, text in enumerate(texts, 1):
        joined = re.sub("[\x02\ufffe]", "", text)  # what PDFium leaves of a hyphen at a line's end
        yield Page(title, _paragraphs(joined.replace("\r\n", "\n")), f"page {number}")


def _table(data: bytes, title: str) -> Iterator[Page]:
    """A page a row, with each value beside its column's name."""
    rows = tables.rows_of(decode(data))
    width = tables.shape(rows)[1]
    # Spreadsheets put a title or notes above the header, in fewer cells than it has.
    filled = [sum(map(bool, cells)) for _, cells in rows]
    top = next((i for i, count in enumerate(filled) if count > max(filled[:50]) / 2), 0)
    top += tables.spans_columns([cells for _, cells in rows[top : top + 2]])
    for number, cells in rows[:top]:
        yield Page(title, " ".join(filter(None, cells)), f"line {number}")
    header = rows[top][1] if rows else []
    for number, cells in rows[top + 1 :]:
        names = header + [""] * (max(width, len(cells)) - len(header))
        record = [(name, value) for name, value in zip(names, cells, strict=False) if value]
        yield _record_page(record, title, f"line {number}")


def _record_page(record: list[tuple[str, str]], fallback: str, place: str) -> Page:
    named = {name.lower(): value for name, value in record}
    words = (value for _, value in record if re.search(r"[^\W\d]{2}", value) and len(value) < 80)
    title = named.get("title") or named.get("name") or next(words, fallback)
    if named.keys() <= {"title", "text"} and "text" in named:
        return Page(title, named["text"], place)
    cells = (f"{name}: {value}" if name else value for name, value in record)
    return Page(title, " ".join("; ".join(cells).split()) + ".", place)


def _json(data: bytes, title: str) -> Iterator[Page]:
    for line, record in json_records(decode(data)):
        fields = record if isinstance(record, dict) else {"text": record}
        body = fields.get("sentences") or fields.get("text")
        if body:
            text = " ".join(map(str, body)) if isinstance(body, list) else str(body)
            yield Page(unescape(str(fields.get("title") or title)), text, f"line {line}")
        elif cells := [(k, as_text(v)) for k, v in fields.items() if v not in (None, "", [])]:
            yield _record_page(cells, title, f"line {line}")


_READERS: dict[str, Callable[[bytes, str], Iterator[Page]]] = {
    **dict.fromkeys((".txt", ".text", ".rst", ".log"), _text),
    **dict.fromkeys((".md", ".markdown"), _markdown),
    **dict.fromkeys((".html", ".htm"), _html),
    **dict.fromkeys((".csv", ".tsv"), _table),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json),
    ".pdf": pdf_pages,
}
