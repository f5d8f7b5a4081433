"""A GET request with an address policy and a size limit."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field

import httpx2

from bethink.core.errors import ToolError
from bethink.core.text import shorten
from bethink.core.threads import in_thread
from bethink.tools.web.addresses import AddressPolicy

_MAX_REDIRECTS = 10
_NEXT_ADDRESS_AFTER = 4  # seconds
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; bethink)",
    "Accept": "text/html, */*;q=0.8",
    "Accept-Language": "en, *;q=0.5",
}


@dataclass(frozen=True)
class Download:
    url: str
    """After redirects, and without any password."""
    status: int
    media_type: str
    charset: str | None
    body: bytes = field(repr=False)
    """Empty unless the request succeeded."""


async def download(url: str, policy: AddressPolicy, max_bytes: int) -> Download:
    """Raises ToolError. The caller sets the timeout."""
    try:
        target = httpx2.URL(url)
        for _ in range(_MAX_REDIRECTS + 1):
            async with _get(target, policy) as response:
                if not response.has_redirect_location:
                    return Download(
                        str(target.copy_with(userinfo=b"", fragment=None)),
                        response.status_code,
                        response.headers.get("Content-Type", "").split(";")[0].strip().lower(),
                        response.charset_encoding,
                        await _body(response, max_bytes) if response.is_success else b"",
                    )
                target = target.join(response.headers["Location"])
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"The address is not valid: {shorten(str(error), 200)}") from None
    except (httpx2.HTTPError, OSError) as error:
        cause = shorten(str(error), 200) or type(error).__name__
        raise ToolError(f"The request to {target.host} failed: {cause}") from None
    raise ToolError(f"The address redirects more than {_MAX_REDIRECTS} times.")


@asynccontextmanager
async def _get(url: httpx2.URL, policy: AddressPolicy) -> AsyncIterator[httpx2.Response]:
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError("Only a whole address that begins with http:// or https:// can be read.")
    if not 0 < (url.port or 80) < 2**16:
        raise ValueError(f"there is no port {url.port}")
    *first, last = await policy.resolve(url.raw_host.decode())
    # A client for each request, or a connection that was verified for one name would serve another
    # at the same address. It takes certificates from the environment, but no proxy.
    verify = await in_thread(httpx2.create_ssl_context)
    async with httpx2.AsyncClient(verify=verify, trust_env=False, headers=_HEADERS) as client:
        for address in first:
            try:
                response = await _send(client, url, address, _NEXT_ADDRESS_AFTER)
                break
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        else:
            response = await _send(client, url, last, None)
        async with aclosing(response):
            yield response


async def _send(
    client: httpx2.AsyncClient, url: httpx2.URL, address: str, connect_timeout: float | None
) -> httpx2.Response:
    """Connect to the address that was checked, since a second lookup could give another."""
    request = client.build_request(
        "GET",
        url.copy_with(host=address),
        headers={"Host": url.netloc.decode()},
        timeout=httpx2.Timeout(None, connect=connect_timeout),
        extensions={"sni_hostname": url.raw_host.decode()},
    )
    return await client.send(request, stream=True)


async def _body(response: httpx2.Response, max_bytes: int) -> bytes:
    too_large = ToolError(f"The reply is larger than the limit of {max_bytes:,} bytes.")
    if int(response.headers.get("Content-Length", 0)) > max_bytes:
        raise too_large
    # Nested layers can unpack to nothing for hours, with no chunk to count and no pause to cancel.
    if len(response.headers.get_list("Content-Encoding", split_commas=True)) > 1:
        raise ToolError("The reply is compressed more than once.")
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:  # unpacked a megabyte at a time
        async for chunk in chunks:
            body += chunk
            if len(body) > max_bytes:
                raise too_large
    return bytes(body)
