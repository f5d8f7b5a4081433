"""Keeping secrets out of training data, from which a model would learn to repeat them."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bethink.core.errors import SetupError
from bethink.core.messages import Json
from bethink.core.settings import dotenv
from bethink.train.conversations import Conversation, Exchange, Part

MARK = "[redacted]"

_NAME = (
    r"(?:pass(?:word|wd|phrase)(?:_?confirm\w{0,5})?|secrets?|authorization"
    r"|(?:secret|api|access|private)[_-]?keys?|(?<!page_)(?<!page)(?<!next_)(?<!next)token)"
)
_OF_AN_ARGUMENT = re.compile(rf"{_NAME}$", re.I)
_OF_A_SETTING = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD)(?:$|_)", re.I)
_SHORTEST = 8  # characters of a value that is looked for in other places
_IS = r"""\\?["']?[ \t]{0,8}[:=][ \t]{0,8}"""
_HAS_A_DIGIT = r"(?=[^\s\d]{0,60}\d)"  # as a word, or a name in code, seldom has
_SHAPES = (
    r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    rf"\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|hf_|xox.-|AIza|npm_){_HAS_A_DIGIT}[\w-]{{16,}}+",
    r"\bA[KS]IA[A-Z0-9]{16}\b",
    r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
    rf"(?i)\b(?:bearer {_HAS_A_DIGIT}|authorization: basic )(?P<secret>[\w.~+/=-]{{12,}}+)",
    r"://[^\s:/@]{0,100}:(?!\d+/)(?P<secret>[^\s\"']{1,200})@",
    rf"""(?i){_NAME}{_IS}(?P<quote>\\?["'])(?P<secret>[^\n]{{4,2000}}?)(?P=quote)""",
    rf"(?i){_NAME}{_IS}{_HAS_A_DIGIT}(?P<secret>[^\s\"'\\&,;()\[\]]{{6,}}+)(?![(\[])",
)


class Redactor:
    """Hides this machine's keys, what looks like anyone's, and what matches the `patterns`."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        settings = [*os.environ.items(), *dotenv().items()]
        self._own = {value for name, value in settings if value and _OF_A_SETTING.search(name)}
        try:
            self._patterns = [re.compile(one) for one in (*patterns, *_SHAPES)]
        except re.error as error:
            raise SetupError(f"{error.pattern!r} is no regular expression: {error.msg}") from None
        self._known: list[str] = []
        self.count = 0

    def conversation(self, conversation: Conversation) -> Conversation:
        """What is passed as a password is hidden wherever else it stands."""
        calls = (c for part in conversation.parts if isinstance(part, Exchange) for c in part.calls)
        given = {*self._own, *(value for call in calls for value in _secrets_in(call.args))}
        self._known = sorted((one for one in given if len(one) >= _SHORTEST), key=len, reverse=True)
        tools = (
            replace(
                one, description=self.text(one.description), parameters=self._all(one.parameters)
            )
            for one in conversation.tools
        )
        return Conversation(tuple(map(self._part, conversation.parts)), tuple(tools))

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(self._hidden, text)
        for secret in self._known:
            self.count, text = self.count + text.count(secret), text.replace(secret, MARK)
        return text

    def _part(self, part: Part) -> Part:
        if not isinstance(part, Exchange):
            return replace(part, text=self.text(part.text))
        calls = tuple(replace(call, args=self._all(call.args, by_name=True)) for call in part.calls)
        thought, answer, *seen = self._all([part.thought, part.answer, *part.observations])
        return Exchange(thought, calls, answer, tuple(seen), part.taught)

    def _all(self, value: Json, *, by_name: bool = False) -> Json:
        match value:
            case dict():
                named = {key for key, one in value.items() if by_name and _is_secret(key, one)}
                self.count += len(named)
                return {
                    k: MARK if k in named else self._all(v, by_name=by_name)
                    for k, v in value.items()
                }
            case list():
                return [self._all(one, by_name=by_name) for one in value]
        return self.text(value) if isinstance(value, str) else value

    def _hidden(self, found: re.Match[str]) -> str:
        start, end = found.span("secret" if found.groupdict().get("secret") else 0)
        if found.string[start:end] in ("", MARK):
            return found[0]
        self.count += 1
        return found.string[found.start() : start] + MARK + found.string[end : found.end()]


def _is_secret(name: str, value: Json) -> bool:
    return bool(value and value is not True and _OF_AN_ARGUMENT.search(name))


def _secrets_in(value: Json, is_inside_one: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, one in value.items():
            yield from _secrets_in(one, is_inside_one or _is_secret(name, one))
    elif isinstance(value, list):
        yield from (secret for one in value for secret in _secrets_in(one, is_inside_one))
    elif is_inside_one:
        yield value if isinstance(value, str) else json.dumps(value)
