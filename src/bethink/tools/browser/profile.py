"""Cookies and the sites' storage, kept between runs in a file or in memory.

Chromium's own profile folder would forget session cookies, and serves one browser at a time.
"""

import json
import os
import tempfile
from pathlib import Path

from bethink.core.errors import SetupError
from bethink.core.messages import Json, new_id

_KEYS = {"cookies": ("domain", "path", "name", "partitionKey"), "origins": ("origin",)}


class MemoryProfile:
    """One conversation's state, for a browser that has no profile file."""

    def __init__(self) -> None:
        self._id = new_id()
        self._state: Json = {kind: [] for kind in _KEYS}

    def session_id(self) -> str:
        """Empty while there is nothing to lose."""
        return self._id if any(self._state.values()) else ""

    def load(self) -> Json:
        return self._state

    def update(self, before: Json, after: Json) -> None:
        self._state = {kind: _merged(kind, self._state, before, after) for kind in _KEYS}


class Profile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()

    def check(self) -> None:
        """Raises SetupError unless it can be both read and written."""
        empty: Json = {kind: [] for kind in _KEYS}
        self.update(empty, empty)

    def load(self) -> Json:
        """Return it as a Playwright storage state."""
        try:
            state = json.loads(self._path.read_bytes())
            return {kind: list(_by_key(state, kind).values()) for kind in _KEYS}
        except FileNotFoundError:
            return {kind: [] for kind in _KEYS}
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is another kind of file"
            raise SetupError(f"{self._path} is not a browser profile: {cause}") from None

    def update(self, before: Json, after: Json) -> None:
        """Write only what this browser changed, so as not to undo another's sign-in."""
        from filelock import FileLock

        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._path}.lock", timeout=10):
                saved = self.load()
                merged = {kind: _merged(kind, saved, before, after) for kind in _KEYS}
                # A temporary file is readable by its owner alone, and stays so when it is moved.
                with tempfile.NamedTemporaryFile("w", dir=self._path.parent, delete=False) as file:
                    json.dump(merged, file)
                Path(file.name).replace(self._path)
        except OSError as error:
            raise SetupError(f"cannot write the browser profile {self._path}: {error}") from error


def _by_key(state: Json, kind: str) -> dict[tuple[Json, ...], Json]:
    return {tuple(map(item.get, _KEYS[kind])): item for item in state[kind]}


def _merged(kind: str, *states: Json) -> list[Json]:
    saved, before, after = (_by_key(state, kind) for state in states)
    changed = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
    return [item for item in (saved | changed).values() if item]
