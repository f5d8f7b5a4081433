"""HTML, and through it Word files and the bodies of mail."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from xml.etree.ElementTree import Element

from bethink.tools.decoding import decode_page
from bethink.tools.documents import lines
from bethink.tools.documents.formats.page import File, Page

_MAX_DEPTH = 120  # deeper elements are flattened, since rendering is recursive
_MAX_SPAN = 100
_VOID = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
_INLINE = re.compile(
    "a|abbr|b|bdi|big|cite|code|del|dfn|em|font|i|img|ins|kbd|label|mark|q|s|samp|small|span"
    "|strike|strong|sub|sup|time|tt|u|var|wbr"
)
_HIDDEN = ("script", "style", "template", "svg", "nav", "title")
# The open elements that a start tag closes, and the containers at which the search for one stops.
_IMPLIED_ENDS = {
    **dict.fromkeys(("td", "th"), (("td", "th"), ("table",))),
    **dict.fromkeys(("dd", "dt"), (("dd", "dt"), ("dl",))),
    "tr": (("tr",), ("table",)),
    "li": (("li",), ("ul", "ol")),
    "p": (("p",), ("table", "li", "div")),
    "a": (("a",), ("table",)),
}


def pages(file: File) -> Iterator[Page]:
    title, text = convert(decode_page(file.data, file.encoding))
    yield Page(title or file.title, text)


def convert(html: str) -> tuple[str, str]:
    """The title and the text."""
    parser = _TreeParser()
    parser.feed(html)
    parser.close()
    titles = (one for one in parser.root.iter("title") if one.get("in") != "svg")
    title = next(("".join(one.itertext()) for one in titles), "")
    return title.strip(), _tidy(_render(parser.root))


class _TreeParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.root = Element("")
        self._open = [self.root]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._close(*_IMPLIED_ENDS.get(tag, ((), ())))
        element = Element(tag, {name: value or "" for name, value in attrs})
        element.set("in", self._open[-1].tag)
        self._open[-1].append(element)
        if not _VOID.fullmatch(tag) and (len(self._open) < _MAX_DEPTH or tag in _HIDDEN):
            self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        self._close((tag,), () if tag == "table" else ("table",))

    def handle_data(self, data: str) -> None:
        parent = self._open[-1]
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + data
        else:
            parent.text = (parent.text or "") + data

    def _close(self, tags: tuple[str, ...], within: tuple[str, ...]) -> None:
        for depth in range(len(self._open) - 1, 0, -1) if tags else ():
            if self._open[depth].tag in tags:
                del self._open[depth:]
                return
            if self._open[depth].tag in within:
                return


def _render(element: Element) -> str:
    tag = element.tag
    if tag in _HIDDEN:
        return ""
    if tag == "pre":
        for line_break in element.iter("br"):
            line_break.text = "\n"
        return "\n" + lines.preformatted("".join(element.itertext())) + "\n"
    if tag == "table":
        return f"\n{_table(element)}\n"
    text = _contents(element)
    if tag in ("s", "del", "strike") or "line-through" in element.get("style", ""):
        text = lines.struck_out(text)
    match tag:
        case "sup":
            return lines.superscript(text)
        case "sub":
            return lines.subscript(text)
        case "a":
            return lines.link(text, element.get("href", ""))
        case "img":
            return f" {element.get('alt', '')} "
        case "h1" | "h2" | "h3" | "h4" | "h5" | "h6" if text.strip():
            text = f"{'#' * int(tag[1])} {text.strip()}"
    return text if _INLINE.fullmatch(tag) else f"\n{text}\n"


def _contents(element: Element) -> str:
    parts, number = [_collapse(element.text)], _integer(element, "start")
    for child in element:
        text = _render(child)
        if child.tag == "li" and text.strip():
            # A full stop after the number would be taken for the end of a sentence.
            marker = f"{number})" if element.tag == "ol" else "-"
            text, number = f"\n{marker} {text.lstrip()}", number + 1
        parts += [text, _collapse(child.tail)]
    return "".join(parts)


def _table(table: Element) -> str:
    """A merged cell is repeated in each row and column that it spans."""
    rows: list[Element] = []
    outside: list[str] = []  # a caption, or what was misplaced between rows

    def collect(parent: Element) -> None:
        outside.append(_collapse(parent.text))
        for child in parent:
            if child.tag == "tr":
                rows.append(child)
            elif child.tag in ("thead", "tbody", "tfoot", "form"):
                collect(child)
            else:
                outside.append(_render(child))
            outside.append(_collapse(child.tail))

    collect(table)
    grid: list[dict[int, str]] = [{} for _ in rows]
    for top, row in enumerate(rows):
        left = 0
        for cell in row:
            while left in grid[top]:
                left += 1
            text, width = _tidy(_render(cell)), min(_integer(cell, "colspan"), _MAX_SPAN)
            for spanned in grid[top : top + _integer(cell, "rowspan")]:
                spanned.update(
                    dict.fromkeys(range(left, left + width), text if len(text) < 80 else "")
                )
                spanned[left] = text
    cells = [[row.get(at, "") for at in range(max(row, default=-1) + 1)] for row in grid]
    while len(cells) > 1 and len(set(cells[0])) == 1 < len(set(cells[1])):  # a title row
        outside.append(cells.pop(0)[0])
    return "\n".join([*outside, lines.table(cells)])


def _integer(element: Element, attribute: str) -> int:
    value = element.get(attribute, "").strip()
    return max(int(value), 1) if value.isdecimal() and len(value) < 9 else 1


def _collapse(text: str | None) -> str:
    return re.sub(r"\s+", " ", text or "")


def _tidy(text: str) -> str:
    tidied = (
        line if line.startswith("\t") else " ".join(line.split()) for line in text.split("\n")
    )
    return "\n".join(line for line in tidied if line.strip())
