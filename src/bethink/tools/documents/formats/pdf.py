"""PDF files, in reading order."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from bethink.tools.decoding import UnreadableError
from bethink.tools.documents import lines
from bethink.tools.documents.formats.page import Page, parsing

_PDFIUM_LOCK = threading.Lock()  # it crashes when two threads use it at once
_SCAN = "a scan needs OCR first"
_STAMP = 100  # characters that a scanned page may have anyway, such as its number
_GAP = 1.2  # line heights of empty space that separate columns or cells
_HYPHEN = "\x02\ufffe"  # what PDFium leaves of a hyphen at the end of a line
_MARKER = re.compile(r"\W|\(?\w{1,3}[.)][\d.]*")


@dataclass
class _Span:
    """Text on one line, with no wide gap in it."""

    line: int
    left: float
    right: float
    text: str


def pdf_pages(data: bytes, title: str) -> Iterator[Page]:
    with parsing("a PDF file", "pdf"):
        import pypdfium2

        with _PDFIUM_LOCK, pypdfium2.PdfDocument(data) as pdf:
            pages = [_page(page, title, f"page {number}") for number, page in enumerate(pdf, 1)]
    if not any(page.text for page in pages):
        raise UnreadableError(f"holds no text; {_SCAN}")
    yield from pages


def _page(page: Any, title: str, place: str) -> Page:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE  # type: ignore[import-untyped]

    text = "\n".join(_in_reading_order(_spans(page.get_textpage())))
    text = re.sub(f"[{_HYPHEN}]\n?", "", text)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins the pairs
    is_scan = len(text) < _STAMP and any(
        not text
        or (one.type == FPDF_PAGEOBJ_IMAGE and _area(one.get_bounds()) > _area(page.get_bbox()) / 2)
        for one in page.get_objects()
    )
    page.close()
    return Page(title, lines.paragraphs(text), place, _SCAN if is_scan else "")


def _area(box: tuple[float, float, float, float]) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _spans(page: Any) -> list[_Span]:
    from pypdfium2.raw import FPDFText_GetUnicode

    spans: list[_Span] = []
    line, base, height = 0, 0.0, 0.0
    for index in range(page.count_chars()):
        character = chr(FPDFText_GetUnicode(page, index))
        span = spans[-1] if spans and spans[-1].line == line else None
        if character.isspace() or character == "\0":
            line += character == "\n"
            if span and character not in "\r\n":
                span.text += " "
            continue
        left, bottom, right, top = page.get_charbox(index, loose=True)
        if span is None or left - span.right > _GAP * max(height, top - bottom):
            spans.append(span := _Span(line, left, right, ""))
        elif (
            top - bottom < 0.85 * height and bottom - base > 0.2 * height and left > span.right - 1
        ):
            span.text += "^" * span.text[-1].isalnum()
        span.text += character
        span.left, span.right = min(span.left, left), max(span.right, right)
        base, height = bottom, top - bottom
        line += character in _HYPHEN
    return spans


def _in_reading_order(spans: list[_Span]) -> list[str]:
    """Some programs write a page line by line across its columns. Those are pulled apart."""
    prose = [span for span in spans if len(span.text) > 15]

    def balance(gutter: int) -> int:
        return min(sum(s.right < gutter for s in prose), sum(s.left > gutter for s in prose))

    gutter = max(sorted({int(span.left) - 1 for span in prose}), key=balance, default=0)
    if balance(gutter) < 2:
        return _as_lines(spans)
    found: list[str] = []
    for crosses, group in groupby(spans, lambda span: span.left <= gutter <= span.right):
        band = list(group)
        columns = [s for s in band if s.right < gutter], [s for s in band if s.left > gutter]
        if not crosses and all(map(_is_running_text, columns)):
            found += [*_in_reading_order(columns[0]), "", *_in_reading_order(columns[1])]
        else:
            found += _as_lines(band)
    return found


def _is_running_text(column: list[_Span]) -> bool:
    """Its lines are long and some continue a sentence. A table's cells each start anew."""
    texts = [span.text.strip() for span in column]
    continuing = sum(text[0].isalpha() and not text[0].isupper() for text in texts[1:])
    is_long = sum(map(len, texts)) > 20 * len(texts)
    return is_long and continuing > len(texts) / 4 and any("." in t or "。" in t for t in texts)


def _as_lines(spans: list[_Span]) -> list[str]:
    rows = ([span.text.strip() for span in row] for _, row in groupby(spans, lambda s: s.line))
    # A bullet or a number, set off from its text, does not make a row of a table.
    return [
        " ".join(row)
        if len(row) == 1 or (len(row) == 2 and _MARKER.fullmatch(row[0]))
        else f"| {' | '.join(row)} |"
        for row in rows
    ]
