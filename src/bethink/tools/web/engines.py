"""Search engines: each is an async function from a query to its hits, best first."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from bethink.core.errors import SetupError, ToolError
from bethink.core.messages import Json
from bethink.core.text import shorten
from bethink.core.threads import in_thread
from bethink.core.tool import Source
from bethink.tools.web.addresses import AddressPolicy

_MAX_HITS = 8
_MAX_REPLY_BYTES = 5_000_000


@dataclass(frozen=True)
class Hit:
    source: Source
    snippet: str


async def search_ddgs(query: str) -> list[Hit]:
    return await in_thread(_ask_ddgs, query)


def _ask_ddgs(query: str) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        return _hits(DDGS().text(query, max_results=_MAX_HITS), "href", "body")
    except DDGSException as error:
        # It raises for no results too, and says the same when every engine turns it away.
        raise ToolError(
            f"The search gave nothing ({shorten(str(error), 200)}). Either no page matches, or "
            "the search engines are out of reach or refusing."
        ) from None


class SearXNG:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(str(url).strip())
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
            # The user chose this host, so it may be private. That opens nothing to the page reader.
            self._policy = AddressPolicy([parts.hostname.encode("idna").decode()])
        except (ValueError, SetupError):
            raise SetupError(
                "searxng, or BETHINK_SEARXNG, must be an address such as http://localhost:8080"
            ) from None
        path = parts.path.rstrip("/").removesuffix("/search") + "/search"
        self._url = parts._replace(path=path, query="", fragment="").geturl()

    async def __call__(self, query: str) -> list[Hit]:
        from bethink.tools.web.fetching import download

        url = f"{self._url}?{urlencode({'q': query, 'format': 'json'})}"
        reply = await download(url, self._policy, _MAX_REPLY_BYTES)
        if reply.status == 403:
            raise ToolError(
                "SearXNG answered 403, as it does while its JSON output is off. The user must add "
                "json to search.formats in its settings.yml."
            )
        if reply.status != 200:
            raise ToolError(f"SearXNG answered {reply.status}.")
        try:
            body = json.loads(reply.body)
            hits = _hits(body["results"], "url", "content")
            failures = [f"{name}: {why}" for name, why in body.get("unresponsive_engines", ())]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ToolError("The search server's reply is not SearXNG's JSON.") from None
        if failures and not hits:
            raise ToolError(f"No results, and engines failed: {shorten('; '.join(failures), 300)}")
        return hits


def _hits(results: Iterable[Json], url_key: str, snippet_key: str) -> list[Hit]:
    hits: dict[str, Hit] = {}
    for result in results:
        url = result.get(url_key) or ""
        if url.startswith(("http://", "https://")):
            source = Source(shorten(result.get("title") or url, 200), url)
            hits.setdefault(url, Hit(source, shorten(result.get(snippet_key) or "", 300)))
    return list(hits.values())[:_MAX_HITS]
