"""Brokers, nodes and clients on loopback."""

import json
import os
import pwd
import queue
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / os.environ.get("FUSEGRAD_BUILD", "build") / "bin"
RECENT_BROKER = ROOT / "build/recent/sbin/mosquitto"
PATIENCE = 20
CHANNEL = '[[channel]]\nname = "map"\nneighbors = ["*"]\ncost = "quadratic"\n'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def info(object, mean, counter=1, **more):
    cov = [[float(i == j) for j in range(len(mean))] for i in range(len(mean))]
    return {"type": "info", "object": object, "counter": counter, "mean": mean, "cov": cov} | more


def make_certificate(folder, name):
    """Returns the paths of a new key and its certificate, for 127.0.0.1."""
    key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return key, certificate


class Broker:
    def __init__(self, start, folder, settings, program=None):
        self.program = program or shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.file = folder / "mosquitto.conf"
        user = pwd.getpwuid(os.getuid()).pw_name
        self.file.write_text(f"listener {self.port} 127.0.0.1\nuser {user}\nlog_dest none\n{settings}")
        self._start = start
        self.start()

    def start(self):
        self.process = self._start(self.program, "-c", self.file)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(listens)


class Node:
    def __init__(self, start, file, metrics_port, *flags, **more):
        self.log_file = file.with_name(f"node-{metrics_port}.log")
        self.metrics_port = metrics_port
        with self.log_file.open("w") as log:
            self.process = start(BIN / "fusegrad", "serve", "--config", file, *flags, stderr=log, **more)

    def logs(self, words):
        until(lambda: words in self.log_file.read_text())
        return self

    def metrics_page(self):
        """None until the node serves it, which may be after it has connected to the broker."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.metrics_port}/metrics") as page:
                return page.read().decode()
        except urllib.error.URLError:
            return None

    def metrics(self):
        lines = [line.rsplit(" ", 1) for line in until(self.metrics_page).splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in lines}


class PlainNeighbor:
    """Nothing but mosquitto_pub and mosquitto_sub."""

    def __init__(self, start, broker, id, *flags):
        self.id = id
        self.flags = ["-h", "127.0.0.1", "-p", str(broker.port), "-V", "5", "-q", "1", *flags]
        self.payloads = queue.Queue()
        self.listener = start(
            "mosquitto_sub", *self.flags, "-t", f"fusegrad/{id}/+", "-F", "%x", lines=self.payloads
        )

        def hears_itself():
            self.publish(b"here", f"fusegrad/{id}/{id}")
            return any(line.strip() == b"here".hex() for line in list(self.payloads.queue))

        until(hears_itself)

    def publish(self, payload, topic=None):
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        command = ["mosquitto_pub", *self.flags, "-t", topic or f"fusegrad/loss/{self.id}", "-s"]
        return subprocess.run(command, input=data, capture_output=True, timeout=PATIENCE)

    def next_payload(self, wanted):
        deadline = time.monotonic() + PATIENCE
        while not wanted(payload := bytes.fromhex(self.payloads.get(timeout=PATIENCE))):
            assert time.monotonic() < deadline, "waited in vain"
        return payload

    def mode(self):
        return json.loads(self.next_payload(lambda payload: b'"control"' in payload))["command"]

    def replies(self):
        """Returns the replies in the next payload that has any."""
        found = json.loads(self.next_payload(lambda payload: b'"channel"' in payload))
        return found if isinstance(found, list) else [found]


class Client:
    """The library's own neighbour, in a process."""

    def __init__(self, start, broker, id, shards=1, format="frames"):
        self.lines = queue.Queue()
        command = [BIN / "test_neighbor", broker.url, id, str(shards), format]
        self.process = start(*command, stdin=subprocess.PIPE, lines=self.lines)
        self.applied = []

    def tell(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def wait(self):
        self.tell("wait")
        while len(words := self.lines.get(timeout=2 * PATIENCE).split()) > 1:
            self.applied.append((words[0], int(words[1]), words[2], float(words[3])))
        assert words == ["answered"]
