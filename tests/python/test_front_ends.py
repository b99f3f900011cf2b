"""The same jobs through the command, pandas, Polars, Arrow, Dask and the node give the same bits."""

import io
import json
import subprocess
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import BUILD

import fusegrad as fg

EXACT = {"float_precision": "round_trip"}
POSED = {"poses": "poses.csv"}
PREPROCESSING = {**POSED, "senders": "senders.csv"}
MOVING = {**PREPROCESSING, "motion": "random-walk", "process_noise": 0.01}
SURVEYED = {"cost": "nll", "target": "survey.csv"}
JOINT = {**SURVEYED, "through": "information"}

#: Each is a function of the package, and its keywords. The flags and the keys of a file have the same names.
JOBS = {
    "alone": ("gradients", {**SURVEYED, **POSED, "gate": 0.999}),
    "expression": ("gradients", {"expr": "k*kl", "params": {"k": 2}, "keep": "all", **PREPROCESSING}),
    "through": ("gradients", {**JOINT, **PREPROCESSING}),
    "within": ("gradients", {**JOINT, **PREPROCESSING, "keep": "all", "within": "intersection"}),
    "moving": ("gradients", {**JOINT, **MOVING}),
    "every": ("gradients", {**JOINT, **MOVING, "every": 2.5}),
    "association": ("gradients", {**JOINT, **POSED, "associate": 0.999}),
    "innovation": ("gradients", {"cost": "innovation", **MOVING}),
    "fuse": ("fuse", {"rule": "intersection", "weights": "trace", "precision": "f32", **PREPROCESSING}),
    "fuse by sender": ("fuse", {"rule": "mixture", "by": "sender", "keep": "all", "axes": ["range"]}),
    "fuse within": ("fuse", {"rule": "information", "keep": "all", "within": "average", **PREPROCESSING}),
    "fuse at": ("fuse", {"rule": "information", "at": 6.5, **MOVING}),
    "fuse every": ("fuse", {"rule": "information", "every": 2, "max_age": 5, **MOVING}),
    "fuse scenes": ("fuse", {"rule": "information", "associate": 0.999, "scene": "scan", **POSED}),
    "track": ("track", {"smooth": True, **MOVING}),
    "track every": ("track", {"every": 2, **MOVING}),
    "to_common": ("to_common", PREPROCESSING),
    "associate": ("associate", {"gate": 0.999, "scene": "scan", **POSED}),
}
ON_A_NODE = "alone", "expression", "through", "within", "moving", "every", "association"
CHANNEL = fg.LossChannel("map", fg.FuturePastProbe.PROBE)


@pytest.fixture
def fleet(tmp_path, monkeypatch, rng):
    """Three robots see six posts in five scans. One post has no target, and one row a negative variance."""
    monkeypatch.chdir(tmp_path)
    posts = np.c_[np.arange(6) * 4.0, rng.uniform(8, 12, 6)]
    poses = [(f"r{k}", time, 9.0 * k + 0.1 * time, 0.0, 0.3) for k in range(3) for time in (-1.0, 11.0)]
    rows = []
    for scan, k, post in np.ndindex(5, 3, 6):
        time = 2.5 * scan - 0.25 * k
        east, north = posts[post] - (9.0 * k + 0.1 * time, 0) + rng.normal(0, 0.05, 2)
        sighting = np.hypot(east, north), np.arctan2(north, east) - 0.3
        rows.append((f"r{k}", f"post{post}", scan + 1, time, scan, *sighting, 0.01, 0.0001))
    columns = "sender object counter time scan range bearing var_range var_bearing"
    messages = pd.DataFrame(rows, columns=columns.split())
    messages.loc[messages.index[-1], "var_range"] = -1
    messages.to_csv("messages.csv", index=False)
    pd.DataFrame(poses, columns=["sender", "time", "x", "y", "yaw"]).to_csv("poses.csv", index=False)
    survey = {"object": [f"post{k}" for k in range(1, 6)], "x": posts[1:, 0], "y": posts[1:, 1]}
    pd.DataFrame(survey | {"var_x": 0.01, "var_y": 0.01}).to_csv("survey.csv", index=False)
    (tmp_path / "senders.csv").write_text("sender,scale,bias_range,delay\nr1,2,0.02,0.125\nr2,3,,\n")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fg.SetAsideWarning)
        yield messages


def command(*words):
    """Returns the results and the rejects."""
    arguments = [BUILD / "bin/fusegrad", *map(str, words), "--rejects", "rejects.csv"]
    done = subprocess.run(arguments, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.BytesIO(done.stdout), **EXACT), pd.read_csv("rejects.csv")


def by_flags(job, file="messages.csv"):
    function, options = job
    words = ["transform" if function == "to_common" else function, file]
    for name, value in options.items():
        if name == "params":
            words += [word for pair in value.items() for word in ("--set", "{}={}".format(*pair))]
        else:
            words += ["--" + name.replace("_", "-"), *([] if value is True else np.ravel(value))]
    return command(*words)


