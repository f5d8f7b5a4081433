"""Converts a download to text or an image for the model."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urldefrag, urljoin

from bethink.core.errors import ToolError
from bethink.core.messages import Image
from bethink.core.text import shorten
from bethink.core.tool import Observation, Source
from bethink.tools.decoding import UnreadableError, decode_page
from bethink.tools.documents.formats import pdf_pages
from bethink.tools.web.fetching import Download

_MAX_OTHER_LINKS = 40
_HTML_START = re.compile(rb"\s*<(?:!doctype html|html)", re.I)


def observe(page: Download, requested: str) -> Observation:
    """The text begins with the address, so that an answer which cites it is grounded."""
    title, text, images = "", "It is an image.", _images(page)
    try:
        if page.body.startswith(b"%PDF-"):
            text = _pdf(page.body)
        elif _is_html(page):
            title, text = _html(decode_page(page.body, page.charset), page.url)
        elif not images:
            text = decode_page(page.body, page.charset)
        if not text.strip():
            raise UnreadableError("holds no text; it may need a browser that runs JavaScript")
    except UnreadableError as error:
        raise ToolError(f"{page.url} ({page.media_type or 'of no stated type'}) {error}.") from None
    address = page.url if page.url == requested else f"{page.url} (asked for as {requested})"
    heading = f"{address}\n{title}".strip()
    return Observation(
        f"{heading}\n\n{text}", (Source(title or page.url, page.url),), images=images
    )


def _is_html(page: Download) -> bool:
    if page.media_type:
        return page.media_type in ("text/html", "application/xhtml+xml")
    return bool(_HTML_START.match(page.body))


def _images(page: Download) -> tuple[Image, ...]:
    try:
        return (Image.of(page.body),)
    except ValueError as error:
        if page.media_type.startswith("image/") and page.media_type != "image/svg+xml":
            raise ToolError(f"{page.url} cannot be shown: {error}.") from None
        return ()


def _pdf(body: bytes) -> str:
    return "\n\n".join(f"({page.place})\n{page.text}" for page in pdf_pages(body, ""))


def _html(html: str, url: str) -> tuple[str, str]:
    """The title, and the main text as Markdown followed by the links that it leaves out."""
    # Importing trafilatura warns of a lack in its own downloader, which is not used.
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")
    import trafilatura

    tree = trafilatura.load_html(html)
    if tree is None:  # a fragment
        tree = trafilatura.load_html(f"<html><body>{html}</body></html>")
    if tree is None:
        return "", ""
    title = shorten(tree.findtext("head/title") or "", 200)
    links = dict(_links(tree, url))
    text = trafilatura.extract(
        tree, url, output_format="markdown", include_links=True, favor_recall=True
    )
    text = text or ""
    linked = set(re.findall(r"\]\(<?([^\s#)>]*)", text)) | {url}
    others = [f"- [{label}]({link})" for link, label in links.items() if link not in linked]
    if others:
        text += "\n\nOther links:\n" + "\n".join(others[:_MAX_OTHER_LINKS])
    if len(others) > _MAX_OTHER_LINKS:
        text += f"\n(and {len(others) - _MAX_OTHER_LINKS} more)"
    return title, text.strip()


def _links(tree: Any, url: str) -> Iterator[tuple[str, str]]:
    """Yield each absolute URL with its label, the site's menus last."""
    with suppress(ValueError):
        url = urljoin(url, tree.xpath("string(//base/@href)").strip())
    in_menu = "ancestor::nav or ancestor::header or ancestor::footer or ancestor::aside"
    for anchor in tree.xpath(f"//a[@href][not({in_menu})]") + tree.xpath(f"//a[@href][{in_menu}]"):
        with suppress(ValueError):
            link = urldefrag(urljoin(url, anchor.get("href").strip())).url.replace(" ", "%20")
            label = shorten(" ".join(anchor.itertext()), 80)
            if label and link.startswith(("http://", "https://")):
                yield link, label
