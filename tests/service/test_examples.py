import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from harness import BIN, ROOT, Node, free_port


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout


def table_of(text):
    return pd.read_csv(io.StringIO(text), float_precision="round_trip")


def test_one_command_runs_a_broker_a_node_and_robots_that_learn():
    lines = output_of(ROOT / "examples/service/run", BIN.parent, str(free_port())).splitlines()
    assert sorted(lines) == [f"robot{k} has learnt a bias of 0.{k}00" for k in (1, 2, 3)]


def test_real_robots_calibrate_themselves_on_landmarks_that_the_node_never_had():
    folder = ROOT.parent / "shared/data/mrclam6"
    if not folder.is_dir():
        pytest.skip("needs the shared data")
    lines = output_of(BIN / "example_mrclam", folder).splitlines()[1:]
    stored, before, *rounds = (float(line.split()[-1]) for line in lines)
    assert (round(stored, 2), round(before, 2)) == (0.18, 0.13)
    assert len(rounds) == 20
    assert rounds[-1] < 0.04


def test_a_fleets_replies_through_a_broker_are_those_of_the_command(start, broker, tmp_path, monkeypatch):
    folder = ROOT.parent / "shared/data/fleet"
    if not folder.is_dir() or not any((BIN.parent / "python/fusegrad").glob("_core*.so")):
        pytest.skip("needs the shared data and the Python package")
    config = (ROOT / "examples/service/fleet.toml").read_text()
    (tmp_path / "fleet.toml").write_text(config.replace("mqtt://127.0.0.1:1883", broker.url))
    Node(start, tmp_path / "fleet.toml", 0).logs("connected to")
    monkeypatch.setenv("PYTHONPATH", str(BIN.parent / "python"))
    live = table_of(output_of(sys.executable, ROOT / "examples/replay_fleet.py", folder, broker.url))
    rows = table_of((folder / "robots.csv").read_text()).sort_values("time", kind="stable", ignore_index=True)
    assert live["time"].tolist() == rows["time"].tolist()
    rows = rows.join(live.filter(like="pose_"))

    def compare(steps, *flags):
        """Each step's group is an object of its own, whose last row is the one that was answered."""
        groups = (
            rows[(rows.index <= step) & (rows["object"] == rows["object"][step])].drop_duplicates(
                "sender", keep="last"
            )
            for step in steps
        )
        pd.concat(group.assign(object=step) for step, group in zip(steps, groups, strict=True)).to_csv(
            tmp_path / "steps.csv", index=False
        )
        model = "--cost nll --through information --motion random-walk --process-noise 0.01 --max-age 5"
        command = BIN / "fusegrad", "gradients", tmp_path / "steps.csv"
        want = table_of(output_of(*command, *model.split(), *flags)).drop_duplicates("object", keep="last")
        columns = ["cost", "grad_range", "grad_bearing", "grad_time"]
        np.testing.assert_allclose(live.loc[list(steps), columns], want[columns], rtol=1e-9, atol=1e-9)

    compare(range(len(rows)))
    for step in range(0, len(rows), 500):
        compare([step], "--at", repr(float(rows["time"][step])))


def test_a_node_tracks_a_fleet_through_a_broker_as_the_command_does(start, broker, tmp_path, monkeypatch):
    folder = ROOT.parent / "shared/data/fleet"
    if not folder.is_dir() or not any((BIN.parent / "python/fusegrad").glob("_core*.so")):
        pytest.skip("needs the shared data and the Python package")
    config = (ROOT / "examples/service/tracks.toml").read_text()
    (tmp_path / "tracks.toml").write_text(config.replace("mqtt://127.0.0.1:1883", broker.url))
    Node(start, tmp_path / "tracks.toml", 0).logs("connected to")
    monkeypatch.setenv("PYTHONPATH", str(BIN.parent / "python"))
    live = table_of(output_of(sys.executable, "-B", ROOT / "examples/track_fleet.py", folder, broker.url))
    flags = "--poses", folder / "poses.csv", "--process-noise", "1e-4"
    whole = table_of(output_of(BIN / "fusegrad", "track", folder / "robots.csv", *flags))
    live = live.sort_values(["object", "time"], kind="stable", ignore_index=True)
    whole = whole.sort_values(["object", "time"], kind="stable", ignore_index=True)
    assert live["time"].tolist() == whole["time"].tolist()
    agrees = np.isclose(live[["x", "y", "vx", "vy"]], whole[["x", "y", "vx", "vy"]], atol=1e-8).all(axis=1)
    assert agrees[~live.duplicated("object", keep="last")].all()
    assert (~agrees).sum() <= 4 * whole.groupby("object")[
        "segment"
    ].max().sum()  # A restart revises four rows.
