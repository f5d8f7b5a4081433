"""Reading a user's file into pages, whatever wrote it and however it was saved."""

import codecs
import gzip
import json
import re
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

from bethink.core.messages import Json
from bethink.tools.documents import tables

MAX_BYTES = 512 * 2**20

_MARKS = {  # UTF-32 first: its little-endian mark begins with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_LEGACY = ["cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "big5", "cp949"]
_DECLARED = re.compile(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", re.I)
_PDFIUM = threading.Lock()  # it crashes when two threads use it at once


class UnreadableError(Exception):
    """Says why, in words that follow the file's name."""


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    """Paragraphs, a line each."""
    place: str = ""
    """Where in the file, if it holds several."""


def read_pages(path: Path) -> list[Page]:
    name = Path(path.name.removesuffix(".gz"))
    reader = _READERS.get(name.suffix.lower())
    if reader is None:
        raise UnreadableError(f"is of a kind that cannot be read (these can: {' '.join(_READERS)})")
    title = re.sub(r"[_-]+", " ", name.stem)
    pages = [page for page in reader(read_bytes(path), title) if page.text.strip()]
    if not pages:
        raise UnreadableError("holds no text")
    return pages


def read_bytes(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableError(
            f"cannot be read: {getattr(error, 'strerror', '') or error}"
        ) from None
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"is larger than {MAX_BYTES >> 20} MB")
    return data


def decode(data: bytes, declared: str | None = None) -> str:
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    try:
        text = data.decode(marked or unmarked_utf16(data) or "utf-8")
    except UnicodeDecodeError:
        text = data.decode(marked or declared or legacy_encoding(data), errors="replace")
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        raise UnreadableError("is not text")
    return re.sub(r"\r+\n?", "\n", text).replace("\ufeff", "")


def declared_encoding(data: bytes, label: str | None = None) -> str | None:
    """What to read a page as if it is not UTF-8: by its server's label, or else by its own."""
    meta = _DECLARED.search(data[:4096])
    try:
        encoding = codecs.lookup(label or (meta[1].decode() if meta else "")).name
    except LookupError:
        return None
    # Browsers read Latin-1 as Windows-1252, and bytes that are not UTF-8 disprove that label.
    return {"iso8859-1": "cp1252", "utf-8": None}.get(encoding, encoding)


def unmarked_utf16(data: bytes) -> str | None:
    even, odd = data[0:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) > 10 * min(even, odd) and max(even, odd) > len(data[:2000]) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def legacy_encoding(data: bytes) -> str:
    """Detectors guess wildly at short Western text, so that is recognised first."""
    sample = data[:200_000]
    as_utf8 = sample.decode(errors="replace")
    if sum(not c.isascii() for c in as_utf8) > 3 * as_utf8.count("\ufffd"):
        return "utf-8"  # with a few damaged bytes
    oddities = {name: _oddities(sample, name) for name in ("cp1252", "mac_roman", "cp850")}
    western = min(oddities, key=oddities.__getitem__)
    if oddities[western] <= sum(byte > 127 for byte in sample) / 20:
        return western

    import charset_normalizer

    best = charset_normalizer.from_bytes(sample, cp_isolation=["cp1252", "koi8_r", *_LEGACY]).best()
    return best.encoding if best else western


def _oddities(data: bytes, encoding: str) -> int:
    """What Western European text does not hold: odd signs, in words or in heaps."""
    letters = "àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ"
    usual = f"{letters}{letters.upper()}\xa0‘’‚“”„«»–—…•·€£¥°©®™§¿¡ºª×½¼¾²³±µ"
    odd = rf"[^\0-\x7f{usual}]|[^\0-\x7f]{{4}}|[a-z][À-Þ‚„“”…•·€£¥°©®™§¿¡×½¼¾²³±][a-z]|[a-z][À-Þ]"
    return len(re.findall(odd, data.decode(encoding, errors="replace")))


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
    if front and (given := re.search(r"^title:(.+)", front[1], re.M)):
        title, text = given[1].strip(" \"'"), text[front.end() :].lstrip()
    if heading := re.match(r"#[ \t]+(.+)\n+|(.+)\n=+\n+", text):
        title, text = (heading[1] or heading[2]).strip(" #\t"), text[heading.end() :]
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
    parser.feed(decode(data, declared_encoding(data)))
    parser.close()
    lines = (line.strip(" |") for line in "".join(parser.parts).split("\n"))
    yield Page(parser.title.strip() or title, "\n".join(filter(None, lines)))


def pdf_pages(data: bytes, title: str) -> Iterator[Page]:
    try:
        import pypdfium2
    except ImportError:
        raise UnreadableError("needs the pdf extra: pip install pypdfium2") from None
    try:
        with _PDFIUM, pypdfium2.PdfDocument(data) as pdf:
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


def json_records(text: str) -> Iterator[tuple[int, Json]]:
    """The values in JSON Lines, or the items of one JSON array, each with its line."""
    decoder, space = json.JSONDecoder(strict=False), re.compile(r"[\s,]*")
    at, line = 0, 1
    while (gap := space.match(text, at)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, at = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            raise UnreadableError(
                f"is not JSON at line {line}: {getattr(error, 'msg', 'too large or too deep')}"
            ) from None
        yield from ((line, item) for item in (value if isinstance(value, list) else [value]))
        line += text.count("\n", gap.end(), at)


def _json(data: bytes, title: str) -> Iterator[Page]:
    for line, record in json_records(decode(data)):
        fields = record if isinstance(record, dict) else {"text": record}
        body = fields.get("sentences") or fields.get("text")
        if body:
            text = " ".join(map(str, body)) if isinstance(body, list) else str(body)
            yield Page(unescape(str(fields.get("title") or title)), text, f"line {line}")
        elif cells := [(k, _cell(v)) for k, v in fields.items() if v not in (None, "", [])]:
            yield _record_page(cells, title, f"line {line}")


def _cell(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


_READERS: dict[str, Callable[[bytes, str], Iterator[Page]]] = {
    **dict.fromkeys((".txt", ".text", ".rst", ".log"), _text),
    **dict.fromkeys((".md", ".markdown"), _markdown),
    **dict.fromkeys((".html", ".htm"), _html),
    **dict.fromkeys((".csv", ".tsv"), _table),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json),
    ".pdf": pdf_pages,
}
