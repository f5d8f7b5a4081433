"""Plain text, Markdown, source code, XML and notebooks."""

import json
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from bethink.core.messages import Json
from bethink.tools.documents import lines
from bethink.tools.documents.formats.page import File, Page, parsing

_COLOURS = re.compile(r"\x1b\[[\d;]*m")


def plain(file: File) -> Iterator[Page]:
    yield Page(file.title, lines.paragraphs(_COLOURS.sub("", file.text())))


def code(file: File) -> Iterator[Page]:
    """Also YAML and logs: shown as written, so comments and indentation are kept."""
    yield Page(file.title, lines.preformatted(_COLOURS.sub("", file.text())))


def markdown(file: File) -> Iterator[Page]:
    title, text = file.title, file.text().lstrip()
    front = re.match(r"(---|\+\+\+)[ \t]*\n(.*?)\n\1[ \t]*(?:\n|$)", text, re.S)
    fields, text = (front[2], text[front.end() :].lstrip()) if front else ("", text)
    if given := re.search(r"^title *[:=](.+)", fields, re.M):
        title = given[1].strip(" \"'")
    if heading := re.match(r"#[ \t]+(.+)\n+|(.+)\n=+[ \t]*\n+", text):
        title, text = (heading[1] or heading[2]).strip(" #\t"), text[heading.end() :]
    yield Page(title, f"{lines.preformatted(fields)}\n{_markdown_blocks(text)}")


def _markdown_blocks(text: str) -> str:
    """Inline markup stays as written: a model reads links and ~~struck-out~~ text well."""
    from markdown_it import MarkdownIt

    text = re.sub(r"data:[\w/+.-]+;base64,[\w+/=]+", "", text)  # embedded images
    source, parts, done = text.split("\n"), [], 0
    for token in MarkdownIt("commonmark").enable("table").disable("inline").parse(text):
        if token.map and token.type in ("fence", "code_block", "table_open"):
            start, end = token.map
            parts.append(lines.paragraphs("\n".join(source[done:start])))
            if token.type == "table_open":
                parts.append(
                    lines.table(map(lines.cells, [source[start], *source[start + 2 : end]]))
                )
            else:
                parts.append(lines.preformatted("\n".join(source[start:end])))
            done = end
    return "\n".join([*parts, lines.paragraphs("\n".join(source[done:]))])


def notebook(file: File) -> Iterator[Page]:
    with parsing("a notebook"):
        cells = [_cell(cell) for cell in json.loads(file.text())["cells"]]
    yield Page(file.title, "\n".join(cells))


def _cell(cell: Json) -> str:
    source = "".join(cell.get("source", ""))
    if cell["cell_type"] == "markdown":
        return _markdown_blocks(source)
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        text = output.get("text") or data.get("text/markdown") or data.get("text/plain") or ""
        error = f"{output['ename']}: {output.get('evalue')}" if "ename" in output else ""
        source += f"\nOutput:\n{error or ''.join(text)}"
    return lines.preformatted(_COLOURS.sub("", source))


def xml(file: File) -> Iterator[Page]:
    """An indented outline, with entities resolved. Ill-formed XML is shown as written."""
    text = file.text()
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    try:
        outline = "\n".join(_outline(ElementTree.fromstring(text.lstrip(), parser), ""))
    except (ElementTree.ParseError, RecursionError):
        outline = text
    yield Page(file.title, lines.preformatted(outline))


def _outline(element: ElementTree.Element, indent: str) -> Iterator[str]:
    tag = element.tag if isinstance(element.tag, str) else "(comment)"
    attributes = "".join(f' {_local(name)}="{value}"' for name, value in element.items())
    head = f"{_local(tag)}{attributes}: {element.text or ''}"
    yield indent + " ".join(head.split())
    for child in element:
        yield from _outline(child, indent + "  ")
        if tail := " ".join((child.tail or "").split()):
            yield f"{indent}  {tail}"


def _local(name: str) -> str:
    return name.rpartition("}")[2]
