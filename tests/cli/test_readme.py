"""The README says what the program does."""

import os
import re
import subprocess

WORDS = {6: "six", 16: "sixteen"}


def test_its_commands_print_what_it_shows_after_make_demo(fusegrad, root, build, tmp_path):
    fusegrad("demo --folder build/demo")
    (tmp_path / "build/bin").symlink_to(build / "bin")
    (tmp_path / "examples").symlink_to(root / "examples")
    steps = re.findall(r"^\$ (.*)\n((?:[^$`\n].*\n)*)", (root / "README.md").read_text(), re.M)
    assert len(steps) >= 5
    script = "\n".join(["exec 2>&1", *(command for command, _ in steps)])
    printed = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"LC_ALL": "C"}, text=True
    )
    assert printed == "".join(shown for _, shown in steps)


def test_it_counts_the_costs_and_rules_that_the_help_lists(fusegrad, root):
    readme, overview = (root / "README.md").read_text(), fusegrad("--help").out
    for heading, phrase in ("Costs:\n", "costs"), ("Rules:\n", "fusion rules"):
        listed = overview.split(heading)[1].split("\n\n")[0].splitlines()
        assert f" {WORDS[len(listed)]} {phrase}" in readme
