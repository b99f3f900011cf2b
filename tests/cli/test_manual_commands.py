"""The commands on the reference pages print what the pages show."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

# The tutorial starts a broker, so it runs among the service's tests.
PAGES_WITH_FILES = sorted(
    page.stem
    for page in (Path(__file__).parents[2] / "docs").glob("*.md")
    if page.stem != "tutorial" and "\n$ fusegrad " in page.read_text()
)


def test_the_commands_in_the_docs_print_what_they_show(root, build):
    pages = "".join(page.read_text() for page in [root / "README.md", *root.glob("docs/*.md")])
    examples = re.findall(r"^\$ build/bin/fusegrad (.*)\n((?:[^$`\n].*\n)+)", pages, re.M)
    assert len(examples) >= 5
    for command, shown in examples:
        done = subprocess.run(
            [build / "bin/fusegrad", *shlex.split(command)], cwd=root, capture_output=True, text=True
        )
        assert done.stdout + done.stderr == shown


@pytest.mark.parametrize("page", PAGES_WITH_FILES)
def test_the_pages_that_show_their_files_print_what_they_show(root, build, tmp_path, page):
    steps = re.findall(r"^\$ (.*)\n((?:[^$`\n].*\n)*)", (root / f"docs/{page}.md").read_text(), re.M)
    assert len(steps) >= 2
    for command, shown in steps:
        if command.startswith("cat "):
            (tmp_path / command.split()[1]).write_text(shown)
            continue
        script = f"PATH={shlex.quote(str(build / 'bin'))}:$PATH; {command}"
        done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert sorted((done.stdout + done.stderr).splitlines()) == sorted(shown.splitlines())
