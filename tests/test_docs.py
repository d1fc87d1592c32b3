"""The manual's examples run, its links lead somewhere, and its timings are the stored ones."""

import re
from importlib.util import find_spec

import pytest

from benchmarks import plot
from benchmarks.manual import PAGES, filled
from benchmarks.results import Stored


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, request, tmp_path, monkeypatch):
    """A page's examples are one program, and find the data sets in ./data."""
    blocks = [block for block in examples(page) if "IVFSearch" not in block or find_spec("faiss")]
    program = "\n".join(blocks)
    if '"data"' in program:
        (tmp_path / "data").symlink_to(request.getfixturevalue("data_root").resolve())
    monkeypatch.chdir(tmp_path)
    exec(compile(program, str(page), "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_blocks_show_the_stored_results(page):
    text = page.read_text(encoding="utf-8")
    assert text == filled(text, Stored()), "run python -m benchmarks.manual"


def test_the_plot_shows_the_stored_results():
    assert plot.is_current(Stored()), "run python -m benchmarks.manual"


def test_the_readme_says_which_release_was_last_checked_on_a_gpu():
    assert "The last release checked on a GPU is" in PAGES[0].read_text(encoding="utf-8")
