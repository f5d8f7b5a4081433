"""Sending a request and reading the response, directly with aiohttp.

A request through a vendor's SDK costs more than the rest of a step, and its import a second.
"""

import io
import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import pydantic_core

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.models import failures, wire

_CONNECT_TIMEOUT = 5  # seconds

OnEvent = Callable[[Json], None]
Post = Callable[[str, Json, OnEvent | None], Awaitable[Json]]
"""Makes one attempt to post a body to a path. Returns the response's JSON, or the list of its
events if it is a stream. Raises a ModelError."""


class HttpTransport:
    def __init__(self, base_url: str, headers: dict[str, str], read_timeout: float) -> None:
        import aiohttp

        self._base = urlsplit(base_url)
        if self._base.username:  # sent as basic authentication
            headers.pop("Authorization", None)
        self._options: dict[str, Any] = {
            "headers": {"Content-Type": "application/json", **headers},
            "timeout": aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT, sock_read=read_timeout),
            "params": self._base.query,
            "proxy": (proxy := _proxy(self._base.scheme, self._base.netloc.rpartition("@")[2])),
        }
        if proxy or self._base.scheme == "https":
            self._options["ssl"] = _tls(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))

    async def post(self, path: str, body: Json, on_event: OnEvent | None) -> Json:
        import aiohttp

        from bethink.models.hosted.pool import shared_session

        url = f"{self._base.scheme}://{self._base.netloc}{self._base.path.rstrip('/')}{path}"
        data = pydantic_core.to_json(body, exclude_none=True)  # options may be pydantic models
        content = data if len(data) < 2**20 else io.BytesIO(data)  # or aiohttp warns
        session = await shared_session()
        try:
            async with session.post(url, data=content, **self._options) as got:
                chunks = got.content.iter_any()
                return await read_response(got.status, got.headers, chunks, on_event)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise failures.unreachable(url, error) from None


async def read_response(
    status: int, headers: Mapping[str, str], chunks: AsyncIterable[bytes], on_event: OnEvent | None
) -> Json:
    kind = headers.get("content-type", "")  # some servers always stream, and some never do
    if status < 300 and ("event-stream" in kind or (on_event and "application/json" not in kind)):
        return await collect(_events(chunks), on_event or (lambda event: None))
    body = wire.parse(b"".join([chunk async for chunk in chunks]))
    if status >= 300:
        raise failures.failure(status, body, headers)
    if not body:
        raise failures.empty()
    return failures.checked(body)


async def collect(stream: AsyncIterable[Json], on_event: OnEvent) -> list[Json]:
    events = []
    async for event in stream:
        if event == "[DONE]":
            events.append(wire.DONE)
            break
        events.append(failures.checked(event))
        on_event(event)
    if events in ([], [wire.DONE]):
        raise failures.empty()
    return events


async def _events(chunks: AsyncIterable[bytes]) -> AsyncIterator[Json]:
    """Server-sent events, or one JSON object a line."""
    rest, data = b"", list[bytes]()
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif line.startswith(b'{"'):
                yield wire.parse(line)
            elif data and not line.strip():
                yield wire.parse(b"\n".join(data))
                data = []
    if last := b"\n".join([*data, rest.removeprefix(b"data:")]).strip():
        yield wire.parse(last)


def _proxy(scheme: str, host: str) -> str | None:
    """Looked up once: aiohttp's `trust_env` costs a thread a request, and also reads .netrc."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")) or proxy_bypass(host):
        return None
    if proxy.startswith("socks"):
        raise SetupError("a SOCKS proxy needs the provider's SDK: pass its client as client=")
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _tls(*environment: str | None) -> Any:
    """Trusts what the SDKs trust. Cached, because only requests with one context share sockets."""
    import httpx2

    return httpx2.create_ssl_context()
