"""Names that every model's server accepts, from names that may be anything."""

import re
from collections import Counter
from collections.abc import Iterable

from bethink.core.messages import digest

_LONGEST = 64
_MARK = 6


def legal_names(names: Iterable[str], prefix: str = "") -> dict[str, str]:
    """One that is too long, or would be the same as another, ends in a digest of the original."""
    plain = {name: _plain(prefix + name) for name in names}
    uses = Counter(plain.values())
    return {
        name: made
        if len(made) <= _LONGEST and (uses[made] == 1 or made == prefix + name)
        else f"{made[: _LONGEST - _MARK - 1]}_{digest(prefix, name)[:_MARK]}"
        for name, made in plain.items()
    }


def _plain(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if re.match(r"[A-Za-z_]", plain) else f"_{plain}"
