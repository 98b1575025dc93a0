"""Which proxy leads to an API server, by the rules of Go's standard library."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from ledger.errors import LedgerError


def choose_proxy(server: Url, configured: str) -> Url | None:
    """The kubeconfig's `proxy-url`, else that of HTTPS_PROXY or HTTP_PROXY, unless NO_PROXY exempts the server."""
    if configured:
        return _parse(configured, "the kubeconfig's proxy-url")
    variable = f"{server.scheme}_proxy".upper()
    host, port = bare_host(server), server.port or (443 if server.scheme == "https" else 80)
    exempt = (rule.strip() for rule in _setting("NO_PROXY").lower().split(","))
    if not (proxy := _setting(variable)) or is_loopback(server) or any(_covers(rule, host, port) for rule in exempt):
        return None
    return _parse(proxy if "://" in proxy else f"http://{proxy}", variable)


def bare_host(url: Url) -> str:
    return (url.host or "").strip("[]")


def is_loopback(url: Url) -> bool:
    with suppress(ValueError):
        return ip_address(bare_host(url)).is_loopback
    return url.host == "localhost"


def _setting(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parse(text: str, source: str) -> Url:
    with suppress(LocationParseError):
        if (url := parse_url(text)).host and url.scheme in ("http", "https", "socks5", "socks5h"):
            return url
    # It is not quoted, since it may hold a password.
    raise LedgerError(f"{source} is not a proxy's URL: write it as http://, https:// or socks5://HOST:PORT")


def _covers(rule: str, host: str, port: int) -> bool:
    """`example.com` covers itself and the names under it, and `.example.com` only those under it."""
    name, _, only_port = rule.rpartition(":")
    if only_port.isdecimal() and (":" not in name or name.endswith("]")):
        return int(only_port) == port and _covers(name.strip("[]"), host, port)
    if rule == "*":
        return True
    with suppress(ValueError):
        address = ip_address(host)
        with suppress(ValueError):
            return address in ip_network(rule, strict=False)
        return False
    domain = rule.removeprefix("*") if rule.startswith("*.") else rule
    return bool(domain) and (host == domain or host.endswith("." + domain.removeprefix(".")))
