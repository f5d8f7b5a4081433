"""Adapting requests to what a server refuses, learnt from its errors and not the model's name.

Each adaptation changes the next request, so the retries that they cause always end.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bethink.core.errors import AdaptedError, ContextOverflowError, ModelError, RefusedError
from bethink.core.messages import File, Json, Message
from bethink.core.model import Prompt
from bethink.models.failures import EmptyResponseError, reply_limit
from bethink.models.wire import files_as_text, without_images

_REFUSES = re.compile(
    r"unsupported|n(?:o|')t (?:support|permitted|allowed|enabled|accept|available)|deprecated"
    r"|unknown|unrecogni[sz]ed|unexpected|extra.(?:inputs|forbidden)|only the default|only be set"
    r"|only [\d.]+ is allowed",
    re.I,
)
_IMAGES = re.compile(r"image|vision|multimodal", re.I)
_BAD_IMAGE = re.compile(r"mime|media.type|format|image/|size|dimension", re.I)
_FILES = re.compile(r"\b(?:pdf|document|file|file_data|input_file|pages)\b", re.I)
_SIGNATURE = re.compile(r"signature|encrypted.content|thinking\W{1,3}block", re.I)
_LONG_PROMPT = 6000  # characters; anything shorter fits the smallest window


@dataclass
class Quirks:
    refused: set[str] = field(default_factory=set)
    max_tokens: int | None = None
    text_only: bool = False
    reads_pdfs: bool = True
    unreadable: set[int] = field(default_factory=set)
    """Hashes of the attachments that it could not read."""
    stale: set[str] = field(default_factory=set)
    """Digests of the replies whose reasoning was signed for another prompt."""
    unanswered: set[str] = field(default_factory=set)
    """Digests of the last messages of long prompts that got an empty response."""

    def allowed(self, options: Json, names: Sequence[str], limit: int | None) -> dict[str, Json]:
        """The options that may be sent, and the limit on a reply, by the first name that works."""
        kept = {key: value for key, value in options.items() if key not in self.refused}
        if limit:
            name = next((name for name in names if name not in self.refused), names[-1])
            kept[name] = min(limit, self.max_tokens or limit)
        return kept

    def apply(self, message: Message) -> Message:
        if self.stale and message.digest in self.stale:
            return replace(message, native={})
        if any(self.text_only or hash(image.data) in self.unreadable for image in message.images):
            message = without_images(message)
        return message if all(map(self._reads, message.files)) else files_as_text(message)

    def _reads(self, file: File) -> bool:
        is_pdf = file.media_type == "application/pdf"
        return is_pdf and self.reads_pdfs and hash(file.data) not in self.unreadable

    def learn(
        self, error: ModelError, prompt: Prompt, sent: Json, limit_names: Sequence[str]
    ) -> ModelError:
        """The error to raise in its place: an AdaptedError if the next request will differ."""
        limit, change = next((sent[name] for name in limit_names if name in sent), 0), None
        match error:
            case EmptyResponseError() if sum(len(m.text) for m in prompt.messages) > _LONG_PROMPT:
                if (last := prompt.messages[-1].digest) in self.unanswered:
                    self.unanswered.remove(last)
                    return ContextOverflowError(f"{error} twice, so the prompt may be too long")
                self.unanswered.add(last)
            case ContextOverflowError(window=int(window)):
                if re.search(rf"\b{limit}\b|Request too large", str(error)):  # the limit counted
                    change = self._lower_limit(window // 4, limit)
            case RefusedError() if allowed := reply_limit(error.details):
                change = self._lower_limit(allowed, limit)
            case RefusedError():
                # The last name for the limit stays, since a budget depends on it.
                optional = {key: value for key, value in sent.items() if key != limit_names[-1]}
                change = self._leave_out(error.details, prompt.messages, optional)
        return AdaptedError(f"{error}; {change}") if change else error

    def _lower_limit(self, allowed: int, limit: int) -> str | None:
        if not 0 < allowed < limit:
            return None
        self.max_tokens = allowed
        return f"replies are now limited to {allowed:,} tokens"

    def _leave_out(self, details: str, messages: Sequence[Message], options: Json) -> str | None:
        files = {hash(file.data) for message in messages for file in message.files}
        if files and (_FILES.search(details) or _IMAGES.search(details)):  # pages are images
            self.unreadable |= files
            return "files are now sent as their text"
        images = {hash(image.data) for message in messages for image in message.images}
        if images and _IMAGES.search(details):
            self.text_only = bool(_REFUSES.search(details) and not _BAD_IMAGE.search(details))
            self.unreadable |= images
            return "images are left out"
        if _SIGNATURE.search(details) and (signed := {m.digest for m in messages if m.native}):
            self.stale |= signed
            return "its earlier reasoning is now left out"
        if _REFUSES.search(details) and (named := _first_named(details, options)):
            self.refused.add(named)
            return f"{named} is no longer sent"
        return None


def _first_named(details: str, options: dict[str, Json]) -> str | None:
    """An error names the bad parameter, in any spelling, before those that it suggests."""
    found = {}
    for key, value in options.items():
        inner = [name for name in value if "_" in name] if isinstance(value, dict) else []
        spelt = "|".join(re.escape(name).replace("_", "[_ ]?") for name in [key, *inner])
        if match := re.search(rf"(?<![a-z_])(?:{spelt})(?:ing)?(?![a-z_])", details, re.I):
            found[key] = match.start()
    return min(found, key=found.__getitem__, default=None)
