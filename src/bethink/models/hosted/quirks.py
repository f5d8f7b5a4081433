"""What a model will not take, learnt from its refusals and never from its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bethink.core.errors import AdaptedError, ContextOverflowError, RefusedError
from bethink.core.messages import Json, Message
from bethink.core.model import Prompt
from bethink.models.failures import ceiling_in
from bethink.models.wire import without_images

_REFUSES = re.compile(
    r"unsupported|n(?:o|')t (?:support|permitted|allowed|enabled|accept|available)|deprecated"
    r"|unknown|unrecogni[sz]ed|unexpected|extra.(?:inputs|forbidden)|only the default|only be set",
    re.I,
)
_BLIND = re.compile(r"image|vision|multimodal", re.I)
_ONE_IMAGE = re.compile(r"mime|media.type|format|image/|size|dimension", re.I)
_STALE = re.compile(r"signature|encrypted.content|thinking\W{1,3}block", re.I)


@dataclass
class Quirks:
    refused: set[str] = field(default_factory=set)
    longest: int | None = None
    blind: bool = False
    stale: set[str] = field(default_factory=set)
    """Messages with an image that it cannot read, or reasoning signed for another prompt."""

    def allowed(self, options: Json, names: Sequence[str], cap: int | None) -> dict[str, Json]:
        """The options that may be sent, and the cap on a reply, by the first name that works."""
        kept = {key: value for key, value in options.items() if key not in self.refused}
        if cap:
            name = next((name for name in names if name not in self.refused), names[-1])
            kept[name] = min(cap, self.longest or cap)
        return kept

    def applied(self, prompt: Prompt) -> Prompt:
        if not self.blind and not self.stale:
            return prompt
        return replace(prompt, messages=tuple(map(self._fitted, prompt.messages)))

    def learn(
        self,
        error: RefusedError | ContextOverflowError,
        prompt: Prompt,
        sent: Json,
        cap_names: Sequence[str],
    ) -> AdaptedError | None:
        """None unless the next request will differ from this one, so there is no endless retry."""
        cap = next((sent[name] for name in cap_names if name in sent), 0)
        if isinstance(error, ContextOverflowError):
            counts_the_cap = error.window and re.search(rf"\b{cap}\b", str(error))
            return self._held_to((error.window or 0) // 4, cap, error) if counts_the_cap else None
        if ceiling := ceiling_in(error.details):
            return self._held_to(ceiling, cap, error)
        # The last name for the cap stays, since a budget depends on it.
        named = _first_named(error.details, {k: v for k, v in sent.items() if k != cap_names[-1]})
        if _BLIND.search(error.details) and any(message.images for message in prompt.messages):
            self.blind = bool(
                _REFUSES.search(error.details) and not _ONE_IMAGE.search(error.details)
            )
            change = "images are left out"
            self.stale |= {message.digest for message in prompt.messages if message.images}
        elif _STALE.search(error.details) and any(message.native for message in prompt.messages):
            self.stale |= {message.digest for message in prompt.messages if message.native}
            change = "its earlier reasoning is now left out"
        elif named and _REFUSES.search(error.details):
            self.refused.add(named)
            change = f"{named} is no longer sent"
        else:
            return None
        return AdaptedError(f"{error}; {change}")

    def _held_to(self, most: int, cap: int, error: Exception) -> AdaptedError | None:
        if not 0 < most < cap:
            return None
        self.longest = most
        return AdaptedError(f"{error}; replies are now held to {most:,} tokens")

    def _fitted(self, message: Message) -> Message:
        if message.digest in self.stale:
            return replace(without_images(message), native={})
        return without_images(message) if self.blind else message


def _first_named(details: str, options: dict[str, Json]) -> str | None:
    """A refusal names the culprit before any parameter that it suggests, but spells it freely."""
    found = {}
    for key, value in options.items():
        inner = [name for name in value if "_" in name] if isinstance(value, dict) else []
        spelt = "|".join(re.escape(name).replace("_", "[_ ]?") for name in [key, *inner])
        if match := re.search(rf"(?<![a-z_])(?:{spelt})(?:ing)?(?![a-z_])", details, re.I):
            found[key] = match.start()
    return min(found, key=found.__getitem__, default=None)
