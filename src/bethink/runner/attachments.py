"""Files that are attached to a task."""

import base64
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath

from bethink.core.errors import SetupError
from bethink.core.messages import File, Image, Message, encodable, is_image
from bethink.runtime.job import MAX_TASK

Attachment = str | os.PathLike[str] | tuple[str, bytes]
"""A path, or a name and the content."""

_MAX_FILES = 20
_MAX_BYTES = 20_000_000  # in all; in base64, it is the most that providers take in one request
_CONVERTED = (".docx", ".eml", ".ipynb", ".pptx", ".xlsx")


def attach(task: str, files: Iterable[Attachment]) -> Message:
    """Images and PDFs go as they are, and all else as text after the task. It blocks."""
    message = Message("user", task)
    for name, data in contents(files):
        with _naming(name):
            message = _with_file(message, encodable(PurePath(name).name), data)
            if len(message.text) > MAX_TASK:
                raise ValueError(f"the text is over {MAX_TASK:,} characters; use Documents")
    return message


def contents(files: Iterable[Attachment]) -> Iterator[tuple[str, bytes]]:
    from bethink.tools.decoding import read_bytes

    given, size = [files] if isinstance(files, str | os.PathLike) else list(files), 0
    if len(given) > _MAX_FILES:
        raise SetupError(f"a task can have {_MAX_FILES} files at most, not {len(given)}")
    for file in given:
        with _naming(name := file[0] if isinstance(file, tuple) else os.fspath(file)):
            data = file[1] if isinstance(file, tuple) else read_bytes(Path(name).expanduser())
            if (size := size + len(data)) > _MAX_BYTES:
                raise ValueError(f"the files are over {_MAX_BYTES:,} bytes in all")
        yield name, data


@contextmanager
def _naming(name: str) -> Iterator[None]:
    from bethink.tools.decoding import UnreadableError

    try:
        yield
    except (OSError, UnreadableError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"cannot attach {name}: {cause}") from None


def _with_file(message: Message, name: str, data: bytes) -> Message:
    from bethink.tools.decoding import UnreadableError, decode

    if is_image(data):
        return replace(message, images=(*message.images, Image.of(data)))
    if data.startswith(b"%PDF-"):
        file = File(name, "application/pdf", base64.b64encode(data).decode(), _pdf_text(data))
        return replace(message, files=(*message.files, file))
    try:
        text = _converted(name, data) if name.lower().endswith(_CONVERTED) else decode(data)
    except UnreadableError as error:
        raise ValueError(f"it {error} (an image must be a PNG, JPEG, GIF or WebP)") from None
    return replace(message, text=f"{message.text}\n\nAttached file {name}:\n{encodable(text)}")


def _converted(name: str, data: bytes) -> str:
    from bethink.tools.documents.formats import read_pages

    return "\n\n".join(page.text for page in read_pages(name, data))


def _pdf_text(data: bytes) -> str:
    """For a model that cannot read PDFs. Without it, only such a model fails, and says why."""
    from bethink.tools.decoding import UnreadableError

    try:
        return encodable(_converted("file.pdf", data))
    except (SetupError, UnreadableError):
        return ""
