"""A saved email, with its attachments."""

import email
import email.policy
from collections.abc import Callable, Iterator
from dataclasses import replace
from email.message import EmailMessage
from typing import Any

from bethink.tools.decoding import UnreadableError, decode_page
from bethink.tools.documents import lines
from bethink.tools.documents.formats import html
from bethink.tools.documents.formats.page import File, Page, parsing

Reader = Callable[[str, bytes, str | None], list[Page]]

_HEADERS = ("Subject", "From", "To", "Cc", "Bcc", "Reply-To", "Date")


def pages(file: File, read_attachment: Reader) -> Iterator[Page]:
    with parsing("an email"):
        data = file.data.removeprefix(b"\xef\xbb\xbf").lstrip()
        message = email.message_from_bytes(data, policy=email.policy.default)
        texts, attachments = [], []
        for part in _parts(message):
            content: Any = part.get_payload(decode=True) or b""
            if part.is_multipart():
                texts.append(_headers(part))
            elif _is_body(part):
                text = decode_page(content, part.get_content_charset() or file.encoding)
                is_html = part.get_content_subtype() == "html"
                texts += [
                    _headers(part),
                    html.convert(text)[1] if is_html else lines.paragraphs(text),
                ]
            elif part.get_content_maintype() != "image" or part.is_attachment():  # not a logo
                texts.append(_headers(part))
                attachments.append((part.get_filename() or part.get_content_type(), content))
        title = str(message["Subject"] or file.title)
    texts += [f"Attachment: {name}" for name, _ in attachments]
    yield Page(title, "\n".join(texts))
    for name, content in attachments:
        try:
            for page in read_attachment(name, content, file.encoding):
                yield replace(
                    page, place=", ".join(filter(None, (f"attachment {name}", page.place)))
                )
        except UnreadableError as error:
            yield Page(title, "", f"attachment {name}", f"it {error}")


def _parts(part: Any) -> Iterator[EmailMessage]:
    """Like `walk`, with one of each set of alternatives: HTML keeps links, tables and markup."""
    yield part
    children = part.get_payload() if part.is_multipart() else []
    if part.get_content_type() == "multipart/alternative":
        readable = [child for child in children if child.get_body(("html", "plain")) is not None]
        children = readable[-1:] + [child for child in children if child not in readable]
    for child in children:
        yield from _parts(child)


def _is_body(part: EmailMessage) -> bool:
    return part.get_content_type() in ("text/plain", "text/html") and not part.get_filename()


def _headers(part: EmailMessage) -> str:
    fields = [(name, str(value).strip()) for name in _HEADERS for value in part.get_all(name, [])]
    return lines.record(fields) if fields else ""
