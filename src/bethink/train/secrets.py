"""Keeping secrets out of training data, from which a model would learn to repeat them."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.settings import dotenv
from bethink.train.conversations import Conversation, Exchange, Part

MARK = "[redacted]"

_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret(?:[_-]?key)?|(?:api|access|private)[_-]?key"
    r"|(?<=[a-z][_-])(?<!page_)token|(?:access|auth|refresh)token)"
)
_OF_AN_ARGUMENT = re.compile(rf"(?:{_NAME}|^token|^authorization)$", re.I)
_OF_A_SETTING = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD)(?:$|_)", re.I)
_SHORTEST = 8  # characters of a setting that is worth hiding
_SHAPES = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*+(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    r"\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|hf_|xox[abeprs]-|AIza|npm_)[\w-]{16,}+",
    r"\bA[KS]IA[A-Z0-9]{16}\b",
    r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
    r"(?i)\b(?:bearer|authorization: basic) (?P<secret>[\w.~+/=-]{12,}+)",
    r"://[^\s:/@]{0,100}:(?P<secret>[^\s/@]{1,200})@",
    rf"""(?i){_NAME}\\?["']?[ ]?[:=][ ]?\\?["'](?P<secret>[^"'\\\n]++)""",
    rf"""(?i){_NAME}[ ]?[:=][ ]?(?P<secret>[^\s"'\\&,;]{{4,}}+)""",
)


class Redactor:
    """Hides this machine's keys, what looks like anyone's, and what matches the `patterns`."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        settings = [*os.environ.items(), *dotenv().items()]
        own = {v for k, v in settings if v and len(v) >= _SHORTEST and _OF_A_SETTING.search(k)}
        literal = map(re.escape, sorted(own, key=len, reverse=True))
        try:
            self._patterns = [re.compile(one) for one in (*patterns, *literal, *_SHAPES)]
        except re.error as error:
            raise SetupError(f"{error.pattern!r} is no regular expression: {error.msg}") from None
        self.count = 0

    def conversation(self, conversation: Conversation) -> Conversation:
        return replace(conversation, parts=tuple(map(self._part, conversation.parts)))

    def _part(self, part: Part) -> Part:
        if not isinstance(part, Exchange):
            return replace(part, text=self.value(part.text))
        calls = tuple(replace(call, args=self.value(call.args)) for call in part.calls)
        thought, answer, *seen = self.value([part.thought, part.answer, *part.observations])
        return Exchange(thought, calls, answer, tuple(seen), part.taught)

    def value(self, value: Json, name: str = "") -> Json:
        match value:
            case dict():
                return {key: self.value(one, key) for key, one in value.items()}
            case list():
                return [self.value(one, name) for one in value]
            case str() if value and _OF_AN_ARGUMENT.search(name):
                self.count += value != MARK
                return MARK
            case str():
                for pattern in self._patterns:
                    value = pattern.sub(self._hidden, value)
        return value

    def _hidden(self, found: re.Match[str]) -> str:
        start, end = found.span("secret" if found.groupdict().get("secret") else 0)
        if found.string[start:end] in ("", MARK):
            return found[0]
        self.count += 1
        return found.string[found.start() : start] + MARK + found.string[end : found.end()]
