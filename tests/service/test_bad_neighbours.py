"""One neighbour spoils nobody else's reply, and what cannot be answered is rejected and counted."""

import pytest
from harness import CHANNEL, PATIENCE, info, until
from network import Fleet

FUSING = CHANNEL + 'through = "information"\nmax_age = 60\n'
MOVING = FUSING + 'motion = "random-walk"\nprocess_noise = 1\nexpire_after = 5\n'


@pytest.fixture
def ask(broker):
    """Sends a payload as some sender, and returns the replies to it."""
    fleet = Fleet(broker)

    def send(sender, payload):
        def replies():
            return [item for item in fleet.heard[before:] if item["to"] == sender and "channel" in item]

        before = len(fleet.heard)
        fleet.send(sender, payload)
        until(lambda: len(replies()) >= (len(payload) if isinstance(payload, list) else 1))
        return replies() if isinstance(payload, list) else replies()[0]

    yield send
    fleet.close()


def rejected(node):
    return sum(value for name, value in node.metrics().items() if name.startswith("fusegrad_rejects_total"))


def test_a_reply_on_a_group_says_how_many_members_it_had(serve, broker, ask):
    serve(broker.url, FUSING).logs("connected to")
    assert [ask(sender, info("door", [1]))["members"] for sender in "abc"] == [1, 2, 3]


@pytest.mark.parametrize("ahead", [18, 1e9])
def test_a_clock_that_is_far_ahead_makes_nobody_expire(serve, broker, ask, ahead):
    serve(broker.url, MOVING).logs("connected to")
    ask("a", info("door", [2], time=100))
    ask("fast", info("door", [50], time=100 + ahead))
    reply = ask("b", info("door", [4], time=100))
    assert (reply["members"], reply["cost"]) == (2, pytest.approx(4.5))


@pytest.mark.parametrize("absurd", [{"mean": [1e300]}, {"cov": [[1e-300]]}])
def test_absurd_numbers_are_rejected_and_spoil_no_group(serve, broker, ask, absurd):
    node = serve(broker.url, FUSING).logs("connected to")
    ask("a", info("door", [2]))
    assert ask("broken", info("door", [9]) | absurd)["reason"] == "not-finite"
    assert ask("b", info("door", [4]))["cost"] == pytest.approx(4.5)
    until(lambda: rejected(node) == 1)


def test_the_first_neighbours_dimension_does_not_shut_out_the_rest(serve, broker, ask):
    serve(broker.url, FUSING).logs("connected to")
    ask("odd", info("door", [1, 2, 3]))
    ask("a", info("door", [2]))
    assert ask("b", info("door", [4]))["cost"] == pytest.approx(4.5)


def test_a_crowd_of_vague_estimates_costs_only_its_sender(serve, broker, ask):
    serve(broker.url, FUSING + "associate = 0.999\n").logs("connected to")
    posts = [info(f"p{k}", [100 * k]) for k in range(6000)]
    ask("a", posts)
    crowd = ask("vague", [info(f"v{k}", [k]) | {"cov": [[1e12]]} for k in range(6000)])
    assert {reply.get("reason") for reply in crowd} == {"gated"}
    reply = ask("b", info("mine", [102]))
    assert (reply["members"], reply["cost"]) == (2, pytest.approx(101**2 / 2))


def test_a_messages_own_names_and_pose_are_used_or_rejected(serve, broker, ask):
    serve(
        broker.url,
        CHANNEL.replace('"*"', '"plain"')
        + CHANNEL.replace('"*"', '"named"').replace("map", "xy")
        + 'names = "x,y"\n',
    ).logs("connected to")
    for counter, more in enumerate([{"pose": [3, 0, 0]}, {"names": "range,bearing"}], 1):
        assert ask("plain", info("door", [1, 0], counter, **more))["reason"] == "dimension-mismatch"
    assert ask("named", info("door", [1, 0], 1, names=["y", "x"]))["reason"] == "dimension-mismatch"
    assert ask("named", info("door", [1, 0], 2, names=["x", "y"], pose=[3, 0, 0]))["cost"] == 8


def test_a_robust_channel_leaves_out_an_outlier(serve, broker, ask):
    serve(broker.url, FUSING.replace("information", "robust") + 'names = "x"\n').logs("connected to")
    for sender, x in ("a", 2), ("b", 3), ("wild", 500):
        reply = ask(sender, info("door", [x]))
    assert reply["reason"] == "gated"
    assert ask("c", info("door", [4]))["cost"] == pytest.approx(4.5)


def test_a_counter_that_restarted_hides_no_newer_message(serve, broker, ask):
    serve(broker.url, FUSING).logs("connected to")
    ask("a", info("door", [2], counter=900, time=1))
    assert ask("a", info("door", [4], counter=1, time=2))["cost"] == 8


@pytest.mark.parametrize("rows", ["", "door,nan,1\n", "door,1,-1\n"])
def test_a_bad_target_stops_the_start(serve, broker, tmp_path, rows):
    (tmp_path / "t.csv").write_text("object,mean_0,var_0\n" + rows)
    node = serve(broker.url, CHANNEL + 'target = "t.csv"\n')
    assert node.process.wait(PATIENCE) == 1
    node.logs("t.csv")


def test_a_password_for_another_host_needs_tls_or_leave(serve, monkeypatch):
    monkeypatch.setenv("NODE_PASSWORD", "secret")
    node = serve("mqtt://broker.invalid", settings='user = "loss"\npassword_env = "NODE_PASSWORD"')
    assert node.process.wait(PATIENCE) != 0
    node.logs("allow_cleartext_password")
