import json
import runpy
import shutil
from pathlib import Path

import pytest

CHECKER = Path(__file__).parents[1] / ".ci/check_site.py"
find_faults = runpy.run_path(str(CHECKER))["find_faults"]


def faults_of(body, folder):
    (folder / "other.html").write_text('<h2 id="proof">Proof</h2>')
    (folder / "unrendered.ipynb").write_text("{}")
    (folder / "index.html").write_text(body)
    return find_faults(folder)


def test_a_sound_page_passes(tmp_path):
    body = (
        '<a href="other.html#proof">a</a> <a href="/">b</a> <code>?@x</code>'
        '<a href="https://example.org/">c</a> costs $5, or $6'
    )
    assert faults_of(body, tmp_path) == []


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ('<a href="gone.html">a</a>', "broken link gone.html"),
        ('<a href="unrendered.ipynb">a</a>', "broken link"),
        ('<img src="gone.png" alt="A">', "broken link gone.png"),
        ('<a href="other.html#lemma">a</a>', "no such section"),
        ('<a href="#lemma">a</a>', "no such section"),
        ("<strong>?@thm-general</strong>", "unresolved reference"),
        (r"<p>with $ \delta $ small</p>", "raw TeX"),
        ('<script src="https://example.org/a.js"></script>', "from the network"),
        ('<main><img src="other.html"></main>', "no alternative text"),
        ('<nav id="quarto-sidebar"></nav>', "no part of the sidebar"),
    ],
)
def test_each_kind_of_fault_is_found(body, fault, tmp_path):
    (found,) = faults_of(body, tmp_path)
    assert fault in found


def test_a_font_from_the_network_is_found(tmp_path):
    (tmp_path / "theme.css").write_text('@import"https://example.org/font.css";')
    assert faults_of("", tmp_path) == ["theme.css: loads from the network"]


@pytest.fixture
def staged(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(CHECKER.parent)

    def staged(name):
        page = Path(shutil.copy(CHECKER.parents[1] / "nbs" / name, tmp_path))
        runpy.run_path(str(CHECKER.with_name("build_site.py")))["prepare"](page)
        return ["".join(c["source"]) for c in json.loads(page.read_bytes())["cells"]]

    return staged


def test_a_page_keeps_the_paragraphs_under_its_title(staged):
    text = " ".join(staged("bibliography.ipynb"))
    assert "title: Bibliography" in text and "Marchand" in text


def test_a_page_folds_its_imports_and_shows_a_command_as_shell(staged):
    (imports,) = [
        cell for cell in staged("plumbing/02_listing.ipynb") if "import" in cell
    ]
    assert "code-fold: true" in imports and "echo" not in imports
    cells = staged("tutorials/09_gate_a_release.ipynb")
    assert any(cell.startswith("```sh\npbgd-lit certify") for cell in cells)
