"""The list of allowed hosts, and which addresses a name on that list may lead to."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
DEFAULT_PORTS = {"http": 80, "https": 443}
_ENTRY = r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?)(?::(\d{1,5}))?"
_GLOBAL_UNICAST, _NAT64 = ipaddress.ip_network("2000::/3"), ipaddress.ip_network("64:ff9b::/96")
# `is_global` is true for these in some versions of Python. The first is Azure's host endpoint.
_NOT_PUBLIC = ("168.63.129.16/32", "192.0.0.0/24", "2002::/16")


class Host(NamedTuple):
    """One entry of the list."""

    name: str  # a name, "*." and a name, or an address
    port: int | None  # None stands for 80 and 443

    @classmethod
    def parse(cls, entry: object) -> "Host":
        found = re.fullmatch(_ENTRY, entry.lower(), re.ASCII) if isinstance(entry, str) else None
        if found and 0 < int(found[3] or 1) < 1 << 16:
            with contextlib.suppress(ValueError):
                name = found["name"] or str(ipaddress.IPv6Address(found["ipv6"]))
                return cls(name, int(found[3]) if found[3] else None)
        raise ValueError(
            f"{entry!r} is not a host. Write it in ASCII, with no scheme and no path, as in "
            "api.example.com, *.example.org, 127.0.0.1:8080 or [::1]:8080."
        )

    def covers(self, name: str, port: int) -> bool:
        if port not in ([self.port] if self.port else DEFAULT_PORTS.values()):
            return False
        if self.name.startswith("*."):
            return name.endswith(self.name[1:]) and as_address(name) is None
        return name == self.name


def is_listed(hosts: Iterable[Host], name: str, port: int) -> bool:
    return any(host.covers(name, port) for host in hosts)


def as_address(name: str) -> Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_public(address: Address) -> bool:
    """Return whether the address is on the internet, and so not on this machine or its network."""
    if address in _NAT64:  # a gateway passes the connection on to the IPv4 address inside
        return is_public(ipaddress.IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    is_special = any(address in ipaddress.ip_network(network) for network in _NOT_PUBLIC)
    return address.is_global and not address.is_multicast and not is_special
