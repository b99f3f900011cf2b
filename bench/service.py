"""Measures a node's throughput, memory and latency through a real broker: service.py BIN_DIR

The neighbour, the broker and the node all run on this machine. The node stays in gradient mode.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

USUAL_SECONDS = 4
CONFIG = """[node]
broker = "{broker}"
switch_modes = false

[[channel]]
name = "map"
neighbors = ["robot"]
cost = "nll"
"""


def peak_megabytes(process: "subprocess.Popen[str]") -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1000


def main(programs: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    broker = f"mqtt://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(*command: str | Path) -> "subprocess.Popen[str]":
            environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
            process = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
            )
            stack.callback(process.terminate)
            return process

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n"
        (folder / "mosquitto.conf").write_text(settings)
        (folder / "node.toml").write_text(CONFIG.format(broker=broker))
        start("mosquitto", "-c", folder / "mosquitto.conf")
        time.sleep(0.5)
        node = start(programs / "fusegrad", "serve", "--config", folder / "node.toml")
        time.sleep(0.5)
        print("neighbour   seconds   answered a second   node's peak (MB)")
        for kind, lengths in [("frames", (USUAL_SECONDS, 10 * USUAL_SECONDS)), ("client", (USUAL_SECONDS,))]:
            neighbor = start(programs / "fusegrad_bench_service", broker, str(lengths[-1]), kind)
            answered = 0
            for second, line in enumerate(neighbor.stdout or [], 1):
                answered += int(line)
                if second in lengths:
                    print(f"{kind:9} {second:9} {answered / second:19,.0f} {peak_megabytes(node):18.1f}")
            time.sleep(0.5)  # So that its last replies do not reach the next one.
        median, worst = subprocess.check_output(
            [programs / "fusegrad_bench_service", broker, "10", "latency"]
        ).split()
        print(f"At 10,000 a second: median {float(median)} ms, 99th percentile {float(worst)} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
