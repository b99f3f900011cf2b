"""Passwords, the example's access list, and TLS."""

import shutil
import subprocess

import pytest
from harness import ROOT, Broker, PlainNeighbor, info, make_certificate

LOGIN = 'period = 0.05\nuser = "loss"\n'


@pytest.fixture
def guarded(start, tmp_path):
    example = ROOT / "examples/service"
    shutil.copy(example / "acl", tmp_path)
    (tmp_path / "passwords").write_text("loss:secret\nloss.1:secret\nrobot:r\nother:o\n")
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    return Broker(start, tmp_path, (example / "mosquitto.conf").read_text())


def test_a_client_that_publishes_as_another_is_not_heard(serve, start, guarded, tmp_path):
    (tmp_path / "secret").write_bytes(b"secret\r\n")
    node = serve(guarded.url, settings=LOGIN + 'password_file = "secret"').logs("connected to")
    robot = PlainNeighbor(start, guarded, "robot", "-u", "robot", "-P", "r")
    other = PlainNeighbor(start, guarded, "other", "-u", "other", "-P", "o")
    assert b"Not authorized" in other.publish(info("forged", [1]), "fusegrad/loss/robot").stderr
    other.publish(info("claimed", [1], sender="robot"))
    assert other.replies()[0]["object"] == "claimed"
    robot.publish(info("own", [1]))
    assert [reply["object"] for reply in robot.replies()] == ["own"]
    assert node.metrics()["fusegrad_messages_total"] == 2


def test_a_shard_logs_in_under_its_own_name(serve, start, guarded, monkeypatch):
    monkeypatch.setenv("NODE_PASSWORD", "secret")
    serve(guarded.url, settings=LOGIN + 'password_env = "NODE_PASSWORD"\nshards = 2', shard=1).logs(
        "connected to"
    )
    robot = PlainNeighbor(start, guarded, "robot", "-u", "robot", "-P", "r")
    robot.publish(info("a", [1]), "fusegrad/loss.1/robot")
    assert robot.replies()[0]["gradient"] == [1]


def test_a_wrong_password_is_logged_by_its_cause_alone(serve, guarded, monkeypatch):
    monkeypatch.setenv("NODE_PASSWORD", "hunter2")
    node = serve(guarded.url, settings=LOGIN + 'password_env = "NODE_PASSWORD"').logs("Not authorized")
    assert "hunter2" not in node.log_file.read_text()


def test_a_node_that_the_access_list_silences_says_so(serve, guarded, monkeypatch):
    monkeypatch.setenv("NODE_PASSWORD", "secret")
    channel = '[[channel]]\nname = "map"\nneighbors = ["robot"]\ncost = "nll"'
    serve(guarded.url, channel, LOGIN + 'id = "misnamed"\npassword_env = "NODE_PASSWORD"').logs(
        "see its access list"
    )


def test_tls_needs_a_certificate_that_the_node_trusts(serve, start, tmp_path):
    for name in ("broker", "unrelated"):
        make_certificate(tmp_path, name)
    broker = Broker(start, tmp_path, "allow_anonymous true\ncertfile broker.crt\nkeyfile broker.key\n")
    url = broker.url.replace("mqtt", "mqtts")

    serve(url, settings='ca_file = "unrelated.crt"').logs("certificate verify failed")
    serve(url, settings='period = 0.05\nca_file = "broker.crt"').logs("connected to")
    robot = PlainNeighbor(start, broker, "robot", "--cafile", str(tmp_path / "broker.crt"))
    robot.publish(info("a", [3]))
    assert robot.replies()[0]["gradient"] == [3]
