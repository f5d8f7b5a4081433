"""Writing to the terminal. Text from a model, a tool or a file stays text: it is never markup."""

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


def plain(text: str) -> str:
    """With what would move the cursor, or reorder a line, written out."""
    text = encodable(text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


@cache
def console(*, stderr: bool) -> Console:
    stream = sys.__stderr__ if stderr else sys.__stdout__
    if stream:
        stream.reconfigure(errors="replace")  # not every terminal has every character
    return Console(file=stream, highlight=False, soft_wrap=True)


def say(text: str, style: str = "", *, label: str = "", stderr: bool = True) -> None:
    """Under a label, further lines are indented, so that none can pass for a line of ours."""
    margin = f"  {label:<12}" if label else ""
    body = plain(text).replace("\n", "\n" + " " * len(margin))
    console(stderr=stderr).print(Text.assemble((margin, "dim"), (body, style)))


@contextmanager
def output_diverted() -> Iterator[None]:
    """What a tool prints, itself or through a child process, is not part of the answer."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def emit(value: Json) -> None:
    print(json.dumps(value), file=sys.__stdout__, flush=True)
