"""Keeping llama.cpp's state for a system prompt and its tools on disk, for the next process."""

import http.client
import json
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import accumulate, cycle
from pathlib import Path

from bethink.core.messages import Json, digest

_MIN_LENGTH = 400  # characters; a shorter prefix is read in a second or two
_MAX_BYTES = 2**30  # for all models; a token takes about 60 kB


class Prefixes:
    """Every failure here is ignored, since it only means that a prefix is read again."""

    def __init__(
        self,
        folder: Path,
        identity: Json,
        slots: int,
        complete: Callable[[Json], Json],
        post: Callable[[str, Json], Json],
    ) -> None:
        self._folder, self._identity, self._slots = folder, identity, cycle(range(slots))
        self._complete, self._post = complete, post
        self._seen = set[str]()

    def is_new(self, prefix: str) -> bool:
        return len(prefix) >= _MIN_LENGTH and self._file(prefix).name not in self._seen

    def load(self, prefix: str) -> int:
        """Put the prefix in a slot, while no request runs. Returns how many tokens were read."""
        file, read = self._file(prefix), 0
        self._seen.add(file.name)
        with suppress(OSError, ValueError, KeyError, http.client.HTTPException):
            if file.exists() and self._act("restore", next(self._slots), file):
                file.touch()
                return 0
            response = self._complete({"prompt": prefix, "max_tokens": 0, "verbose": True})
            read = response["timings"]["prompt_n"]
            self._save(response["__verbose"]["id_slot"], file)
        return read

    def _save(self, slot: int, file: Path) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        scratch = file.with_suffix(f".{secrets.token_hex(4)}")
        try:
            if self._act("save", slot, scratch):
                scratch.replace(file)
        finally:
            scratch.unlink(missing_ok=True)
        newest = sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True)
        for old, total in zip(newest, accumulate(map(os.path.getsize, newest)), strict=True):
            if total > _MAX_BYTES:
                old.unlink()

    def _act(self, action: str, slot: int, file: Path) -> bool:
        return "error" not in self._post(f"/slots/{slot}?action={action}", {"filename": file.name})

    def _file(self, prefix: str) -> Path:
        return self._folder / f"{digest(self._identity, prefix)}.state"


def post(address: str, key: str, path: str, body: Json) -> Json:
    """To the embedded server, which saves and restores slots over HTTP only."""
    is_tcp = address.startswith("http://")
    host = address.removeprefix("http://") if is_tcp else "localhost"
    with closing(http.client.HTTPConnection(host, timeout=60)) as connection:
        if not is_tcp:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(connection.timeout)
            connection.sock.connect(address)
        connection.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {key}"})
        return json.load(connection.getresponse())
