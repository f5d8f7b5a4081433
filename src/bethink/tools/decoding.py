"""From a user's file to its text, however it was saved."""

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

from bethink.core.messages import Json

MAX_BYTES = 512 * 2**20

_MARKS = {  # UTF-32 first: its little-endian mark begins with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_LEGACY = ["cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "big5", "cp949"]
_DECLARED = re.compile(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", re.I)


class UnreadableError(Exception):
    """Says why, in words that follow the file's name."""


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


def decode(data: bytes, declared: str | None = None) -> str:
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    try:
        text = data.decode(marked or unmarked_utf16(data) or "utf-8")
    except UnicodeDecodeError:
        text = data.decode(marked or declared or legacy_encoding(data), errors="replace")
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        raise UnreadableError("is not text")
    return re.sub(r"\r+\n?", "\n", text).replace("\ufeff", "")


def decode_page(data: bytes, label: str | None = None) -> str:
    """HTML that is not UTF-8 is read by its server's label, or else by its own."""
    meta = _DECLARED.search(data[:4096])
    with suppress(LookupError, ValueError):
        encoding = codecs.lookup(label or (meta[1].decode() if meta else "")).name
        # The bytes have disproved these, and browsers read Latin-1 as Windows-1252.
        if encoding not in ("ascii", "utf-8") and (label or not encoding.startswith("utf")):
            return decode(data, "cp1252" if encoding == "iso8859-1" else encoding)
    return decode(data)


def unmarked_utf16(data: bytes) -> str | None:
    even, odd = data[0:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) > 10 * min(even, odd) and max(even, odd) > len(data[:2000]) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def legacy_encoding(data: bytes) -> str:
    """Detectors guess wildly at short Western text, so that is recognised first."""
    sample = data[:200_000]
    as_utf8 = sample.decode(errors="replace")
    if sum(not c.isascii() for c in as_utf8) > 3 * as_utf8.count("\ufffd"):
        return "utf-8"  # with a few damaged bytes
    oddities = {name: _oddities(sample, name) for name in ("cp1252", "mac_roman", "cp850")}
    western = min(oddities, key=oddities.__getitem__)
    if oddities[western] <= sum(byte > 127 for byte in sample) / 20:
        return western

    import charset_normalizer

    best = charset_normalizer.from_bytes(sample, cp_isolation=["cp1252", "koi8_r", *_LEGACY]).best()
    return best.encoding if best else western


def _oddities(data: bytes, encoding: str) -> int:
    """What Western European text does not hold: odd signs, in words or in heaps."""
    letters = "àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ"
    usual = f"{letters}{letters.upper()}\xa0‘’‚“”„«»–—…•·€£¥°©®™§¿¡ºª×½¼¾²³±µ"
    odd = rf"[^\0-\x7f{usual}]|[^\0-\x7f]{{4}}|[a-z][À-Þ‚„“”…•·€£¥°©®™§¿¡×½¼¾²³±][a-z]|[a-z][À-Þ]"
    return len(re.findall(odd, data.decode(encoding, errors="replace")))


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
