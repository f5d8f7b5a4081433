"""Which user of this machine is at the other end of a loopback connection."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_TABLES = Path("/proc/net/tcp"), Path("/proc/net/tcp6")
_LOOPBACK = "0100007F", "7F000001"  # in either byte order


def is_other_user(client_port: int, server_port: int) -> bool:
    """Root does not count, since it can read the store anyway. Only Linux can tell."""
    # A table that changes while it is being read can miss a row.
    owners = {*_owners(client_port, server_port)} or {*_owners(client_port, server_port)}
    return any(owner not in (0, os.getuid()) for owner in owners)


def _owners(client_port: int, server_port: int) -> Iterator[int]:
    server = tuple(f"{address}:{server_port:04X}" for address in _LOOPBACK)
    for table in _TABLES:
        with suppress(OSError):
            for line in table.read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, owner, *_ = line.split()
                if local.endswith(f":{client_port:04X}") and remote.endswith(server):
                    yield int(owner)
