"""Recognizing an exception which means that a request was sent and its reply was lost.

HTTP clients share no base class for these, and importing each one would be slow, so exceptions are
matched by the names of their classes.
"""

import errno
from collections.abc import Iterator

from bethink.core.errors import ToolError

_CLASSES = {
    # The standard library
    "BadStatusLine",
    "BrokenPipeError",
    "ConnectionAbortedError",
    "ConnectionResetError",
    "IncompleteRead",
    "IncompleteReadError",
    "SMTPServerDisconnected",
    "SSLEOFError",
    # requests and urllib3
    "ChunkedEncodingError",
    "ProtocolError",
    # httpx
    "ReadError",
    "WriteError",
    # aiohttp and websockets
    "ClientPayloadError",
    "ConnectionClosed",
    "ServerDisconnectedError",
}
_ERRNOS = {errno.ECONNABORTED, errno.ECONNRESET, errno.EPIPE, errno.ETIMEDOUT}
_MAX_DEPTH = 8


def is_lost_reply(error: BaseException) -> bool:
    """A timeout, a closed connection or a 5xx status, directly or wrapped in another exception."""
    return any(map(_matches, _chain(error, _MAX_DEPTH)))


def _matches(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    return (
        not names.isdisjoint(_CLASSES)
        or any("Timeout" in name for name in names)
        or type(error) is ConnectionError
        or (isinstance(error, OSError) and error.errno in _ERRNOS)
        or any(isinstance(status, int) and 500 <= status < 600 for status in _statuses(error))
    )


def _statuses(error: BaseException) -> Iterator[object]:
    for holder in (error, getattr(error, "response", None)):
        yield from (getattr(holder, name, None) for name in ("status", "status_code"))


def _chain(error: BaseException, depth: int) -> Iterator[BaseException]:
    yield error
    # With `raise ToolError(...) from None`, a tool vouches that nothing was done.
    vouched = isinstance(error, ToolError) and error.__suppress_context__
    cause = error.__cause__ or (None if vouched else error.__context__)
    grouped = error.exceptions if isinstance(error, BaseExceptionGroup) else error.args
    for inner in (cause, *grouped):
        if depth and isinstance(inner, BaseException):
            yield from _chain(inner, depth - 1)
