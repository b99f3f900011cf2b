import subprocess
import threading

import pytest
from harness import CHANNEL, RECENT_BROKER, Broker, Node, free_port


@pytest.fixture
def no_races(tmp_path, monkeypatch):
    """Fails a test in which TSan reports. A process that is killed at the end has no exit code to say so."""
    monkeypatch.setenv("TSAN_OPTIONS", f"log_path={tmp_path}/tsan", prepend=":")
    yield
    if reports := [file.read_text() for file in tmp_path.glob("tsan.*")]:
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture
def start(tmp_path, no_races):
    """Starts a process that ends with the test. `lines` is a queue for what it prints."""
    started = []

    def start_one(*command, lines=None, **more):
        output = None if lines is None else subprocess.PIPE
        process = subprocess.Popen(command, cwd=tmp_path, stdout=output, text=True, **more)
        started.append(process)
        if lines is not None:
            threading.Thread(target=lambda: [lines.put(line) for line in process.stdout], daemon=True).start()
        return process

    yield start_one
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def broker(start, tmp_path):
    return Broker(start, tmp_path, "allow_anonymous true\nset_tcp_nodelay true\n")


@pytest.fixture(params=["system", "recent"])
def broker_with(request, start, tmp_path):
    if request.param == "recent" and not RECENT_BROKER.exists():
        pytest.skip("needs a recent Mosquitto, which `make test-recent` installs")
    program = RECENT_BROKER if request.param == "recent" else None
    return lambda settings="": Broker(start, tmp_path, f"allow_anonymous true\n{settings}\n", program)


@pytest.fixture
def serve(start, tmp_path):
    def serve_one(url, channels=CHANNEL, settings="period = 0.05", shard=0, **more):
        port = free_port()
        file = tmp_path / f"node-{port}.toml"
        file.write_text(f'[node]\nbroker = "{url}"\nmetrics_port = {port - shard}\n{settings}\n{channels}')
        return Node(start, file, port, "--shard", str(shard), **more)

    return serve_one
