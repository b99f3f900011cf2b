import doctest
import re
import runpy

import pytest
from support import ROOT

import fusegrad as fg


def assert_snippets_hold(text, name):
    snippets = doctest.DocTestParser().get_doctest(text, {}, name, name, 0)
    failed, attempted = doctest.DocTestRunner().run(snippets)
    assert attempted
    assert not failed


def python_page():
    """Returns the page up to its last section, and that section, which alone needs PyTorch."""
    before, pytorch = (ROOT / "docs/python.md").read_text().split("\n## PyTorch\n")
    return before, pytorch


def test_the_manuals_snippets_print_what_it_says(monkeypatch):
    monkeypatch.chdir(ROOT)
    with pytest.warns(fg.SetAsideWarning):
        assert_snippets_hold(python_page()[0], "docs/python.md")


def test_the_manuals_pytorch_snippets_print_what_it_says():
    pytest.importorskip("torch")
    assert_snippets_hold(python_page()[1], "docs/python.md, from the heading PyTorch")


@pytest.mark.parametrize(
    "page",
    sorted(
        str(page.relative_to(ROOT))
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        if page.stem != "python" and "\n>>> " in page.read_text()
    ),
)
def test_other_pages_snippets_print_what_they_say(monkeypatch, page):
    if "import torch" in (ROOT / page).read_text():
        pytest.importorskip("torch")
    monkeypatch.chdir(ROOT)
    assert_snippets_hold((ROOT / page).read_text(), page)


@pytest.mark.parametrize(("example", "lines"), [("train_through_a_track", 3), ("tune_a_filter", 2)])
def test_training_through_a_track_finds_what_was_simulated(capsys, example, lines):
    pytest.importorskip("torch")
    runpy.run_path(str(ROOT / f"examples/{example}.py"), run_name="__main__")
    pairs = re.findall(r"([\d.]+), simulated ([\d.]+)", capsys.readouterr().out)
    assert len(pairs) == lines
    assert [float(found) for found, _ in pairs] == pytest.approx([float(true) for _, true in pairs], rel=0.1)
