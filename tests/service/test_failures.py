"""The library's neighbours, with nodes and brokers that come and go."""

import signal

import pytest
from harness import PATIENCE, Client

CHANNELS = """
[[channel]]
name = "map"
neighbors = ["*"]
cost = "quadratic"

[[channel]]
name = "joint"
neighbors = ["*"]
expr = "0.5*m[0]^2"
through = "average"
"""
OBJECTS = [f"object{k}" for k in range(30)]


def publish(clients, first_round, rounds):
    for round in range(first_round, first_round + rounds):
        for client in clients:
            for object in OBJECTS:
                client.tell(f"set {object} {round}")


@pytest.mark.parametrize("victim", ["node", "broker"])
def test_after_kill_9_the_newest_are_answered_and_nothing_is_applied_twice(serve, start, broker, victim):
    node = serve(broker.url, CHANNELS).logs("connected to")
    clients = [Client(start, broker, "a"), Client(start, broker, "b", format="json")]
    publish(clients, 0, 1)
    for client in clients:
        client.wait()

    publish(clients, 1, 20)
    process = node.process if victim == "node" else broker.process
    process.kill()
    process.wait()
    publish(clients, 21, 2)
    for client in clients:
        client.tell("set last 22")
    if victim == "node":
        serve(broker.url, CHANNELS)
    else:
        broker.start()

    for client in clients:
        client.wait()
        keys = [applied[:3] for applied in client.applied]
        assert len(keys) == len(set(keys))
        newest = {object: gradient for object, _, channel, gradient in client.applied if channel == "map"}
        assert newest == dict.fromkeys([*OBJECTS, "last"], 22)


def test_a_node_answers_while_it_is_scraped_and_reloaded_and_all_end_cleanly(serve, start, broker):
    node = serve(broker.url, CHANNELS).logs("connected to")
    clients = [Client(start, broker, "a"), Client(start, broker, "b", format="json")]
    for round in range(20):
        publish(clients, round, 1)
        node.process.send_signal(signal.SIGHUP)
        node.metrics()
    for client in clients:
        client.wait()

    publish(clients, 20, 5)
    node.process.terminate()
    for client in clients:
        client.process.stdin.close()
    assert [party.process.wait(PATIENCE) for party in (node, *clients)] == [0, 0, 0]


def test_a_node_may_start_before_its_broker(serve, start, broker):
    broker.process.kill()
    broker.process.wait()
    serve(broker.url).logs("trying again")
    broker.start()
    client = Client(start, broker, "a")
    client.tell("set door 4")
    client.wait()
    assert client.applied == [("door", 1, "map", 4)]


def test_two_shards_give_the_replies_of_one_node(serve, start, broker):
    def replies(shards):
        settings = f"period = 0.05\nshards = {shards}"
        nodes = [serve(broker.url, CHANNELS, settings, shard).logs("connected to") for shard in range(shards)]
        clients = [Client(start, broker, name, shards) for name in ("a", "b", "c")]
        for number, client in enumerate(clients):
            for k, object in enumerate(OBJECTS):
                client.tell(f"set {object} {k * k + number}")
            client.wait()
        assert all(node.metrics()["fusegrad_messages_total"] > 0 for node in nodes)
        return [sorted(client.applied) for client in clients]

    alone = replies(1)
    assert ("object3", 4, "joint", pytest.approx(10 / 3)) in alone[2]
    assert replies(2) == alone
