"""The page of options is up to date, and whatever points to a page finds it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *ROOT.glob("docs/**/*.md"),
    ROOT / "tests/stored/README.md",
]
SOURCES = "bench", "cmake", "engine", "examples", "host", "include", "kernels", "scripts", "tests"


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """As GitHub makes them: a heading that comes again gets -1, -2 and so on."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    texts = [re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", heading) for heading in headings]
    slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts]
    return {f"{slug}-{n}" if (n := slugs[:k].count(slug)) else slug for k, slug in enumerate(slugs)}


def resolves(target, start):
    path, _, anchor = target.partition("#")
    file = start.parent / path if path else start
    return file.exists() and (not anchor or (file.suffix == ".md" and anchor in anchors_of(file)))


def broken_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [target for target in targets if not re.match(r"\w+:", target) and not resolves(target, page)]


def test_the_page_of_options_is_what_the_table_gives(program):
    page = subprocess.check_output([sys.executable, ROOT / "scripts/options_page.py", program], text=True)
    assert (ROOT / "docs/options.md").read_text() == page, (
        f"docs/options.md is out of date. Run: python3 scripts/options_page.py {program} > docs/options.md"
    )


@pytest.mark.parametrize("page", sorted(str(page.relative_to(ROOT)) for page in PAGES))
def test_every_link_finds_its_file_and_heading(page):
    assert broken_links(ROOT / page) == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    (tmp_path / "other.md").write_text("# A node's `state_file`\n## Limits\n## Limits\n```\n# Comment\n```\n")
    good = "other.md", "other.md#a-nodes-state_file", "other.md#limits-1", "#top", "https://example.org/x"
    bad = ["gone.md", "other.md#comment", "other.md#limits-2", "#limits"]
    links = " ".join(f"[text]({target})" for target in (*good, *bad))
    (tmp_path / "page.md").write_text(f"# Top\n{links} `m[0](code)`\n")
    assert broken_links(tmp_path / "page.md") == bad


def test_every_page_that_a_source_names_exists():
    files = [ROOT / "Makefile", ROOT / "CMakeLists.txt"]
    files += [file for folder in SOURCES for file in (ROOT / folder).rglob("*") if file.suffix != ".pyc"]
    named = {
        (str(file.relative_to(ROOT)), target)
        for file in files
        if file.is_file()
        for target in re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(errors="replace"))
    }
    assert named
    assert sorted(pair for pair in named if not resolves(pair[1], ROOT / "README.md")) == []
