"""Converts arbitrary tool names to ones that every provider accepts."""

import re
from collections import Counter
from collections.abc import Iterable

from bethink.core.messages import digest

_MAX_LENGTH = 64
_DIGEST_LENGTH = 6


def valid_names(names: Iterable[str], prefix: str = "") -> dict[str, str]:
    """A name that is too long or would collide ends in a digest of the original."""
    plain = {name: _sanitize(prefix + name) for name in names}
    uses = Counter(plain.values())
    return {
        name: made
        if len(made) <= _MAX_LENGTH and (uses[made] == 1 or made == prefix + name)
        else f"{made[: _MAX_LENGTH - _DIGEST_LENGTH - 1]}_{digest(prefix, name)[:_DIGEST_LENGTH]}"
        for name, made in plain.items()
    }


def _sanitize(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if re.match(r"[A-Za-z_]", plain) else f"_{plain}"
