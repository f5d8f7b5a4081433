"""Which addresses a request may go to."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from bethink.core.errors import SetupError, ToolError
from bethink.core.threads import in_thread

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
_NOT_PUBLIC = [  # though `is_global` says that they are, in some or all versions of Python
    ip_network("168.63.129.16/32"),  # what an Azure machine calls its host
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("224.0.0.0/4"),  # multicast
    ip_network("2002::/16"),  # 6to4, a tunnel to any IPv4 address
    ip_network("3fff::/20"),  # documentation
]
_HOST_NAME = re.compile(r"(?:[\w-]+\.)*[a-z_][\w-]*", re.ASCII)


class AddressPolicy:
    """The public internet, and the hosts and networks that the user has added to it."""

    def __init__(self, allow: Iterable[str]) -> None:
        if isinstance(allow, str) or not isinstance(allow, Iterable):
            raise SetupError(f"allow must be a list of hosts and networks, not {allow!r}")
        self._hosts: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allow:
            self._add(str(entry))

    def _add(self, entry: str) -> None:
        with suppress(ValueError):
            self._networks.append(ip_network(entry))
            return
        if not _HOST_NAME.fullmatch(name := entry.lower().removesuffix(".")):
            raise SetupError(
                "allow takes host names, addresses and networks, such as 'wiki.internal' or "
                f"'10.2.0.0/16', not {entry!r}"
            )
        self._hosts.add(name)

    async def resolve(self, host: str) -> list[str]:
        """All of a host's addresses, or a ToolError if any one of them is not allowed.

        The resolver's answer is checked and never the name, since 127.0.0.1 has many spellings.
        """
        found = await resolve(host)
        if host.removesuffix(".") not in self._hosts and not all(map(self._includes, found)):
            raise ToolError(
                f"Refused: {host} is not on the public internet, and the user has not allowed it."
            )
        return found

    def _includes(self, text: str) -> bool:
        address = _destination(ip_address(text))
        return _is_public(address) or any(address in network for network in self._networks)


async def resolve(host: str) -> list[str]:
    try:
        answers = await in_thread(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ToolError(f"The host {host} cannot be found: {error}") from None
    return list(dict.fromkeys(str(where[0]) for *_, where in answers))


def _destination(address: Address) -> Address:
    """Unwrap an IPv4-mapped or NAT64 address."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: Address) -> bool:
    if address.version == 6 and address not in _IPV6_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)
