"""What a format's reader takes and gives."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bethink.core.settings import missing_extra
from bethink.tools.decoding import UnreadableError, decode, encoding_of

log = logging.getLogger("bethink")


@dataclass(frozen=True)
class File:
    name: str
    title: str
    data: bytes
    encoding: str | None = None
    """The user's choice, for text that is not Unicode."""

    def text(self) -> str:
        encoding = encoding_of(self.data, self.encoding)
        if not (self.encoding or encoding.startswith("utf")):
            log.warning(
                "%s is not Unicode: read as %s; set encoding= if wrong", self.name, encoding
            )
        return decode(self.data, encoding)


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    """In the form that `lines` describes."""
    place: str = ""
    """Where in the file, if it holds several pages."""
    unread: str = ""
    """Why some or all of this page could not be read."""


@contextmanager
def parsing(kind: str, extra: str = "documents") -> Iterator[None]:
    """A damaged file must not stop the rest, and parsers raise errors of any class for one."""
    try:
        yield
    except ImportError:
        raise UnreadableError(f"cannot be read: {missing_extra(extra, kind)}") from None
    except UnreadableError:
        raise
    except Exception as error:
        raise UnreadableError(f"cannot be opened as {kind}: {error}") from None