def assert_as_the_command(got, job, left_out=()):
    want, rejects = by_flags(job)
    used, want = got[got.status == "ok"], want.drop(columns=list(left_out))
    if job[1].get("precision") == "f32":  # The command prints the fewest digits that float32 needs.
        narrow = {name: np.float32 for name in want if name.startswith("cov_")}
        used, want = used.astype(narrow), want.astype(narrow)
    assert len(want) >= 3
    assert sorted(used[want.columns].to_numpy().tolist()) == sorted(want.to_numpy().tolist())
    if "counter" in got:
        sender = got["receiver" if "receiver" in got else "sender"]
        faults = set(zip(sender, got.object, got.counter, got.status, strict=True))
        listed = set(zip(rejects.sender, rejects.object, rejects.counter, rejects.reason, strict=True))
        assert {fault for fault in faults if fault[3] != "ok"} == listed


def as_tables(options, convert):
    """The files beside the messages become tables in memory too."""
    is_file = {name: str(value).endswith(".csv") for name, value in options.items()}
    return {
        name: convert(pd.read_csv(own, **EXACT)) if is_file[name] else own for name, own in options.items()
    }


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.table], ids=["pandas", "Polars", "Arrow"]
)
@pytest.mark.parametrize("name", JOBS)
def test_a_table_gives_what_the_command_does(fleet, name, convert):
    function, options = JOBS[name]
    table = convert(fleet)
    got = getattr(fg, function)(table, **as_tables(options, convert))
    assert type(got) is type(table)
    assert_as_the_command(got if isinstance(got, pd.DataFrame) else got.to_pandas(), JOBS[name])


@pytest.mark.parametrize("name", JOBS)
def test_dask_gives_what_the_command_does(fleet, name):
    function, options = JOBS[name]
    lazy = getattr(fg.dask, function)(
        dd.from_pandas(fleet, npartitions=4), **as_tables(options, pd.DataFrame)
    )
    got = lazy.compute(scheduler="sync")
    assert list(got.columns) == list(lazy.columns)
    assert_as_the_command(got, JOBS[name], left_out=["group"] * ("scene" in options))
    if name == "associate":
        found, want = got.sort_index().query("status == 'ok'"), by_flags(JOBS[name])[0]
        numbers = [own.groupby(["scene", "group"], sort=False).ngroup().tolist() for own in (found, want)]
        assert numbers[0] == numbers[1]


def from_a_node(messages, options):
    """Returns the replies of one step as a table."""
    network, options = fg.InProcessNetwork(), dict(options)
    links = {sender: network.connect(sender) for sender in messages.sender_ids}
    cost = fg.ChannelCost(options.pop("cost", None), names=messages.names, **options)
    node = fg.LossNode("loss", network.connect("loss"), [fg.Neighbor("*", {CHANNEL: cost})])
    for k, (sender, about) in enumerate(zip(messages.sender, messages.object, strict=True)):
        state, id = fg.ExchangeVector(messages.mean[k], messages.cov[k]), messages.sender_ids[sender]
        about, counter = messages.object_ids[about], int(messages.counter[k])
        links[id].send_message(fg.InfoMessage(id, "loss", about, state, counter, time=messages.time[k]))
    node.step(True)
    rows = []
    for reply in (reply for link in links.values() for reply in link.get_messages()):
        if isinstance(reply, fg.GradientMessage):
            numbers = reply.cost, *reply.gradient, *reply.grad_cov.ravel(), reply.grad_time
            rows.append((reply.receiver, reply.object_id, reply.counter, "ok", *numbers))
        elif isinstance(reply, fg.RejectedMessage):
            rows.append((reply.receiver, reply.object_id, reply.counter, str(reply.reason)))
    axes = messages.names
    numbers = [f"grad_{i}" for i in axes] + [f"grad_cov_{i}_{j}" for i in axes for j in axes]
    labels = ["receiver", "object", "counter", "status"]
    return pd.DataFrame(rows, columns=[*labels, "cost", *numbers, "grad_time"])


@pytest.mark.parametrize("name", ON_A_NODE)
def test_a_node_gives_what_the_command_does(fleet, name):
    options = JOBS[name][1]
    got = from_a_node(fg.read_messages("messages.csv", keep="all"), options)
    if name != "every":
        assert_as_the_command(got, JOBS[name], left_out=["channel"])
        assert ("no-target" in set(got.status)) == ("target" in options)
        return
    # A node has only the present moment. Without robot 0, that is later than every message.
    fleet[fleet.sender != "r0"].to_csv("late.csv", index=False)
    got = from_a_node(fg.read_messages("late.csv"), options).query("status == 'ok'")
    want = by_flags(("gradients", {**JOINT, **MOVING, "at": 10}), "late.csv")[0].drop(columns="channel")
    assert len(want) >= 3
    assert sorted(got[want.columns].to_numpy().tolist()) == sorted(want.to_numpy().tolist())


