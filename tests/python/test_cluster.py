"""Dask's results, on worker processes, against those of the command in one process."""

import io
import subprocess

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import BUILD, gaussians

import fusegrad as fg

EXACT = {"float_precision": "round_trip"}
NUMBERS = ["mean_0", "mean_1", "cov_0_0", "cov_0_1", "cov_1_0", "cov_1_1"]


@pytest.fixture(scope="module")
def cluster():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as workers,
        Client(workers),
    ):
        yield


@pytest.fixture
def folder(tmp_path, rng):
    """Most keys have a tie for their newest message, across partitions, and some rows are bad."""
    mean, cov = gaussians(rng, 600, 2)
    cov[::37] = -1
    frame = pd.DataFrame(np.c_[mean, cov.reshape(-1, 4)], columns=NUMBERS).assign(
        sender=[f"r{k}" for k in rng.integers(0, 4, 600)],
        object=[f"lm{k}" for k in rng.integers(0, 20, 600)],
        counter=rng.integers(0, 2, 600).astype(np.uint64) + np.uint64(2**63),
        epoch=rng.integers(0, 2, 600),
    )
    frame.to_csv(tmp_path / "messages.csv", index=False)
    dd.from_pandas(frame, npartitions=5).to_parquet(
        tmp_path / "messages", compute_kwargs={"scheduler": "sync"}
    )
    (tmp_path / "targets.csv").write_text(
        "sender,object,mean_0,mean_1\n,lm1,1,2\nr2,lm1,3,4\nr0,*,5,6\n,lm7,0,1\n"
    )
    return tmp_path


def assert_as_the_command(result, folder, command, by=()):
    done = subprocess.run(
        [BUILD / "bin/fusegrad", *command.split(), "messages.csv"], cwd=folder, capture_output=True
    )
    want = pd.read_csv(io.BytesIO(done.stdout), **EXACT)
    got = result.compute().sort_index()
    if by:
        got, want = got.sort_values(by, kind="stable"), want.sort_values(by, kind="stable")
    assert len(want) > 3
    assert got[got.status == "ok"][want.columns].to_dict("list") == want.to_dict("list")
    return got


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_workers_give_the_results_of_one_process(cluster, folder, kind):
    if kind == "csv":
        messages = dd.read_csv(folder / "messages.csv", blocksize=20_000, **EXACT)
    else:
        messages = dd.read_parquet(folder / "messages")
    assert messages.npartitions >= 4
    fused = assert_as_the_command(fg.dask.fuse(messages, "intersection"), folder, "fuse --rule intersection")
    assert fused.set_aside.sum() > 0
    result = fg.dask.gradients(messages, "nll", through="information")
    got = assert_as_the_command(result, folder, "gradients --cost nll --through information")
    assert (got.status == "negative-variance").sum() == fused.set_aside.sum()


def test_keywords_and_target_tables_mean_what_the_flags_do(cluster, folder):
    messages, targets = dd.read_parquet(folder / "messages"), pd.read_csv(folder / "targets.csv")
    result = fg.dask.fuse(messages, "mixture", by="sender", keep="all", axes=[1])
    assert_as_the_command(result, folder, "fuse --rule mixture --by sender --keep all --axes 1")
    result = fg.dask.gradients(messages, expr="k*kl", params={"k": 2}, target=targets)
    got = assert_as_the_command(result, folder, "gradients --expr k*kl --set k=2 --target targets.csv")
    assert "no-target" in set(got.status)


def test_motion_is_as_on_the_command_line(cluster, folder, rng):
    frame = pd.read_csv(folder / "messages.csv", **EXACT)
    frame["time"] = pd.to_datetime(rng.integers(0, 200, len(frame)), unit="s").strftime("%Y-%m-%dT%H:%M:%S")
    frame.to_csv(folder / "messages.csv", index=False)
    messages = dd.read_csv(folder / "messages.csv", blocksize=20_000, **EXACT)
    moving = {"motion": "constant-velocity", "process_noise": 2}
    flags = "--motion constant-velocity --process-noise 2"
    result = fg.dask.gradients(messages, "innovation", **moving)
    assert_as_the_command(result, folder, f"gradients --cost innovation {flags}")
    result = fg.dask.fuse(messages, "information", names=["x", "vx"], at=150, **moving)
    assert_as_the_command(result, folder, f"fuse --rule information --names x,vx --at 150 {flags}")
    for keywords, flag in ({"smooth": True}, "--smooth"), ({"every": 7}, "--every 7"):
        result = fg.dask.track(messages, **moving, **keywords)
        assert_as_the_command(result, folder, f"track {flags} {flag}", by=["object", "time"])


def test_unreadable_cells_get_a_status_and_misuse_is_raised_at_once(cluster):
    cells = {
        "sender": ["a", None, "b", "c"],
        "counter": ["1", "1", "x", "1"],
        "mean_0": ["0.1", "1", "1", "?"],
    }
    messages = dd.from_pandas(pd.DataFrame(cells).assign(object="door", cov_0_0=1.0), npartitions=3)
    got = fg.dask.gradients(messages, "quadratic").compute().sort_index()
    assert got.status.tolist() == ["ok", "malformed", "malformed", "malformed"]
    assert got.grad_mean_0.iloc[0] == 0.1
    with pytest.raises(ValueError, match="no column cov_0_0"):
        fg.dask.fuse(messages.drop(columns="cov_0_0"), "average")
    with pytest.raises(ValueError, match="median"):
        fg.dask.fuse(messages, "median")


def test_ids_that_are_read_as_one_meet_in_one_partition(cluster):
    frame = pd.DataFrame({"sender": [*"abcd"], "object": ["p", " p", "p ", "p"], "x": 1.0, "var_x": 1.0})
    for partitions in 2, 3, 4:
        assert fg.dask.fuse(dd.from_pandas(frame, partitions)).compute()["count"].tolist() == [4]


def costs_against(targets):
    messages = pd.DataFrame(
        {"Sender": ["1", "2"], "object": "7", "counter": 1, "mean_0": 3.0, "cov_0_0": 1.0}
    )
    result = fg.dask.gradients(dd.from_pandas(messages, 1), "quadratic", pd.read_csv(io.StringIO(targets)))
    return result.compute().sort_index().cost.tolist()


def test_a_targets_sender_may_be_a_number_beside_an_empty_cell(cluster):
    assert costs_against("Sender,object,mean_0\n1,7,3\n,*,0\n") == [0, 4.5]


@pytest.mark.parametrize(
    ("targets", "words"),
    [
        ("object,mean_0,sigma_0\n*,1,4\n", "looks like part of the covariance"),
        ("object,mean_0\n*,1\n*,2\n", "target:2: .* already has a target"),
        ("object,mean_0,cov_0_0\n*,1,4\n7,,4\n", "target:2: mean_0 is empty"),
    ],
)
def test_targets_that_would_be_misread_are_refused(targets, words):
    with pytest.raises(ValueError, match=words):
        costs_against(targets)


def test_senders_must_match_somebody_in_some_partition():
    rows = pd.DataFrame({"sender": list("abbb"), "object": list("opqr"), "mean_0": 5.0, "var_0": 1.0})
    messages = dd.from_pandas(rows, npartitions=4)

    def fused(sender):
        senders = pd.DataFrame({"sender": [sender], "bias_0": [2]})
        return fg.dask.fuse(messages, senders=senders).compute().sort_index()

    assert fused("a")["mean_0"].tolist() == [3, 5, 5, 5]
    with pytest.raises(ValueError, match="none of these senders"):
        fused("A")
