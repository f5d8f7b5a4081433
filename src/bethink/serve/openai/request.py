"""A chat completion request, read as a list of exchanges."""

import mimetypes
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, field_validator, model_validator

from bethink.core.messages import Json, digest
from bethink.serve.http import ApiError, decode_file

_RECENT = 32  # user messages by which a shortened history is recognized


class _Image(BaseModel):
    url: str

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, given: Json) -> Json:
        return {"url": given} if isinstance(given, str) else given


class _File(BaseModel):
    filename: str | None = None
    file_data: str | None = None

    @field_validator("file_data")
    @classmethod
    def _as_url(cls, data: str | None) -> str | None:
        return f"data:;base64,{data}" if data and not data.startswith("data:") else data


class _Part(BaseModel):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: _Image | None = None
    file: _File | None = None


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[dict[str, Json]] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(filter(None, (part.text or part.refusal for part in self.content)))
        return self.content or ""

    @property
    def attachments(self) -> list[_Part]:
        parts = self.content if isinstance(self.content, list) else []
        return [part for part in parts if part.type not in ("text", "refusal")]


class ChatRequest(BaseModel):
    """Other fields, such as `temperature` and `tools`, are ignored: the agent has its own."""

    messages: list[_Message]
    model: str = ""
    stream: bool | None = False
    stream_options: dict[str, Json] | None = None
    user: str | None = None
    safety_identifier: str | None = None
    n: Literal[1] | None = 1
    tool_choice: Literal["auto", "none"] | None = None
    response_format: dict[str, Json] | None = None

    @property
    def instructions(self) -> str:
        return "\n\n".join(one.text for one in self.messages if one.role in ("system", "developer"))

    def history_before(self, exchange: "Exchange") -> list[Json]:
        earlier = self.messages[: exchange.position]
        kept = (one for one in earlier if one.role not in ("system", "developer"))
        return [one.model_dump(exclude_none=True) for one in kept]


@dataclass
class Exchange:
    """A user's message, and the client's copy of the reply."""

    message: _Message
    position: int
    key: str
    """A digest of the message alone."""
    chain: str
    """A digest of the conversation up to the message. It leaves out system messages, which often
    hold the time."""
    recent: str
    """The start of the keys of this message and of those just before it."""
    reply: str = ""

    @property
    def text(self) -> str:
        return self.message.text

    def files(self) -> list[tuple[str, bytes]]:
        return [_file(part, number) for number, part in enumerate(self.message.attachments, 1)]


def exchanges_of(request: ChatRequest, scope: str) -> list[Exchange]:
    """No digest is shared between scopes."""
    exchanges, chain, recent = list[Exchange](), scope, ""
    spoken = [one for one in request.messages if one.role not in ("system", "developer")]
    if not spoken or spoken[-1].role != "user":
        raise ApiError(400, "invalid_request", "the last message must be the user's", "messages")
    for position, message in enumerate(request.messages):
        if message.role == "user":
            attached = [part.model_dump() for part in message.attachments]
            key = digest(scope, message.text.strip(), attached)
            chain, recent = digest(chain, key), (recent + key[:8])[-8 * _RECENT :]
            exchanges.append(Exchange(message, position, key, chain, recent))
        elif message.role in ("assistant", "tool") and (text := message.text.strip()):
            chain = digest(chain, message.role, " ".join(text.split()))
            if exchanges:
                exchanges[-1].reply += f"\n\n{text}" if exchanges[-1].reply else text
    return exchanges


def _file(part: _Part, number: int) -> tuple[str, bytes]:
    if part.image_url and (url := part.image_url.url).startswith("data:"):
        return decode_file(f"image-{number}{_suffix(url)}", url)
    if part.file and (data := part.file.file_data):
        return decode_file(part.file.filename or f"file-{number}{_suffix(data)}", data)
    message = (
        f"this {part.type!r:.40} part cannot be read: send text, an image as a data URL, or a "
        "file with its file_data. The server fetches no URL and keeps no uploads."
    )
    raise ApiError(400, "unsupported_content", message, "messages")


def _suffix(url: str) -> str:
    return mimetypes.guess_extension(url[:200].removeprefix("data:").partition(";")[0]) or ""
