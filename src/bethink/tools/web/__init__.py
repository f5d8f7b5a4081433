"""`web_search` and `read_page`."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from http.client import responses
from importlib.util import find_spec

from bethink.core import checks
from bethink.core.errors import ToolError
from bethink.core.messages import Call
from bethink.core.settings import missing_extra, setting
from bethink.core.threads import in_thread
from bethink.core.tool import Observation, Tool
from bethink.tools.define import tool
from bethink.tools.web.addresses import AddressPolicy
from bethink.tools.web.engines import SearXNG, search_ddgs

_MAX_QUERY_LENGTH = 500


class Web:
    """A pair of tools, to search the web and to read its pages: `Agent(model, tools=[Web()])`.

    Args:
        searxng: The address of a SearXNG server, by default `BETHINK_SEARXNG`. With none, public
            search engines are asked through the `ddgs` package.
        allow: Host names, addresses and networks that may be read although they are not public.
        max_bytes: For a page, after it is decompressed.
        timeout: Seconds for the whole of a search or of a page, redirects included.
    """

    def __init__(
        self,
        *,
        searxng: str | None = None,
        allow: Iterable[str] = (),
        max_bytes: int = 10_000_000,
        timeout: float = 30,
    ) -> None:
        checks.validate(checks.Positive, max_bytes=max_bytes, timeout=timeout)
        searxng = searxng or setting("BETHINK_SEARXNG")
        if not (find_spec("trafilatura") and (searxng or find_spec("ddgs"))):
            raise missing_extra("web", "Web")
        self._engine = SearXNG(searxng) if searxng else search_ddgs
        self._policy = AddressPolicy(allow)
        self._max_bytes = max_bytes
        self._timeout = timeout
        self._tools = [
            tool(self._web_search, name="web_search", effect="read", outside=True),
            tool(self._read_page, name="read_page", effect="read", outside=True),
        ]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    async def _web_search(self, query: str) -> Observation:
        """Search the web. Gives the title, the address and a few words of each page found."""
        if not 0 < len(query.strip()) <= _MAX_QUERY_LENGTH:
            raise ToolError(f"A query has from 1 to {_MAX_QUERY_LENGTH} characters.")
        async with self._deadline("The search"):
            hits = await self._engine(query.strip())
        entries = (f"{hit.source.title}\n{hit.source.location}\n{hit.snippet}" for hit in hits)
        return Observation(
            "\n\n".join(map(str.strip, entries)) or "No results. Try other words.",
            sources=tuple(hit.source for hit in hits),
            leads=tuple(Call("read_page", {"url": hit.source.location}) for hit in hits[:1]),
        )

    async def _read_page(self, url: str) -> Observation:
        """Read the web page, PDF, text or image at an http or https address."""
        from bethink.tools.web.fetching import download
        from bethink.tools.web.pages import observe

        async with self._deadline("Reading the page"):
            page = await download(url.strip(), self._policy, self._max_bytes)
            if not 200 <= page.status < 300:
                status = f"{page.status} {responses.get(page.status, '')}".strip()
                raise ToolError(f"The server answered {status}.")
            return await in_thread(observe, page, url.strip())

    @asynccontextmanager
    async def _deadline(self, work: str) -> AsyncIterator[None]:
        """One overall deadline: a timeout on each read would let a slow server stall for ever."""
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise ToolError(f"{work} took longer than the limit of {self._timeout:g} s.") from None
