"""Read a user's file into pages, choosing the reader by its extension."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePath

from bethink.tools.credentials import has_private_key, holds_credentials, is_private
from bethink.tools.decoding import UnreadableError
from bethink.tools.documents.formats import html, mail, office, records, text, workbook
from bethink.tools.documents.formats.page import File, Page, parsing
from bethink.tools.documents.formats.pdf import pdf_pages

__all__ = ["PRIVATE", "Page", "check_kind", "pdf_pages", "read_pages"]

PRIVATE = "is a private key or a credential file"
_CODE = """.yaml .yml .toml .ini .cfg .conf .properties .log .tex .diff .patch .py .pyi .js .jsx
.mjs .cjs .ts .tsx .vue .svelte .css .scss .java .kt .scala .groovy .gradle .go .rs .c .h .cc .cpp
.cxx .hpp .cs .fs .vb .swift .m .rb .php .pl .lua .r .jl .dart .ex .exs .erl .hs .ml .clj .zig
.sh .bash .zsh .ps1 .bat .sql .graphql .proto .tf .cmake makefile dockerfile"""


def check_kind(name: str) -> str:
    """The file's extension, or the name of one such as Makefile, if it has a reader."""
    path = PurePath(name)
    if (kind := (path.suffix or path.name).lower()) not in _READERS:
        raise UnreadableError(f"is of a kind that cannot be read ({path.suffix or 'no extension'})")
    return kind


def read_pages(name: str, data: bytes, encoding: str | None = None) -> list[Page]:
    path = PurePath(name)
    if is_private(path.name) or holds_credentials(path.name, data):
        raise UnreadableError(PRIVATE)
    kind, file = check_kind(name), File(name, re.sub(r"[_-]+", " ", path.stem), data, encoding)
    with parsing(kind):
        pages = list(_READERS[kind](file))
    # Markup or compression can hide a key from the check of the bytes.
    if any(has_private_key(page.text.encode(errors="replace")) for page in pages):
        raise UnreadableError(PRIVATE)
    if not any(page.text.strip() for page in pages):
        raise UnreadableError(
            "; ".join(["holds no text", *sorted({p.unread for p in pages} - {""})])
        )
    return pages


_READERS: dict[str, Callable[[File], Iterator[Page]]] = {
    **dict.fromkeys((".txt", ".text", ".rst", ".adoc", ".org", "readme", "license"), text.plain),
    **dict.fromkeys((".md", ".markdown", ".mdx", ".qmd", ".rmd"), text.markdown),
    **dict.fromkeys(_CODE.split(), text.code),
    **dict.fromkeys((".html", ".htm", ".xhtml"), html.pages),
    **dict.fromkeys((".csv", ".tsv"), records.csv_pages),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), records.json_pages),
    **dict.fromkeys((".xlsx", ".xlsm"), workbook.pages),
    ".xml": text.xml,
    ".ipynb": text.notebook,
    ".pdf": lambda file: pdf_pages(file.data, file.title),
    ".docx": office.word,
    ".pptx": office.slides,
    ".eml": partial(mail.pages, read_attachment=read_pages),
}
