"""Running a chat template, which comes in a model's file and so is not trusted."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bethink.core.messages import Json

_MAX_STEPS = 2_000_000  # lines of Python; a conversation of 1,000 messages takes a tenth of it
_MAX_REPEATS = 10_000
# Transformers' tags, which mark the text to train on.
_GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """One of these can take all of the memory or time in a single step."""
        if operator == "**" or any(type(n) is int and n > _MAX_REPEATS for n in (left, right)):
            raise SecurityError(f"its use of {operator} is not allowed")
        return super().call_binop(context, operator, left, right)

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        raise SecurityError(f"its access to {attribute} is not allowed")


def render(source: str, **variables: Json) -> str:
    """Render as Transformers does. Raises TemplateError, whatever goes wrong."""
    try:
        template = _compile(source)
        with _step_limit():
            return template.render(variables)
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(f"{type(error).__name__}: {error}") from error


@lru_cache(maxsize=8)
def _compile(source: str) -> Template:
    sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    sandbox.filters["tojson"] = _to_json  # Jinja's own sorts keys and escapes for HTML
    sandbox.globals["raise_exception"] = _raise_exception
    sandbox.globals["strftime_now"] = lambda format: datetime.now().astimezone().strftime(format)
    return sandbox.from_string(
        _GENERATION.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), source)
    )


def _to_json(value: Json, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


@contextmanager
def _step_limit() -> Iterator[None]:
    """Jinja's sandbox does not stop nested loops from running for hours."""
    steps, previous = 0, sys.gettrace()

    def count(*_: object) -> Any:
        nonlocal steps
        if (steps := steps + 1) > _MAX_STEPS:
            raise SecurityError("it takes too long")
        return count

    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(previous)
