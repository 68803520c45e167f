"""The chapters' numbers, their links, the sidebar and the README give one order."""

import json
import posixpath
import re
import runpy
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYOUT = runpy.run_path(str(ROOT / ".ci/site_layout.py"))
COURSE = LAYOUT["course"]()
README = (ROOT / "README.md").read_text("utf-8")


def sources(name):
    cells = json.loads((ROOT / "nbs" / name).read_text("utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells]


def title(name):
    return sources(name)[0].splitlines()[0].removeprefix("# ")


@pytest.mark.parametrize("name", COURSE)
def test_a_chapter_has_its_number_and_ends_with_a_link_to_the_next(name):
    number, last_cell = COURSE.index(name) + 1, sources(name)[-1]
    assert title(name).startswith(f"{number}. ")
    if name == COURSE[-1]:
        assert last_cell.startswith("That ends the course.")
    else:
        address = posixpath.relpath(COURSE[number], posixpath.dirname(name))
        assert last_cell == f"Next: [{title(COURSE[number])}]({address})"
        assert "Next: " not in "".join(sources(name)[:-1])


def test_the_sidebar_has_each_notebook_once_and_the_course_unbroken():
    sections = [*LAYOUT["book"]().values(), *LAYOUT["appendix"]().values()]
    listed = [name for names in sections for name in names]
    found = [*ROOT.glob("nbs/*.ipynb"), *ROOT.glob("nbs/[!.]*/*.ipynb")]
    every = sorted(path.relative_to(ROOT / "nbs").as_posix() for path in found)
    assert sorted(["index.ipynb", *listed]) == every
    assert listed[listed.index(COURSE[0]) :][: len(COURSE)] == COURSE


def test_the_readme_gives_each_part_its_chapters_and_names_todays_wheel():
    parts = re.findall(r"\| (\d+)–(\d+) \| \[.*?\]\(nbs/(.*?)\)", README)
    covered = [n for first, last, _ in parts for n in range(int(first), int(last) + 1)]
    assert covered == list(range(1, len(COURSE) + 1))
    assert all(COURSE[int(first) - 1] == name for first, _, name in parts)
    assert f"through {len(COURSE)} chapters" in README
    assert f"pbgd_lit-{version('pbgd_lit')}-py3-none-any.whl" in README


@pytest.mark.parametrize("name", LAYOUT["book"]()["Tutorials"])
def test_a_tutorial_hides_no_code(name):
    hiding = r"^#\| *(hide|export|echo: false|include: false)"
    assert not re.search(hiding, "\n".join(sources(name)), flags=re.M)
