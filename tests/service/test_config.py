"""The configuration file, and `gradients --config`."""

import csv
import subprocess

import pytest
from harness import BIN

GOOD = """[node]
id = "loss"
period = 3

[[channel]]
name = "map"
neighbors = ["a", "b"]
cost = "quadratic"
"""
MESSAGES = "sender,object,counter,mean_0,cov_0_0\na,door,1,3,1\nb,door,1,5,1\nc,door,1,100,1\n"


@pytest.fixture
def run(tmp_path):
    def run_one(config, command="gradients messages.csv", messages=MESSAGES):
        (tmp_path / "site").mkdir(exist_ok=True)
        (tmp_path / "site/node.toml").write_bytes(config.encode())
        (tmp_path / "site/survey.csv").write_text("object,mean_0\ndoor,1\n")
        (tmp_path / "messages.csv").write_text(messages)
        arguments = [BIN / "fusegrad", *command.split(), "--config", "site/node.toml"]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=20)

    return run_one


def gradients_in(result):
    rows = csv.DictReader(result.stdout.splitlines())
    return [(row["receiver"], row["channel"], float(row["grad_mean_0"])) for row in rows]


def test_a_file_of_messages_gets_the_replies_of_each_senders_channels(run):
    more = """target = "survey.csv"
weight = 10

[[channel]]
name = "joint"
mode = "future"
neighbors = ["b", "a"]
expr = "price*m[0]^2"
set = { price = 0.5 }
through = "average"
min-variance = 2

[[channel]]
name = "silent"
mode = "past"
neighbors = ["a"]
"""
    result = run("\ufeff" + (GOOD + more).replace("\n", "\r\n"))
    assert gradients_in(result) == [("a", "map", 20), ("a", "joint", 2), ("b", "map", 40), ("b", "joint", 2)]
    assert "3 rows read: 2 answered, 0 superseded, 1 set aside (1 unknown-sender)" in result.stderr
    assert result.returncode == 0


def test_a_senders_own_channel_outranks_anyones(run):
    anyone = '[[channel]]\nname = "map"\nneighbors = ["*"]\ncost = "quadratic"\nweight = -1\n'
    assert gradients_in(run(GOOD + anyone)) == [("a", "map", 3), ("b", "map", 5), ("c", "map", -100)]


def test_a_channel_that_keeps_all_changes_no_other_channels_groups(run):
    joint = GOOD + 'through = "average"\n'
    other = '[[channel]]\nname = "all"\nneighbors = ["a", "b"]\ncost = "quadratic"\nkeep = "all"\n'
    row = '{{"sender": "{}", "object": "door", "counter": {}, "mean": {}, "cov": {}}}\n'.format
    # The member whose key came first sets the group's dimension.
    messages = row("a", 1, [1], [[1]]) + row("b", 1, [5, 5], [[1, 0], [0, 1]]) + row("a", 2, [3], [[1]])
    for config in joint, joint + other:
        assert [own for own in gradients_in(run(config, messages=messages)) if own[1] == "map"] == [
            ("a", "map", 3)
        ]


def test_a_row_that_one_channel_rejects_is_set_aside_once_and_still_gets_the_others(run):
    strict = '[[channel]]\nname = "NAME"\nneighbors = ["a"]\ncost = "logdet"\n'
    result = run(
        GOOD + strict.replace("NAME", "x") + strict.replace("NAME", "y"),
        messages=MESSAGES.replace("3,1", "3,0"),
    )
    assert gradients_in(result) == [("a", "map", 3), ("b", "map", 5)]
    assert "messages.csv:2: not-positive-definite: on channel 'x'" in result.stderr
    assert "1 answered, 0 superseded, 2 set aside" in result.stderr
    assert result.returncode == 3


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("period", "perod", ':3: unknown key "perod"; the keys here are id, broker, period'),
        ("= 3", '= "3"', ":3: period: expected a number"),
        ("= 3", "= nan", ":3: period: expected a value from 0.001"),
        ("= 3", "= 3,", ":3: Error while parsing"),
        ("period = 3", "shards = 1.5", ":3: shards: expected a whole number"),
        ("period = 3", 'backend = "tpu"', ":3: backend: there is no back end named 'tpu'"),
        ("period = 3", 'broker = "mqtt://me:secret@127.0.0.1"', ":3: broker: a broker is written"),
        ("period = 3", 'ca_file = "ca.crt"', ":3: certificates are for TLS"),
        ("period = 3", 'password_file = "secret"', ":3: a password needs a user"),
        ('"loss"', '"loss/#"', ":2: id: a topic cannot carry"),
        ('"b"', '"b+"', ":7: neighbors: a topic cannot carry the id 'b+'"),
        ('["a", "b"]', '"a"', ":7: neighbors: expected a list"),
        ("[[channel]]", "[channel]", ":5: a node needs at least one [[channel]]"),
        ('name = "map"', "", ":5: this channel needs the key name"),
        ('cost = "quadratic"', "", ":5: a probe channel needs cost or expr"),
        ("quadratic", "quadric", ":8: cost: there is no cost named 'quadric'"),
        ('cost = "quadratic"', 'expr = "S + m"', ":8: expr: column 3: cannot take a matrix plus a vector"),
        ('"quadratic"', '"huber"\nset = { nu = 1 }', ":9: set: huber has no parameter 'nu'"),
        ('"quadratic"', '"nll"\nmode = "now"', ':9: mode: "now" is not one of future, past, probe'),
        ('"quadratic"', '"nll"\ngate = 95', ":9: gate: the gate is a probability"),
        ('"quadratic"', '"nll"\nweights = "trace"', ":9: weights: only intersection"),
    ],
)
def test_a_wrong_key_or_value_is_named_with_its_line(run, old, new, words):
    result = run(GOOD.replace(old, new))
    assert result.returncode == 1
    assert "site/node.toml" + words in result.stderr
    assert "secret@" not in result.stderr


@pytest.mark.parametrize(
    ("config", "command", "words"),
    [
        (GOOD, "gradients messages.csv --gate 0.9", "excludes"),
        (GOOD + 'target = "survey.csv"', "gradients messages.csv -o site/survey.csv", "is an input"),
        (GOOD, "gradients messages.csv -o site/node.toml", "is an input"),
        (GOOD, "serve --shard 1", "--shard must be from 0 to 0"),
        (GOOD.replace("period", "shards"), "serve", "--shard must be from 0 to 2"),
    ],
)
def test_flags_that_do_not_fit_the_file_are_wrong_usage(run, config, command, words):
    result = run(config, command)
    assert result.returncode == 2
    assert words in result.stderr
