"""Where a server is: a command to start, or a URL."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit

from bethink.core.errors import SetupError

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Command:
    argv: list[str]
    env: dict[str, str]
    cwd: Path | None

    def __str__(self) -> str:
        """Stop at the first long option or URL, which might hold a key."""
        plain = re.compile(r"(?!--)[\w@./\\-]+").fullmatch
        return " ".join([self.argv[0], *takewhile(plain, self.argv[1:3])])


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: dict[str, str]

    def __str__(self) -> str:
        """Omit the password and the query, which might hold a key."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def address_of(
    server: str | Sequence[StrPath],
    env: Mapping[str, str] | None,
    cwd: StrPath | None,
    headers: Mapping[str, str] | None,
) -> Command | Endpoint:
    if isinstance(server, str) and re.match(r"\s*\w+://", server):
        if env or cwd:
            raise SetupError("env and cwd are for an MCP server that is a command, not a URL")
        return Endpoint(_url(server.strip()), _headers(headers))
    if headers:
        raise SetupError("headers are for an MCP server that is a URL, not a command")
    folder = None if cwd is None else Path(cwd).expanduser()
    return Command(_words(server), _strings("env", env), folder)


def _url(url: str) -> str:
    try:
        parts = urlsplit(url)
        has_host = parts.hostname and parts.port != 0
    except ValueError as error:
        raise SetupError(f"an MCP server's URL cannot be read: {error}") from None
    if parts.scheme not in ("http", "https") or not has_host:
        raise SetupError("an MCP server's URL must start with http:// or https://, and a host")
    return url


def _words(server: object) -> list[str]:
    words = _split(server) if isinstance(server, str) else server
    if not isinstance(words, Sequence) or not all(isinstance(w, str | os.PathLike) for w in words):
        raise SetupError("an MCP server is a URL, a command line, or a list of a command's words")
    if not words or not words[0]:
        raise SetupError("an MCP server's command is empty")
    return [os.fspath(word) for word in words]


def _split(line: str) -> list[str]:
    # On Windows a backslash belongs to a path, and escapes nothing.
    try:
        return shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError as error:
        raise SetupError(f"an MCP server's command cannot be read: {str(error).lower()}") from None


def _strings(option: str, given: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise SetupError(f"{option} must map names to values")
    for name, value in (given or {}).items():
        if not isinstance(value, str):
            raise SetupError(f"{name} in {option} must be a string, not {type(value).__name__}")
    return dict(given or {})


def _headers(given: Mapping[str, str] | None) -> dict[str, str]:
    """Validate here, since the HTTP client's error would quote the value."""
    headers = {name: value.strip() for name, value in _strings("headers", given).items()}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise SetupError(f"the header {name} must be one line of ASCII")
    return headers
