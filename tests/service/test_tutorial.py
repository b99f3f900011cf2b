import os
import re
import subprocess

from harness import BIN, ROOT, free_port, until


def test_each_command_of_the_tutorial_prints_what_it_shows(start, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text().replace("1883", str(free_port()))
    steps = re.findall(r"^\$ (.*)\n((?:[^$`\n].*\n)*)", page, re.M)
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}:/usr/sbin", "LC_ALL": "C"}

    def output_of(command):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    *steps, (publish, _), (last, reply) = steps
    for command, shown in steps:
        if command.startswith("cat "):
            (tmp_path / command.split()[1]).write_text(shown)
        elif command.endswith("&"):
            start("sh", "-c", "exec " + command[:-1], env=environment)
            output_of("sleep 0.3")
        else:
            assert output_of(command) == shown
    assert until(lambda: output_of(publish) or output_of(last)).startswith(reply)
