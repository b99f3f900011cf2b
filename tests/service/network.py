"""A slow link, and one connection that speaks for a whole fleet."""

import contextlib
import json
import queue
import socket
import threading
import time

import paho.mqtt.client as mqtt
from harness import until


class SlowLink:
    """A proxy on loopback that delays each way by half a round trip."""

    def __init__(self, port, round_trip):
        self.server, self.delay = socket.create_server(("127.0.0.1", 0)), round_trip / 2
        self.url = f"mqtt://127.0.0.1:{self.server.getsockname()[1]}"
        self._thread(self._accept, port)

    @staticmethod
    def _thread(work, *arguments):
        def run():
            with contextlib.suppress(OSError):
                work(*arguments)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self, port):
        while True:
            ends = self.server.accept()[0], socket.create_connection(("127.0.0.1", port))
            for source, sink in ends, ends[::-1]:
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                under_way = queue.Queue()
                self._thread(self._read, source, under_way)
                self._thread(self._write, under_way, sink)

    def _read(self, source, under_way):
        while data := source.recv(1 << 16):
            under_way.put((time.monotonic() + self.delay, data))
        under_way.put(None)

    @staticmethod
    def _write(under_way, sink):
        for due, data in iter(under_way.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Fleet:
    """`heard` has each message from the node, with its receiver."""

    def __init__(self, broker):
        self.heard, self.sizes, subscribed = [], [], threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "fleet", protocol=mqtt.MQTTv5)
        self.client.max_inflight_messages = 0  # A burst must not wait behind what the node announces.
        self.client.on_message = self._hear
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect("127.0.0.1", broker.port)
        self.client.subscribe("fusegrad/+/loss")
        self.client.loop_start()
        until(subscribed.is_set)

    def _hear(self, _client, _data, message):
        found = json.loads(message.payload)
        self.sizes.append(len(message.payload))
        receiver = message.topic.split("/")[1]
        self.heard += [item | {"to": receiver} for item in (found if isinstance(found, list) else [found])]

    def send(self, sender, payload, qos=0):
        self.client.publish(f"fusegrad/loss/{sender}", json.dumps(payload), qos)

    def of_type(self, kind):
        return [item for item in self.heard if item["type"] == kind]

    def gradients(self, count):
        until(lambda: len(self.of_type("gradient")) >= count)
        return self.of_type("gradient")

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
