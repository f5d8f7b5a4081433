"""Tracks the requests that an action causes, and restricts which sites may load."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from bethink.core.messages import Json
from bethink.tools.browser.proxy import Proxy
from bethink.tools.browser.sites import same_owner, site_of

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, Request

_QUIET = 0.25  # seconds with no request, after which a page has settled
_DATA_TIMEOUT = 5  # seconds to wait for data, which may be a stream that never ends
PAGE_TIMEOUT = 20  # seconds to wait for a page, or for the answer to a change
_NOT_SENT = ("BLOCKED_BY_CLIENT", "ERR_CERT")
_NO_CONNECTION = "ERR_SOCKS_CONNECTION_FAILED"


class Traffic:
    def __init__(self, context: BrowserContext, proxy: Proxy) -> None:
        self._proxy = proxy
        self._requests: list[Request] = []
        self._pending: set[Request] = set()
        self._latest = 0.0
        self._page_url = ""
        context.on("request", self._started)
        context.on("requestfinished", self._ended)
        context.on("requestfailed", self._ended)

    def begin(self, url: str) -> None:
        """Start tracking a new action on the page at `url`."""
        self._requests, self._pending, self._page_url = [], set(), url

    async def settle(self) -> None:
        began = self._latest = time.monotonic()
        while self._pending or time.monotonic() - self._latest < _QUIET:
            limit = PAGE_TIMEOUT if self._pending.intersection(self.significant) else _DATA_TIMEOUT
            if time.monotonic() - began > limit:
                return
            await asyncio.sleep(0.05)

    @property
    def significant(self) -> list[Request]:
        """The requests that show an action's outcome: pages, and changes to the page's site."""
        return [
            request
            for request in self._requests
            if _is_page(request) or (is_change(request) and same_owner(request.url, self._page_url))
        ]

    def pending_changes(self) -> list[str]:
        return [request.url for request in self._pending if is_change(request)]

    @property
    def redirected(self) -> bool:
        return any(request.redirected_from for request in self.significant)

    async def unanswered(self) -> Request | None:
        """A request that the server may have acted on but did not answer."""
        for request in self.significant:
            if request in self._pending:
                return request
            if response := await request.response():
                if is_change(request) and response.status >= 502:  # a gateway's answer
                    return request
            elif request.failure and not self._was_never_sent(request):
                return request
        return None

    def _was_never_sent(self, request: Request) -> bool:
        failure = request.failure or ""
        if _NO_CONNECTION in failure:  # a change may have been sent once before this failed
            return not is_change(request) or bool(self._proxy.refusal(request.url))
        return any(cause in failure for cause in _NOT_SENT)

    async def failure(self, *, pages_only: bool = False) -> str | None:
        for request in reversed([r for r in self.significant if _is_page(r) or not pages_only]):
            response = None if request in self._pending else await request.response()
            if response and response.status >= 400:
                return f"{request.url} answered {response.status} {response.status_text}".strip()
            if "BLOCKED_BY_CLIENT" in (request.failure or ""):
                return f"it led to {request.url}, which is not an allowed site"
            if request.failure and not response:
                cause = request.failure.replace(f"net::{_NO_CONNECTION}", "cannot connect")
                return f"{request.url} did not load ({self._proxy.refusal(request.url) or cause})"
        return None

    def _started(self, request: Request) -> None:
        if request.resource_type in ("document", "xhr", "fetch"):
            self._requests.append(request)
            self._pending.add(request)

    def _ended(self, request: Request) -> None:
        if request in self._pending:
            self._pending.remove(request)
            self._latest = time.monotonic()


def is_change(request: Request) -> bool:
    return request.method not in ("GET", "HEAD", "OPTIONS")


def _is_page(request: Request) -> bool:
    from playwright.async_api import Error

    try:
        return request.is_navigation_request() and request.frame.parent_frame is None
    except Error:  # the first request of a new tab comes before its frame
        return True


async def restrict_sites(browser: Browser, sites: Collection[str]) -> None:
    """Use the DevTools protocol, since Playwright's routes miss a redirect's later hops."""
    from playwright.async_api import Error

    session = await browser.new_browser_cdp_session()

    async def decide(paused: Json) -> None:
        which = {"requestId": paused["requestId"]}
        with suppress(Error):  # the page has closed
            if site_of(paused["request"]["url"]) in sites:
                await session.send("Fetch.continueRequest", which)
            else:
                await session.send("Fetch.failRequest", which | {"errorReason": "BlockedByClient"})

    session.on("Fetch.requestPaused", decide)
    await session.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
