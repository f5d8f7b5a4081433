"""No test here can reach anything but its own server: see the fixture `net`."""

import socket
import threading

import ddgs
import pytest

from tools.web.network import ARTICLE, SITE, Net


@pytest.fixture(autouse=True)
def net(monkeypatch):
    """Whatever address is dialled, guard or no guard, the socket connects to this test's server."""
    net, really_connect = Net(), socket.socket.connect

    def connect(sock, address):
        net.dialled.append(address[0])
        if sock.family != socket.AF_INET or address[0] in net.down:
            raise ConnectionRefusedError
        really_connect(sock, net.server_address)

    monkeypatch.setattr(socket, "getaddrinfo", net.resolve)
    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket.socket, "connect_ex", connect)
    threading.Thread(target=net.serve_forever, args=[0.005], daemon=True).start()
    net.serve("/ferry/", ARTICLE)
    yield net
    net.closing.set()
    net.shutdown()
    net.server_close()


@pytest.fixture(autouse=True)
def engine(monkeypatch):
    """In place of ddgs, whose sockets are not Python's."""

    class Stub:
        results = ({"title": "Ferry", "href": f"{SITE}/ferry/", "body": "To Oster."},)

        def text(self, query, *, max_results):
            Stub.asked = query
            if isinstance(self.results, Exception):
                raise self.results
            return list(self.results)

    monkeypatch.setattr(ddgs, "DDGS", Stub)
    return Stub
