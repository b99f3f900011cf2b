"""Each guide prints what its page shows, and ends near the simulated truth with honest covariances."""

import io
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import BUILD, ROOT

pytestmark = pytest.mark.long

GUIDES = ROOT / "docs/guides"
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")
STEP = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$`\n].*\n)*)", re.M)

free_port = runpy.run_path(str(ROOT / "tests/service/harness.py"))["free_port"]


def same_line(shown, printed):
    """The words are equal, and each number is off by less than one unit of the last digit that is shown."""
    ours, theirs = (NUMBER.split(" ".join(line.split())) for line in (shown, printed))
    return ours[::2] == theirs[::2] and all(
        abs(float(number) - float(other)) < 10 ** -len(number.partition(".")[2])
        for number, other in zip(ours[1::2], theirs[1::2], strict=True)
    )


def same_lines(shown, printed):
    """The line `...` stands for any lines."""
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(same_lines(shown[1:], printed[skipped:]) for skipped in range(len(printed) + 1))
    return bool(printed) and same_line(shown[0], printed[0]) and same_lines(shown[1:], printed[1:])


@pytest.fixture
def follow(tmp_path):
    """Runs a guide's commands, checks them against its page, and returns each one's standard output."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").symlink_to(BUILD)
    path = f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"

    def run(guide):
        page = (GUIDES / f"{guide}.md").read_text().replace("18830", str(free_port()))
        outputs = {}
        for command, shown in STEP.findall(page):
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=tmp_path,
                env=os.environ | {"PATH": path, "LC_ALL": "C"},
                capture_output=True,
                text=True,
                timeout=300,
            )
            printed = done.stdout + done.stderr
            assert done.returncode == 0, f"{command}\n{printed}"
            assert same_lines(shown.splitlines(), printed.splitlines()), f"{command}\n{printed}"
            outputs[command] = done.stdout
        return outputs

    return run


@pytest.fixture
def learnt(tmp_path):
    """Says whether a sender's value in senders.csv is within three standard errors of the truth."""

    def near(sender, name, truth):
        row = pd.read_csv(tmp_path / "senders.csv", index_col="sender").loc[sender]
        return abs(row[name] - truth) < 3 * row[f"{name}_error"] < np.inf

    return near


def score(outputs, file):
    (text,) = (text for command, text in outputs.items() if command.startswith(f"fusegrad score {file} "))
    return pd.read_csv(io.StringIO(text), index_col="sender").loc["*"]


def honest(nees, axes):
    """A track's rows are correlated, so the bounds that `score` gives are too narrow for it."""
    return axes / 1.5 < nees < axes * 1.5


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("a,0.30\n...", "a,0.2954\nb,1", True),
        ("...\nb,0.000", "a,1\nb,5e-05", True),
        ("a,0.30", "a,0.32", False),
        ("7 rows", "8 rows", False),
        ("7 rows", "7 scenes", False),
        ("a,1", "a,1\nb,1", False),
        ("...\nb,1\na,1", "a,1\nb,1", False),
    ],
)
def test_a_page_may_only_round_numbers_and_mark_omissions(shown, printed, same):
    assert same_lines(shown.splitlines(), printed.splitlines()) == same


def test_calibrated_receivers_give_a_better_track_than_the_best_of_them(follow, learnt):
    outputs = follow("gnss")
    for sender, std in ("roof", 1.5), ("dash", 2), ("phone", 4):
        assert learnt(sender, "scale", (std / 2) ** 2)
        assert learnt(sender, "drift_time", 20)
    assert learnt("phone", "delay", 0.5)
    after = score(outputs, "tracks.csv")
    assert after.rmse < 1.5 * np.sqrt(2) < score(outputs, "raw.csv").rmse
    assert honest(after.nees, 2)


def test_the_biased_anchor_is_found_and_the_track_beats_a_single_range(follow, learnt):
    result = score(follow("anchors"), "tracks.csv")
    for sender, bias in zip("abcd", [0, 0, 0.3, 0], strict=True):
        assert learnt(sender, "bias_range", bias)
    assert result.rmse < 0.1
    assert honest(result.nees, 2)


def test_the_camera_the_board_and_the_delay_are_found(follow, learnt):
    result = score(follow("hand-eye"), "eye.csv")
    assert learnt("eye", "delay", 0.08)
    for name, truth in ("mount", [0.8, 0.1, 0, 0, 0, 0.5]), ("lever", [0.05, -0.02, 0.1, 0.1, -0.2, 1.5]):
        for axis, value in enumerate(truth):
            assert learnt("eye", f"{name}_{axis}", value)
    assert result.rmse == pytest.approx(0.005 * np.sqrt(3), rel=0.1)
    assert result.nees_low < result.nees < result.nees_high


def test_every_boat_is_tracked_under_one_id(follow):
    result = score(follow("detections"), "tracks.csv")
    assert (result.missed, result.switches) == (0, 0)
    assert result.mota > 0.95
    assert result.rmse < np.sqrt(2)
    assert honest(result.nees, 2)


def test_wheels_and_a_gyro_bridge_a_gap_in_the_fixes(follow, learnt):
    outputs = follow("wheels-and-gyro")
    assert learnt("gyro", "bias_turn", 0.01)
    result = score(outputs, "tracks.csv")
    assert result.rmse < 1.5 * np.sqrt(2) < score(outputs, "alone.csv").rmse
    assert honest(result.nees, 3)


def test_training_makes_the_fusion_better_and_honest(follow):
    pytest.importorskip("torch")
    (output,) = follow("training").values()
    error_before, nees_before, error, nees = map(float, re.findall(r"\d+\.\d+", output))
    assert error < error_before / 2
    assert nees == pytest.approx(2, rel=0.25) != nees_before


def test_the_node_answers_and_the_robots_learn_their_biases(follow):
    in_process, over_mqtt = follow("cpp-service").values()
    assert f"map: {1.5 - 1} {2 - 3}" in in_process.splitlines()
    assert [float(line.split()[-1]) for line in over_mqtt.splitlines()] == [0.1, 0.2, 0.3]


@pytest.mark.parametrize("guide", ["training", "cpp-service"])
def test_quoted_code_is_in_the_example_that_was_last_linked(guide):
    def unindented(text):
        return "\n".join(line.strip() for line in text.splitlines())

    page = (GUIDES / f"{guide}.md").read_text()
    quotes = list(re.finditer(r"^```(?:cpp|python)\n(.*?)^```", page, re.M | re.S))
    assert quotes
    for quote in quotes:
        link = re.findall(r"\]\((\S+\.(?:cpp|py))\)", page[: quote.start()])[-1]
        assert unindented(quote[1]) in unindented((GUIDES / link).read_text())
