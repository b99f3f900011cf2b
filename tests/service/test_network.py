"""Large fleets, slow links and brokers with limits, on the system's Mosquitto and on a recent one."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import time

import pytest
from harness import CHANNEL, PATIENCE, info, until
from network import Fleet, SlowLink

AT_ONCE = "switch_modes = false"


def channel_for(neighbors):
    return CHANNEL.replace('["*"]', str([f"robot{k}" for k in range(neighbors)]))


@pytest.fixture
def fleet_on():
    fleets = []
    yield lambda broker: fleets.append(Fleet(broker)) or fleets[-1]
    for fleet in fleets:
        fleet.close()


@pytest.fixture
def slowed():
    links = []
    yield lambda broker: links.append(SlowLink(broker.port, 0.05)) or links[-1].url
    for link in links:
        link.server.close()


@pytest.mark.parametrize("slow", [False, True])
def test_a_burst_from_3000_neighbours_is_answered_in_full(serve, broker_with, fleet_on, slowed, slow):
    fleet = fleet_on(broker := broker_with())
    serve(slowed(broker) if slow else broker.url).logs("connected to")
    for k in range(3000):
        fleet.send(f"robot{k}", info("door", [k]), qos=1)
    replies = {reply["to"]: reply["gradient"] for reply in fleet.gradients(3000)}
    assert replies == {f"robot{k}": [k] for k in range(3000)}


@pytest.mark.parametrize(
    ("limit", "most", "own"),
    [("max_packet_size 20000", 20000, ""), ("message_size_limit 9000", 9000, "max_payload = 9000")],
)
def test_replies_are_cut_to_the_brokers_limit(serve, broker_with, fleet_on, limit, most, own):
    fleet = fleet_on(broker := broker_with(limit))
    node = serve(broker.url, settings=f"period = 0.3\n{own}").logs("connected to")
    for k in range(0, 800, 20):
        fleet.send("robot", [info(str(k + j), [0.1234567] * 6) for j in range(20)])
    assert len(fleet.gradients(800)) == 800
    assert max(fleet.sizes) <= most
    assert node.log_file.read_text().count("connected to") == 1


def test_a_limit_that_the_broker_does_not_state_is_found_and_the_loss_counted(serve, broker_with, fleet_on):
    fleet = fleet_on(broker := broker_with("message_size_limit 20000"))
    node = serve(broker.url, settings=AT_ONCE).logs("connected to")
    request = [info(str(k), [1]) for k in range(250)]

    def is_answered():
        fleet.send("robot", request)
        time.sleep(0.2)
        return len({reply["object"] for reply in fleet.of_type("gradient")}) == len(request)

    until(is_answered)
    lost = [node.metrics()[f'fusegrad_dropped_total{{reason="{why}"}}'] for why in ("refused", "unsent")]
    assert sum(lost) > 0
    assert node.logs("did not pass the broker").log_file.read_text().count("connected to") <= 3


def test_a_reply_overtakes_announcements_and_every_neighbour_still_gets_one(
    serve, broker_with, fleet_on, slowed
):
    fleet = fleet_on(broker := broker_with())
    serve(slowed(broker), channel_for(8000), AT_ONCE).logs("connected to")
    fleet.send("robot7", info("door", [1]))
    until(lambda: len({item["to"] for item in fleet.of_type("control")}) == 8000)
    assert [item["type"] for item in fleet.heard].index("gradient") < 4000


@pytest.mark.parametrize(
    "setting", ["allow_zero_length_clientid false", "max_qos 0", "retain_available false"]
)
def test_a_strict_broker_serves(serve, broker_with, fleet_on, setting):
    fleet = fleet_on(broker := broker_with(setting))
    serve(broker.url).logs("connected to")
    fleet.send("robot", info("door", [1]))
    assert fleet.gradients(1)[0]["gradient"] == [1]
    until(lambda: fleet.of_type("control"))


def test_two_nodes_with_one_id_both_say_so(serve, broker):
    for node in [serve(broker.url).logs("connected to") for _ in range(2)]:
        assert node.logs("another node runs under this id").metrics()["fusegrad_twins_total"] > 0


def test_a_dead_nodes_mode_is_not_retained(serve, broker_with):
    broker = broker_with()
    node = serve(broker.url, channel_for(1)).logs("connected to")
    command = [
        "mosquitto_sub",
        "-h",
        "127.0.0.1",
        "-p",
        str(broker.port),
        "-t",
        "fusegrad/robot0/+",
    ]

    def late_joiner_hears():
        return subprocess.run([*command, "-C", "1", "-W", "1"], capture_output=True).stdout

    until(late_joiner_hears)
    node.process.kill()
    until(lambda: not late_joiner_hears())


def test_a_frozen_broker_does_not_hold_up_the_end(serve, broker):
    node = serve(broker.url, channel_for(2000)).logs("connected to")
    broker.process.send_signal(signal.SIGSTOP)
    time.sleep(0.3)
    node.process.terminate()
    assert node.process.wait(PATIENCE) == 0


def test_it_connects_with_many_files_open(serve, broker, fleet_on):
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    fleet, files = fleet_on(broker), [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
    try:
        serve(broker.url, pass_fds=files).logs("connected to")
    finally:
        for file in files:
            os.close(file)
    fleet.send("robot", info("door", [1]))
    assert fleet.gradients(1)


def test_a_refused_login_is_logged_once(serve, broker_with):
    node = serve(broker_with("allow_anonymous false").url).logs("Not authorized")
    time.sleep(1)
    assert len(node.log_file.read_text().splitlines()) == 1
    assert node.metrics()["fusegrad_connected"] == 0


def test_metrics_on_ipv6_are_served_or_the_cause_is_named(serve, broker):
    node = serve(broker.url, settings='metrics_host = "::1"').logs("connected to")

    def is_served():
        with contextlib.suppress(OSError), socket.create_connection(("::1", node.metrics_port)):
            return True

    until(lambda: is_served() or "without IPv6" in node.log_file.read_text())


@pytest.mark.parametrize("bad", ["object,mean_0\n", "object,mean_0\ndoor,nan\n"])
def test_sighup_keeps_good_targets(serve, broker, fleet_on, tmp_path, bad):
    (tmp_path / "survey.csv").write_text("object,mean_0\ndoor,1\n")
    fleet, node = fleet_on(broker), serve(broker.url, CHANNEL + 'target = "survey.csv"').logs("connected to")
    (tmp_path / "survey.csv").write_text(bad)
    node.process.send_signal(signal.SIGHUP)
    node.logs("keeping the old targets")
    fleet.send("robot", info("door", [5]))
    assert fleet.gradients(1)[0]["gradient"] == [4]


MOVING = """
[[channel]]
name = "live"
neighbors = ["*"]
names = ["x", "y"]
motion = "random-walk"
process_noise = 1
expire_after = 10
through = "information"
cost = "trace"
publish = "fused"
"""


def test_json_carries_times_and_poses_and_brings_back_the_fused_estimate(serve, broker, fleet_on):
    fleet = fleet_on(broker)
    serve(broker.url, MOVING, AT_ONCE).logs("connected to")
    fleet.send("a", info("cart", [0, 0], time=0))
    fleet.gradients(1)
    fleet.send("b", info("cart", [1, 0], time=1, pose=[2, 0, 0]))
    assert "grad_time" in fleet.gradients(2)[1]
    fused = until(lambda: fleet.of_type("info")[1:])[0]
    assert (fused["to"], fused["time"], fused["mean"]) == ("b", 1, pytest.approx([2, 0]))
