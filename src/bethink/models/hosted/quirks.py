"""Adapting requests to what a server refuses, learnt from its errors and not the model's name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bethink.core.errors import AdaptedError, ContextOverflowError, RefusedError
from bethink.core.messages import Json, Message
from bethink.core.model import Prompt
from bethink.models.failures import reply_limit
from bethink.models.wire import without_images

_REFUSES = re.compile(
    r"unsupported|n(?:o|')t (?:support|permitted|allowed|enabled|accept|available)|deprecated"
    r"|unknown|unrecogni[sz]ed|unexpected|extra.(?:inputs|forbidden)|only the default|only be set",
    re.I,
)
_IMAGES = re.compile(r"image|vision|multimodal", re.I)
_BAD_IMAGE = re.compile(r"mime|media.type|format|image/|size|dimension", re.I)
_SIGNATURE = re.compile(r"signature|encrypted.content|thinking\W{1,3}block", re.I)


@dataclass
class Quirks:
    refused: set[str] = field(default_factory=set)
    max_tokens: int | None = None
    text_only: bool = False
    stripped: set[str] = field(default_factory=set)
    """Messages with an image that it cannot read, or reasoning signed for another prompt."""

    def allowed(self, options: Json, names: Sequence[str], limit: int | None) -> dict[str, Json]:
        """The options that may be sent, and the limit on a reply, by the first name that works."""
        kept = {key: value for key, value in options.items() if key not in self.refused}
        if limit:
            name = next((name for name in names if name not in self.refused), names[-1])
            kept[name] = min(limit, self.max_tokens or limit)
        return kept

    def apply(self, prompt: Prompt) -> Prompt:
        if not self.text_only and not self.stripped:
            return prompt
        return replace(prompt, messages=tuple(map(self._adapt, prompt.messages)))

    def learn(
        self,
        error: RefusedError | ContextOverflowError,
        prompt: Prompt,
        sent: Json,
        limit_names: Sequence[str],
    ) -> AdaptedError | None:
        """None unless the next request will differ from this one, so there is no endless retry."""
        limit = next((sent[name] for name in limit_names if name in sent), 0)
        if isinstance(error, ContextOverflowError):
            counts_limit = re.search(rf"\b{limit}\b", str(error))
            quarter = (error.window or 0) // 4
            return self._lower_limit(quarter, limit, error) if counts_limit else None
        if allowed := reply_limit(details := error.details):
            return self._lower_limit(allowed, limit, error)
        # The last name for the limit stays, since a budget depends on it.
        named = _first_named(details, {k: v for k, v in sent.items() if k != limit_names[-1]})
        if _IMAGES.search(details) and any(message.images for message in prompt.messages):
            self.text_only = bool(_REFUSES.search(details) and not _BAD_IMAGE.search(details))
            change = "images are left out"
            self.stripped |= {message.digest for message in prompt.messages if message.images}
        elif _SIGNATURE.search(details) and any(message.native for message in prompt.messages):
            self.stripped |= {message.digest for message in prompt.messages if message.native}
            change = "its earlier reasoning is now left out"
        elif named and _REFUSES.search(details):
            self.refused.add(named)
            change = f"{named} is no longer sent"
        else:
            return None
        return AdaptedError(f"{error}; {change}")

    def _lower_limit(self, most: int, limit: int, error: Exception) -> AdaptedError | None:
        if not 0 < most < limit:
            return None
        self.max_tokens = most
        return AdaptedError(f"{error}; replies are now limited to {most:,} tokens")

    def _adapt(self, message: Message) -> Message:
        if message.digest in self.stripped:
            return replace(without_images(message), native={})
        return without_images(message) if self.text_only else message


def _first_named(details: str, options: dict[str, Json]) -> str | None:
    """An error names the bad parameter, in any spelling, before those that it suggests."""
    found = {}
    for key, value in options.items():
        inner = [name for name in value if "_" in name] if isinstance(value, dict) else []
        spelt = "|".join(re.escape(name).replace("_", "[_ ]?") for name in [key, *inner])
        if match := re.search(rf"(?<![a-z_])(?:{spelt})(?:ing)?(?![a-z_])", details, re.I):
            found[key] = match.start()
    return min(found, key=found.__getitem__, default=None)