@pytest.mark.parametrize("name", ON_A_NODE)
def test_the_keys_of_a_file_mean_what_the_flags_do(fleet, tmp_path, name):
    lines = ["[[channel]]", 'name = "map"', 'neighbors = ["*"]']
    for key, value in JOBS[name][1].items():
        lines.append("set = { k = 2 }" if key == "params" else f"{key} = {json.dumps(value)}")
    (tmp_path / "node.toml").write_text("\n".join(lines))
    got, want = command("gradients", "messages.csv", "--config", "node.toml"), by_flags(JOBS[name])
    pd.testing.assert_frame_equal(*(own[0].drop(columns="channel") for own in (got, want)), check_exact=True)
    pd.testing.assert_frame_equal(got[1], want[1])


@pytest.mark.parametrize("group_size", [5, 200])
def test_a_table_gives_the_bits_of_arrays_where_only_some_targets_have_a_covariance(rng, group_size):
    group = np.repeat(np.arange(4), group_size)
    mean, variance = rng.normal(size=(len(group), 2)), rng.uniform(0.5, 2, (len(group), 2))
    target = rng.normal(size=(4, 2))
    messages = pd.DataFrame(np.c_[mean, variance], columns=["x", "y", "var_x", "var_y"])
    messages = messages.assign(sender=[f"s{k}" for k in range(len(group))], object=[f"o{k}" for k in group])
    survey = pd.DataFrame({"object": [f"o{k}" for k in range(4)], "x": target[:, 0], "y": target[:, 1]})
    survey["var_x"] = survey["var_y"] = [0.25, np.nan, np.nan, np.nan]
    got = fg.gradients(messages, **{**JOINT, "target": survey})[["cost", "grad_x", "grad_y"]].to_numpy()
    for target_cov, rows in (np.tile(0.25 * np.eye(2), (4, 1, 1)), group == 0), (None, group > 0):
        options = {**JOINT, "target": (target, target_cov), "group": group}
        want = fg.gradients(mean, variance[:, :, None] * np.eye(2), **options)
        np.testing.assert_array_equal(got[rows], np.c_[want.cost, want.grad_mean][rows])


def test_a_real_fleets_gradient_through_a_fusion_is_the_same_everywhere(shared, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    landmarks, poses, survey = (
        shared / f"data/fleet/{name}.csv" for name in ("landmarks", "poses", "survey")
    )
    options = {**JOINT, "target": survey, "poses": poses, "keep": "all"}
    want, rejects = by_flags(("gradients", options), landmarks)
    columns = [name for name in want if name.startswith("grad_") and name != "grad_time"]
    assert len(want) > 10_000
    assert rejects.empty

    frame, messages = pd.read_csv(landmarks, **EXACT), fg.read_messages(landmarks, keep="all")
    found = {
        "pandas": fg.gradients(frame, **options),
        "Dask": fg.dask.gradients(dd.from_pandas(frame, 3), **options).compute(scheduler="sync").sort_index(),
        "node": from_a_node(messages, options).sort_values("counter"),
    }
    found = {name: table[columns].to_numpy() for name, table in found.items()}

    target = pd.read_csv(survey, **EXACT).set_index("object").loc[messages.object_ids].to_numpy()
    mean, cov = (torch.tensor(own, requires_grad=True) for own in (messages.mean, messages.cov))
    preprocessing = {"time": messages.time, "sender": messages.sender, "group": messages.object}
    posed = {"names": messages.names, "poses": fg.read_poses(poses, messages), "through": "information"}
    fg.torch.cost(mean, cov, "nll", (torch.tensor(target), None), **preprocessing, **posed).sum().backward()
    found["PyTorch"] = np.c_[mean.grad.numpy(), cov.grad.numpy().reshape(-1, 4)]

    table = pd.read_csv(poses, **EXACT)
    arrays = preprocessing | {"mean": messages.mean, "cov": messages.cov, "target": target}
    arrays |= {"pose_time": table.time, "pose": table[["pose_0", "pose_1", "pose_2"]]}
    arrays["pose_sender"] = table.sender.map(messages.sender_ids.index).astype(np.int32)
    for name, array in arrays.items():
        np.asarray(array).tofile(f"{name}.bin")
    subprocess.run([BUILD / "bin/test_through", tmp_path], check=True)
    found["C++"] = np.c_[
        np.fromfile("grad_mean.bin").reshape(-1, 2), np.fromfile("grad_cov.bin").reshape(-1, 4)
    ]
    for name, numbers in found.items():
        np.testing.assert_array_equal(numbers, want[columns].to_numpy(), name)
