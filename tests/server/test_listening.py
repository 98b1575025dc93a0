"""Which clients reach the socket of `serve` and `web`."""

import errno
import socket

import pytest

from ledger.errors import LedgerError
from ledger.server.listening import Address


def reaches(listener, host):
    listener.listen()
    try:
        socket.create_connection((host, listener.getsockname()[1]), timeout=5).close()
    except ConnectionRefusedError:
        return False
    return True


@pytest.fixture
def ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")


@pytest.mark.parametrize(("host", "over_ipv4", "over_ipv6"), [("::", 1, 1), ("0.0.0.0", 1, 0), ("::1", 0, 1)])
def test_only_two_colons_mean_both_families(ipv6, monkeypatch, host, over_ipv4, over_ipv6):
    class SingleStackByDefault(socket.socket):
        """As on Windows, or with net.ipv6.bindv6only."""

        def __init__(self, *args):
            super().__init__(*args)
            if self.family == socket.AF_INET6:
                self.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)

    monkeypatch.setattr(socket, "socket", SingleStackByDefault)
    with Address.resolve(host, 0).bind() as listener:
        assert (reaches(listener, "127.0.0.1"), reaches(listener, "::1")) == (over_ipv4, over_ipv6)


def test_with_no_ipv6_it_listens_on_ipv4_unless_an_address_was_named(monkeypatch):
    class WithoutIPv6(socket.socket):
        def __init__(self, family, *args):
            if family == socket.AF_INET6:
                raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")
            super().__init__(family, *args)

    monkeypatch.setattr(socket, "socket", WithoutIPv6)
    with Address.resolve("::", 0).bind() as listener:
        assert reaches(listener, "127.0.0.1")
    with pytest.raises(LedgerError, match="cannot listen on ::1 port 0: Address family not supported"):
        Address.resolve("::1", 0).bind()


def test_a_port_that_is_taken_in_one_family_is_an_error(ipv6):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as other, pytest.raises(LedgerError, match="in use"):
        Address.resolve("::", other.getsockname()[1]).bind()
