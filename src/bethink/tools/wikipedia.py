"""`search` and `lookup` over Wikipedia, or any MediaWiki with the TextExtracts extension."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from bethink.core import words
from bethink.core.errors import SetupError, ToolError
from bethink.core.http import retry_after
from bethink.core.messages import Call, Json
from bethink.core.settings import setting
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Source, Tool
from bethink.tools import reading
from bethink.tools.define import tool

if TYPE_CHECKING:
    import httpx2

_CURSOR = "wikipedia"
_TRIES = 4
_MAX_WAIT = 65  # seconds for one request; Wikimedia's limits are per minute
_TIMEOUT = 3 * _MAX_WAIT  # a search makes up to two requests


@dataclass(frozen=True)
class _Page:
    source: Source
    sentences: list[str]
    is_ambiguous: bool


class Wikipedia:
    """A pair of tools: `Agent(model, tools=[Wikipedia("you@example.org")])`.

    Wikimedia wants each operator's own contact in the User-Agent, and counts requests by it.
    `contact` is an e-mail or web address, by default `BETHINK_CONTACT`.
    """

    def __init__(self, contact: str | None = None, *, api: str | None = None) -> None:
        contact = (contact or setting("BETHINK_CONTACT") or "").strip()
        if not (contact and contact.isascii() and contact.isprintable()):
            raise SetupError(
                "Wikipedia asks who is calling: put your e-mail or web address in BETHINK_CONTACT"
            )
        self._api = api or setting("BETHINK_WIKIPEDIA") or "https://en.wikipedia.org/w/api.php"
        if not self._api.startswith(("http://", "https://")):
            raise SetupError(f"a wiki's API is an http or https address, not {self._api!r}")
        self._headers = {"User-Agent": f"bethink ({contact})"}
        self._lock = threading.Lock()
        self._retry_at = 0.0
        self._page = lru_cache(maxsize=64)(self._fetch)
        self._tools = [
            tool(
                self._search,
                name="search",
                effect="world",
                bounded=True,
                outside=True,
                timeout=_TIMEOUT,
            ),
            tool(
                self._lookup,
                name="lookup",
                effect="world",
                bounded=True,
                outside=True,
                timeout=_TIMEOUT,
            ),
        ]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def _search(self, query: str, context: Context) -> Observation:
        """Open the Wikipedia article with this title."""
        page = self._page(query.strip())
        if page is None or page.is_ambiguous:
            titles = [t for t in self._similar(query) if not page or t != page.source.title]
            text = reading.miss(titles).text
            if page:
                meanings = "; ".join(titles or page.sentences[1:])
                text = f"{page.source.title} has several meanings. Search for one: {meanings}"
            leads = tuple(Call("search", {"query": title}) for title in titles[:1])
            return Observation(shorten(text, context.room), leads=leads)
        reading.open_page(context, _CURSOR, page.source.title)
        heading = f"[{page.source.title}] "
        text = reading.excerpt(page.sentences, context.task, context.room - len(heading))
        return Observation(heading + text, (page.source,))

    def _lookup(self, keyword: str, context: Context) -> Observation:
        """Give the next sentence with this keyword in the article that was opened last."""
        page = self._page(reading.current_page(context, _CURSOR))
        if page is None:
            raise ToolError("That article is gone. Search again.")
        sentences = ((sentence, page.source) for sentence in page.sentences)
        return reading.next_matches(keyword, sentences, context, _CURSOR)

    def _fetch(self, title: str) -> _Page | None:
        if not title or "|" in title or len(title) > 255:  # a bar would ask for several
            return None
        found = self._query(
            titles=title,
            redirects=1,
            prop="extracts|pageprops|info",
            ppprop="disambiguation",
            inprop="url",
            explaintext=1,
            exsectionformat="plain",
        )
        for page in found.get("pages", ()):
            is_ambiguous = "disambiguation" in page.get("pageprops", {})
            if (sentences := words.sentences(page.get("extract", ""))) or is_ambiguous:
                return _Page(
                    Source(page["title"], page.get("fullurl", "")), sentences, is_ambiguous
                )
        return None

    def _similar(self, query: str) -> list[str]:
        if not query.strip():
            return []
        found = self._query(list="search", srsearch=query[:300], srlimit=6, srprop="")
        return [hit["title"] for hit in found.get("search", ())]

    def _query(self, **parameters: str | int) -> Json:
        with self._lock:  # Wikimedia asks for one request at a time
            response = self._get(
                parameters | {"action": "query", "format": "json", "formatversion": 2}
            )
        if response.is_error:
            raise ToolError(
                f"Wikipedia answered {response.status_code}: {shorten(response.text, 200)}"
            )
        try:
            body = response.json()
        except ValueError:
            raise ToolError("Wikipedia's reply could not be read.") from None
        if "error" in body:
            raise ToolError(f"Wikipedia says: {body['error'].get('info', 'an error')}")
        return body.get("query", {})

    def _get(self, parameters: dict[str, str | int]) -> "httpx2.Response":
        """Waits out a rate limit. No request is sent early, even by a later call."""
        import httpx2

        deadline = time.monotonic() + _MAX_WAIT
        for attempt in range(_TRIES):
            wait = max(0, self._retry_at - time.monotonic())
            if wait and self._retry_at > deadline:
                raise ToolError(f"Wikipedia is busy (429 or 503). Try again in {wait:.0f} s.")
            time.sleep(wait)
            try:
                response = httpx2.get(
                    self._api,
                    params=parameters,
                    headers=self._headers,
                    timeout=20,
                    follow_redirects=True,
                )
            except httpx2.HTTPError as error:
                raise ToolError(f"Wikipedia cannot be reached: {error!r}") from None
            if response.status_code not in (429, 503):
                break
            asked = retry_after(response.headers)
            self._retry_at = time.monotonic() + (5 * 2**attempt if asked is None else asked)
        return response
