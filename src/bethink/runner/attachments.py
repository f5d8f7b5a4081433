"""Files that are attached to a task."""

import base64
import os
from collections.abc import Iterable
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
    from bethink.tools.decoding import UnreadableError, read_bytes

    given = [files] if isinstance(files, str | os.PathLike) else list(files)
    if len(given) > _MAX_FILES:
        raise SetupError(f"a task can have {_MAX_FILES} files at most, not {len(given)}")
    message, size = Message("user", task), 0
    for file in given:
        name = file[0] if isinstance(file, tuple) else os.fspath(file)
        try:
            data = file[1] if isinstance(file, tuple) else read_bytes(Path(name).expanduser())
            if (size := size + len(data)) > _MAX_BYTES:
                raise ValueError(f"the files are over {_MAX_BYTES:,} bytes in all")
            message = _with_file(message, encodable(PurePath(name).name), data)
            if len(message.text) > MAX_TASK:
                raise ValueError(f"the text is over {MAX_TASK:,} characters; use Documents")
        except (OSError, UnreadableError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise SetupError(f"cannot attach {name}: {cause}") from None
    return message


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
