"""Word documents and PowerPoint presentations."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from bethink.tools.decoding import UnreadableError
from bethink.tools.documents import lines
from bethink.tools.documents.formats import html
from bethink.tools.documents.formats.numbering import WORD, with_numbers
from bethink.tools.documents.formats.page import File, Page, parsing

_MAX_XML = 100 * 2**20  # parsed, it takes many times this much memory


def checked_zip(file: File) -> io.BytesIO:
    if file.data.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnreadableError("has a password, or is in an older Office format: save a plain copy")
    with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        sizes = [(part.filename, part.file_size) for part in archive.infolist()]
    markup = sum(size for name, size in sizes if name.endswith((".xml", ".rels")))
    if markup > _MAX_XML or sum(size for _, size in sizes) > 10 * _MAX_XML:
        raise UnreadableError(f"holds more than {_MAX_XML >> 20} MB of XML or 1 GB in all")
    return io.BytesIO(file.data)


def word(file: File) -> Iterator[Page]:
    with parsing("a Word document"):
        import mammoth  # type: ignore[import-untyped]

        result = mammoth.convert_to_html(
            with_numbers(checked_zip(file)),
            style_map="p[style-name='Title'] => h1:fresh\ncomment-reference => sup",
            include_embedded_style_map=False,
            convert_image=mammoth.images.img_element(lambda image: {}),  # only its description
        )
        margins = dict.fromkeys(_headers_and_footers(file))
    text = html.convert(result.value)[1]
    title = re.match(r"# (.+)", text)
    has_equations = any("oMath" in message.message for message in result.messages)
    unread = "equations are left out" if has_equations else ""
    yield Page(title[1] if title else file.title, "\n".join([text, *margins]), unread=unread)


def _headers_and_footers(file: File) -> Iterator[str]:
    """Mammoth leaves these out, and they may say "Draft" or name the version."""
    with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        for name in archive.namelist():
            if re.fullmatch(r"word/(header|footer)\d*\.xml", name):
                for paragraph in ElementTree.fromstring(archive.read(name)).iter(f"{WORD}p"):
                    runs = (
                        one for one in paragraph.iter() if one.tag in (f"{WORD}t", f"{WORD}tab")
                    )
                    yield "".join(run.text or " " for run in runs).strip()


def slides(file: File) -> Iterator[Page]:
    with parsing("a PowerPoint presentation"):
        import pptx

        deck = pptx.Presentation(checked_zip(file))
        pages = [_slide(slide, file.title, f"slide {n}") for n, slide in enumerate(deck.slides, 1)]
    yield from pages


def _slide(slide: Any, title: str, place: str) -> Page:
    """The deck's title is every slide's, so that `lookup` covers the whole deck."""
    shapes = list(_shapes(slide.shapes))
    parts = [text for shape in shapes if (text := _shape_text(shape)).strip()]
    notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    if notes is not None and notes.text.strip():
        parts.append(f"Notes: {_frame_text(notes)}")
    unread = ""
    if any(rel.reltype.endswith("/diagramData") for rel in slide.part.rels.values()):
        unread = "SmartArt is left out"
    elif not parts and any(hasattr(type(shape), "image") for shape in shapes):
        unread = "a picture needs OCR first"
    return Page(title, "\n".join(parts), place, unread)


def _shapes(group: Any) -> Iterator[Any]:
    for shape in group:
        yield from _shapes(shape.shapes) if hasattr(shape, "shapes") else [shape]


def _shape_text(shape: Any) -> str:
    if shape.has_text_frame:
        return _frame_text(shape.text_frame)
    if getattr(shape, "has_table", False):
        return lines.table(
            [_frame_text(c.text_frame) for c in row.cells] for row in shape.table.rows
        )
    if getattr(shape, "has_chart", False):
        chart = shape.chart
        rows = [_frame_text(chart.chart_title.text_frame)] if chart.has_title else []
        for plot in chart.plots:
            for series in plot.series:
                values = ("" if value is None else f"{value:.15g}" for value in series.values)
                names = [*plot.categories] or [""] * len(series.values)
                rows.append(
                    lines.record([("Chart", series.name), *zip(names, values, strict=False)])
                )
        return "\n".join(rows)
    return ""


def _frame_text(frame: Any) -> str:
    found = []
    for paragraph in frame.paragraphs:
        runs = {run._r: run for run in paragraph.runs}  # fields and line breaks are not runs
        children = paragraph._p.content_children
        text = "".join(_run_text(runs[one]) if one in runs else one.text for one in children)
        text = " ".join(text.replace("\v", " / ").split())
        found.append(f"\t{'  ' * paragraph.level}{text}" if paragraph.level and text else text)
    return "\n".join(filter(None, found))


def _run_text(run: Any) -> str:
    text, style = run.text, run._r.get_or_add_rPr()  # the library exposes neither attribute
    baseline = style.get("baseline", "0")
    if baseline.startswith("-"):
        text = lines.subscript(text)
    elif baseline.strip("0%"):
        text = lines.superscript(text)
    if style.get("strike", "noStrike") != "noStrike":
        text = lines.struck_out(text)
    is_link = style.hlinkClick is not None and style.hlinkClick.rId
    return lines.link(text, run.hyperlink.address) if is_link else str(text)
