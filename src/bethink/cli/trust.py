"""What this user has run before, and so may be run again when a store names it.

A store can come from anyone. The record is therefore kept outside it, in a folder that neither a
store nor a `.env` file can choose. It holds only hashes.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from bethink import SetupError
from bethink.cli import decisions
from bethink.cli.terminal import echo


def add(resources: Iterable[str]) -> None:
    with suppress(OSError):  # with a read-only home, the user is asked each time
        for marker in map(_marker, resources):
            marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            marker.touch()


def has(resource: str) -> bool:
    with suppress(OSError):
        return _marker(resource).exists()
    return False


def require(run_id: str, resources: Iterable[str]) -> None:
    """Ask about those that are new, or raise SetupError if there is no terminal to ask at."""
    if not (unknown := [resource for resource in resources if not has(resource)]):
        return
    problem = f"run {run_id!r} names what you have not used before: {'; '.join(unknown)}"
    if decisions.is_interactive():
        echo(problem, "bold magenta", label="Untrusted")
        with suppress(EOFError):
            if decisions.read_line("Trust and use all of that? (y/N) ").lower() in ("y", "yes"):
                add(unknown)
                return
    raise SetupError(
        f"{problem}. Nothing was run. If you trust it, give those flags and settings yourself, "
        "or confirm at a terminal"
    )


def _marker(resource: str) -> Path:
    name = hashlib.sha256(ascii(resource).encode()).hexdigest()
    return platformdirs.user_state_path("bethink") / "trusted" / name
