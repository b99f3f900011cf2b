"""`fusegrad demo`, and the picture that `make demo` draws from its files."""

import csv
import os
import re
import runpy
import subprocess
import sys

import pytest

FAULTS = "bias_range", "bias_bearing", "delay", "scale"


def rows_of(path):
    with open(path) as file:
        return list(csv.DictReader(file))


def rmse_of(path):
    return float(rows_of(path)[-1]["rmse"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.long
def test_the_fleet_learns_its_faults_from_the_log_and_again_live(program, backend, tmp_path):
    done = subprocess.run([program, "demo", "--backend", backend, "--folder", tmp_path], capture_output=True)
    assert done.returncode == 0
    simulated, logged, live = (rows_of(tmp_path / f"{name}.csv") for name in ("faults", "senders", "live"))
    assert len(simulated) == 3
    for truth, from_the_log, from_the_node in zip(simulated, logged, live[-3:], strict=True):
        assert truth["sender"] == from_the_log["sender"] == from_the_node["sender"]
        for fault in FAULTS:
            want = pytest.approx(float(truth[fault]), abs=3 * float(from_the_log[f"{fault}_error"]))
            assert (float(from_the_log[fault]), float(from_the_node[fault])) == (want, want)

    before, after = rmse_of(tmp_path / "score_before.csv"), rmse_of(tmp_path / "score_after.csv")
    assert after < before / 5
    assert float(live[0]["rmse"]) > 5 * after
    assert float(live[-1]["rmse"]) == pytest.approx(after, rel=0.25)
    commands = re.findall(rf"^\$ {re.escape(str(program))} .*", done.stdout.decode(), re.M)
    assert {command.partition(" --backend ")[2] for command in commands} == {backend}


def test_the_story_tells_what_its_files_hold(fusegrad, tmp_path):
    out, folder = fusegrad("demo --folder fleet").out, tmp_path / "fleet"
    shown = [pair for line in out.splitlines() for pair in re.findall(r"([-+.\d]+) \(([-+.\d]+)\)", line)]
    learnt = rows_of(folder / "senders.csv") + rows_of(folder / "live.csv")[-3:]
    simulated = rows_of(folder / "faults.csv") * 2
    cells = [
        (own[fault], truth[fault]) for own, truth in zip(learnt, simulated, strict=True) for fault in FAULTS
    ]
    for (found, true), (in_file, true_in_file) in zip(shown, cells, strict=True):
        assert float(found) == pytest.approx(float(in_file), abs=0.1 ** len(found.split(".")[1]))
        assert float(true) == float(true_in_file)
    before, after = rmse_of(folder / "score_before.csv"), rmse_of(folder / "score_after.csv")
    assert f"was {before:.3f} m before calibration, and is {after:.3f} m after" in out


@pytest.mark.parametrize("name", ["build/demo", "-a robot's $files"])
def test_the_printed_commands_make_the_same_files_when_pasted(program, tmp_path, name):
    out = subprocess.check_output([program, "demo", f"--folder={name}"], cwd=tmp_path, text=True)
    folder = tmp_path / name
    made = contents(folder)
    for file in made.keys() - {"sightings.csv", "poses.csv", "truth.csv", "faults.csv", "live.csv"}:
        (folder / file).unlink()
    for command in re.findall(r"^\$ (.*)", out, re.M):
        assert subprocess.check_output(command, shell=True, cwd=tmp_path, text=True) in out
    assert contents(folder) == made


def test_with_no_folder_it_leaves_nothing_behind(fusegrad, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = fusegrad("demo")
    assert (done.code, os.listdir(tmp_path)) == (0, [])
    assert "--folder" in done.out


def test_it_runs_again_in_its_own_folder_but_spares_a_users_files(fusegrad, tmp_path):
    assert [fusegrad("demo --folder fleet").code for _ in range(2)] == [0, 0]
    done = fusegrad("demo --folder .", sightings="my own")
    assert (done.code, (tmp_path / "sightings.csv").read_text()) == (2, "my own")
    assert "--folder" in done.err
    done = fusegrad("demo --folder sightings.csv")
    assert (done.code, "cannot make the folder sightings.csv" in done.err) == (1, True)


def test_the_picture_has_each_sighting_and_one_colour_for_each_robot(fusegrad, root, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    fusegrad("demo --folder fleet")
    script, folder = root / "examples/plot_demo.py", tmp_path / "fleet"
    subprocess.run([sys.executable, script, folder], check=True)
    assert (folder / "fleet.png").read_bytes().startswith(b"\x89PNG")

    *maps, live = runpy.run_path(str(script))["draw"](folder).axes
    colours = []
    for ax, when in zip(maps, ("before", "after"), strict=True):
        assert f" {100 * rmse_of(folder / f'score_{when}.csv'):.0f} cm" in ax.get_title()
        dots = [line for line in ax.lines if line.get_marker() == "."]
        assert sum(len(line.get_xdata()) for line in dots) == len(rows_of(folder / "sightings.csv"))
        colours.append({line.get_label(): line.get_color() for line in dots})
    assert colours[0] == colours[1]
    assert live.lines[0].get_ydata()[-1] == pytest.approx(100 * rmse_of(folder / "live.csv"))
