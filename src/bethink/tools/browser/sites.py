"""A site is an origin: a scheme, a host and a port."""

from urllib.parse import unquote, urlsplit

from bethink.core.errors import SetupError

_PORTS = {"http": 80, "https": 443}


def site_of(url: str) -> str | None:
    """None unless it is an http or https address."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if parts.scheme not in _PORTS or not host:
        return None
    site = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return site if port in (None, _PORTS[parts.scheme]) else f"{site}:{port}"


def checked_site(url: str) -> str:
    if not (isinstance(url, str) and "*" not in url and (site := site_of(url))):
        raise SetupError("a site is an http or https address, such as 'https://crm.example.org'")
    return site


def same_page(one: str, other: str) -> bool:
    """But for what servers add by custom: https, www, a last slash or a query."""

    def place(url: str) -> tuple[str, str]:
        host = (site_of(url) or "").partition("://")[2].removeprefix("www.")
        return host, unquote(urlsplit(url).path).rstrip("/")

    return place(one) == place(other)


def same_owner(one: str, other: str) -> bool:
    """Roughly: enough to tell a page's own API from the analytics that it also calls."""
    first, second = ((urlsplit(url).hostname or "").split(".")[-2:] for url in (one, other))
    return first == second
