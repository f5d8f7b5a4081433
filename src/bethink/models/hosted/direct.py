"""Requests with no SDK, for the plain case: an address and a key.

A request through OpenAI's SDK costs more than all the rest of a step, and its import a second.
Whatever else it knows of, such as a proxy or an organisation, is still left to it.
"""

import io
import os
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import pydantic_core

from bethink.core.http import retry_after
from bethink.core.messages import Json
from bethink.models import failures
from bethink.models.hosted.posting import Pieces, parsed

_CONNECTING, _SILENCE = 5, 600  # seconds, as in the SDK
_THE_SDKS = ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS", "OPENAI_LOG")


def will_do(address: str) -> bool:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(address)
    is_proxied = getproxies().keys() & {parts.scheme, "all"} and not proxy_bypass(parts.netloc)
    has_settings = any(map(os.environ.get, _THE_SDKS))
    return not (is_proxied or has_settings or parts.username or parts.query)


class Direct:
    def __init__(self, address: str, key: str) -> None:
        self._address, self._ssl = address.rstrip("/"), _trust(address)
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    async def close(self) -> None:
        """The connections belong to the event loop."""

    async def post(self, path: str, body: Json, pieces: Pieces | None) -> Json:
        import aiohttp

        from bethink.models.hosted.pool import connection_pool

        data = pydantic_core.to_json({**body, "stream": True} if pieces else body)
        sent = data if len(data) < 2**20 else io.BytesIO(data)  # or aiohttp warns
        try:
            async with aiohttp.request(
                "POST",
                self._address + path,
                data=sent,
                headers=self._headers,
                ssl=self._ssl,
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECTING, sock_read=_SILENCE),
                connector=await connection_pool(),
            ) as response:
                if response.status >= 300:
                    said, wait = parsed(await response.read()), retry_after(response.headers)
                    raise failures.failure(response.status, said, wait)
                if not pieces or response.content_type == "application/json":
                    return parsed(await response.read())
                async for event in _events(response.content.iter_any()):
                    if isinstance(event, dict) and event.get("error"):
                        raise failures.failure_after_200(event["error"])
                    pieces.add(event)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise failures.unreachable(self._address, error) from None
        return pieces.whole()


def _trust(address: str) -> Any:
    """The same authorities as the SDK's."""
    if not address.startswith("https:"):
        return True
    import httpx2

    return httpx2.create_ssl_context()


async def _events(stream: AsyncIterator[bytes]) -> AsyncIterator[Json]:
    """The data of server-sent events, as JSON."""
    rest, data = b"", list[bytes]()
    async for chunk in stream:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif data and not line.strip():
                if data[0] == b"[DONE]":
                    return
                yield parsed(b"\n".join(data))
                data = []
