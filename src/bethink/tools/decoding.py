"""Read a user's file, and decode it as text or JSON."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from bethink.core.errors import SetupError
from bethink.core.messages import Json

MAX_BYTES = 512 * 2**20

# Rare encodings are left out: on short text they would only add wrong guesses.
_DETECTED = """ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1250 cp1251 cp1252 cp1253
cp1254 cp1255 cp1256 cp874 koi8-r cp932 euc-jp gb18030 big5 cp949 mac-roman""".split()  # noqa: SIM905


class UnreadableError(Exception):
    """The message completes a sentence that starts with the file's name."""


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return read_stream(file, path.name)
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror}") from None


def read_stream(file: BinaryIO, name: str) -> bytes:
    """Read in chunks: one large `read` would reserve the whole limit, whatever the file's size."""
    source, data = gzip.open(file) if name.endswith(".gz") else file, io.BytesIO()  # noqa: SIM115
    try:
        while chunk := source.read(2**20):
            data.write(chunk)
            if data.tell() > MAX_BYTES:
                raise UnreadableError(f"is larger than {MAX_BYTES >> 20} MB")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnreadableError(f"cannot be read: {error}") from None
    return data.getvalue()


def encoding_of(data: bytes, given: str | None = None) -> str:
    """`given` is the encoding of data that is not Unicode, where the caller knows it."""
    import chardet

    found = chardet.detect(
        data, max_bytes=MAX_BYTES, include_encodings=_DETECTED, compat_names=False
    )
    name = found["encoding"] or ""
    if name.startswith("utf"):
        return name
    return given or (name if name and not data.isascii() else "utf-8")


def to_text(data: bytes, encoding: str, errors: str = "strict") -> str:
    with suppress(UnicodeError):
        if "\0" not in (text := data.decode(encoding, errors)).rstrip("\0"):
            return text
    raise UnreadableError("is not text, or its encoding is not known: save it as UTF-8")


def decode(data: bytes, encoding: str | None = None, errors: str = "strict") -> str:
    """The text, with every line ending as a newline."""
    text = to_text(data, encoding_of(data, encoding), errors).rstrip("\0\x1a")
    return re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "")


def decode_page(data: bytes, charset: str | None = None) -> str:
    """As a browser does, take Latin-1 for Windows-1252 and show bad bytes as U+FFFD."""
    with suppress(LookupError, ValueError):
        if (name := codecs.lookup(charset or "").name) not in ("ascii", "utf-8"):
            return decode(data, "cp1252" if name == "iso8859-1" else name, "replace")
    return decode(data, errors="replace")


def valid_encoding(name: str | None) -> str | None:
    try:
        "a".encode("utf-8" if name is None else name)
    except (LookupError, TypeError):
        raise SetupError(f"there is no text encoding named {name!r}") from None
    return name and codecs.lookup(name).name


def json_records(text: str) -> Iterator[tuple[int, Json]]:
    """The values in JSON Lines, or the items of one JSON array, each with its line."""
    decoder, space = json.JSONDecoder(strict=False), re.compile(r"[\s,]*")
    at, line = 0, 1
    while (gap := space.match(text, at)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, at = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            raise UnreadableError(
                f"is not JSON at line {line}: {getattr(error, 'msg', 'too large or too deep')}"
            ) from None
        yield from ((line, item) for item in (value if isinstance(value, list) else [value]))
        line += text.count("\n", gap.end(), at)
