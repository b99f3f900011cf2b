import subprocess

import pytest
from harness import BIN, ROOT, free_port


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout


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
