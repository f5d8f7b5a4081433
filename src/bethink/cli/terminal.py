"""Terminal output. Text from a model, a tool or a file is never treated as markup."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache

from rich.console import Console
from rich.text import Text

from bethink.core.messages import Json, encodable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Escapes the characters that would move the cursor or reorder a line."""
    text = encodable(text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


@cache
def console(*, stderr: bool) -> Console:
    stream = sys.__stderr__ if stderr else sys.__stdout__
    if stream:
        stream.reconfigure(errors="replace")  # not every terminal has every character
    return Console(file=stream, highlight=False, soft_wrap=True)


def echo(text: str, style: str = "", *, label: str = "", stderr: bool = True) -> None:
    """With a label, further lines are indented, so that text cannot imitate our output."""
    margin = f"  {label:<12}" if label else ""
    body = escape_controls(text).replace("\n", "\n" + " " * len(margin))
    console(stderr=stderr).print(Text.assemble((margin, "dim"), (body, style)))


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keeps what tools and their child processes print out of the answer."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def print_json(value: Json) -> None:
    print(json.dumps(value), file=sys.__stdout__, flush=True)
