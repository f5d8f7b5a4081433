"""A site is an origin: a scheme, a host and a port."""

from urllib.parse import unquote, urlsplit

from bethink.core.errors import SetupError

_PORTS = {"http": 80, "https": 443}


def site_of(url: str) -> str | None:
    """Return the URL's origin, or None unless it is an http or https URL."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    if parts.scheme not in _PORTS or not host:
        return None
    site = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return site if port in (None, _PORTS[parts.scheme]) else f"{site}:{port}"


def validate_site(url: str) -> str:
    if not (isinstance(url, str) and "*" not in url and (site := site_of(url))):
        raise SetupError("a site is an http or https address, such as 'https://crm.example.org'")
    return site


def same_page(one: str, other: str) -> bool:
    """Compare URLs, ignoring what redirects often add: https, www, a last slash, a query."""

    def place(url: str) -> tuple[str, str]:
        host = (site_of(url) or "").partition("://")[2].removeprefix("www.")
        return host, unquote(urlsplit(url).path).rstrip("/")

    return place(one) == place(other)


def same_owner(one: str, other: str) -> bool:
    """Compare the last two labels, which tells a page's own API from its analytics."""
    first, second = ((urlsplit(url).hostname or "").split(".")[-2:] for url in (one, other))
    return first == second
