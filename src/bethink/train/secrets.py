"""Keeping secrets out of training data, from which a model would learn to repeat them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bethink.core import redaction
from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.redaction import MARK
from bethink.train.conversations import Conversation, Exchange, Part


class Redactor:
    """Hides the environment's secrets, anything like a credential, and matches of `patterns`."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._environment = redaction.environment_secrets()
        try:
            self._patterns = [re.compile(one) for one in (*patterns, *redaction.PATTERNS)]
        except re.error as error:
            raise SetupError(f"{error.pattern!r} is no regular expression: {error.msg}") from None
        self._known: set[str] = set()
        self.count = 0

    def conversation(self, conversation: Conversation) -> Conversation:
        """A value that is passed as a password is hidden everywhere else too."""
        calls = (c for part in conversation.parts if isinstance(part, Exchange) for c in part.calls)
        self._known = {
            *self._environment,
            *(value for call in calls for value in _secrets_in(call.args)),
        }
        tools = (
            replace(
                one, description=self.text(one.description), parameters=self._json(one.parameters)
            )
            for one in conversation.tools
        )
        return Conversation(tuple(map(self._part, conversation.parts)), tuple(tools))

    def text(self, text: str) -> str:
        text, matches = redaction.hide_matches(text, self._patterns)
        text, values = redaction.hide_values(text, self._known)
        self.count += matches + values
        return text

    def _part(self, part: Part) -> Part:
        if not isinstance(part, Exchange):
            return replace(part, text=self.text(part.text))
        calls = tuple(
            replace(call, args=self._json(call.args, by_name=True)) for call in part.calls
        )
        thought, answer, *seen = self._json([part.thought, part.answer, *part.observations])
        return Exchange(thought, calls, answer, tuple(seen), part.taught)

    def _json(self, value: Json, *, by_name: bool = False) -> Json:
        match value:
            case dict():
                named = {key for key, one in value.items() if by_name and _is_secret(key, one)}
                self.count += len(named)
                return {
                    k: MARK if k in named else self._json(v, by_name=by_name)
                    for k, v in value.items()
                }
            case list():
                return [self._json(one, by_name=by_name) for one in value]
        return self.text(value) if isinstance(value, str) else value


def _is_secret(name: str, value: Json) -> bool:
    return bool(value and value is not True and redaction.is_secret_name(name))


def _secrets_in(value: Json, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, one in value.items():
            yield from _secrets_in(one, is_secret or _is_secret(name, one))
    elif isinstance(value, list):
        yield from (secret for one in value for secret in _secrets_in(one, is_secret))
    elif is_secret:
        yield value if isinstance(value, str) else json.dumps(value)
