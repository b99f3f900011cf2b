"""Brokers that end connections or never answer. Mosquitto cannot be made to, so a small one stands in."""

import contextlib
import socket
import threading

import pytest
from harness import PATIENCE, until

CONNECT, PUBLISH, SUBSCRIBE = 1, 3, 8
QUOTA_EXCEEDED = 0x97


class StrictBroker:
    """Ends a connection that subscribes to `$SYS`, as AWS IoT does, or else each with `reason`."""

    def __init__(self, reason=None):
        self.server, self.reason, self.connections = socket.create_server(("127.0.0.1", 0)), reason, []
        self.url = f"mqtt://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                with self.server.accept()[0] as link, link.makefile("rb") as stream:
                    self.connections.append([])
                    with contextlib.suppress(ConnectionError):
                        self._serve(link, stream)

    def _serve(self, link, stream):
        while first := stream.read(1):
            size, shift = 0, 0
            while (digit := stream.read(1)[0]) >= 128:
                size, shift = size + (digit - 128 << shift), shift + 7
            kind, body = first[0] >> 4, stream.read(size + (digit << shift))
            self.connections[-1].append(kind)
            if kind == CONNECT:
                link.sendall(b"\x20\3\0\0\0")
            elif kind == SUBSCRIBE and b"$SYS" in body:
                return
            elif kind == SUBSCRIBE and self.reason:
                link.sendall(bytes([0xE0, 2, self.reason, 0]))
            elif kind == SUBSCRIBE:
                link.sendall(b"\x90\4" + body[:2] + b"\0\1")


def test_a_broker_that_forbids_sys_topics_keeps_the_second_connection(serve):
    broker = StrictBroker()
    with broker.server:
        serve(broker.url).logs("seems not to allow $SYS")
        until(lambda: len(broker.connections) == 2 and PUBLISH in broker.connections[1])
        assert [kinds.count(SUBSCRIBE) for kinds in broker.connections] == [2, 1]


def test_a_brokers_reason_for_disconnecting_is_logged(serve, monkeypatch):
    # At a broker's DISCONNECT, libmosquitto 2.0.11 unlocks a mutex of its own that it does not hold.
    monkeypatch.setenv("TSAN_OPTIONS", "report_mutex_bugs=0", prepend=":")
    broker = StrictBroker(QUOTA_EXCEEDED)
    with broker.server:
        serve(broker.url).logs("the broker ended the connection: Quota exceeded")


@pytest.fixture
def deaf_url():
    """A port whose queue of connections is full, so that the next attempt gets no answer at all."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as server,
        socket.create_connection(server.getsockname()),
    ):
        yield f"mqtt://127.0.0.1:{server.getsockname()[1]}"


def test_a_node_stops_while_its_host_does_not_answer(serve, deaf_url):
    node = serve(deaf_url)

    def has_started():
        with contextlib.suppress(OSError):
            return node.metrics()

    until(has_started)
    node.process.terminate()
    assert node.process.wait(PATIENCE) == 0
