import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from textwrap import indent

import nbformat
import notebook_shell
import pytest

import pbgd_lit

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted([*ROOT.glob("nbs/*.ipynb"), *ROOT.glob("nbs/[!.]*/*.ipynb")])
execute = runpy.run_path(str(ROOT / ".ci/run_notebooks.py"))["execute"]


def complaints(notebook):
    return [
        output.get("text") or output.get("evalue")
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "error"
        or (output.get("name") == "stderr" and not cell.source.startswith("%%sh"))
    ]


def exit_codes(notebook):
    texts = (o.get("text", "") for c in notebook.cells for o in c.get("outputs", []))
    return re.findall(r"exit code (\d+)", " ".join(texts))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path):
    if path.parent.name == "tutorials" or not notebook_shell.CAN_FORK:
        ran = execute(path)  # in a Jupyter kernel, as readers run them
        assert exit_codes(ran) == exit_codes(nbformat.read(path, 4))
    else:
        notebook_shell.run_in_new_process(path)


@pytest.mark.skipif(not notebook_shell.CAN_FORK, reason="needs a fork server")
def test_a_notebook_fails_on_an_error_and_leaves_no_names_behind(tmp_path):
    for name, source in ("sets", "seen = 1"), ("reads", "seen"):
        cells = [nbformat.v4.new_code_cell(source)]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / name)
    notebook_shell.run_in_new_process(tmp_path / "sets")
    with pytest.raises(RuntimeError, match="NameError"):
        notebook_shell.run_in_new_process(tmp_path / "reads")


@pytest.mark.skipif(os.name != "posix", reason="Windows has only TCP for kernels")
def test_kernels_take_no_ports_that_a_parallel_test_could_want(tmp_path):
    cell = nbformat.v4.new_code_cell(
        "from ipykernel import get_connection_info\n"
        "print(get_connection_info(unpack=True)['transport'])"
    )
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "ask.ipynb")
    assert execute(tmp_path / "ask.ipynb").cells[0].outputs[0].text == "ipc\n"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_outputs_have_no_warnings_or_progress_bars(path):
    assert complaints(nbformat.read(path, 4)) == []


def exported_files(root):
    paths = [root / "README.md", *root.glob("pbgd_lit/**/*.py*")]
    return {
        path.relative_to(root).as_posix(): path.read_text("utf-8")
        for path in paths
        if "__pycache__" not in path.parts
    }


def test_package_and_readme_are_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "pbgd_lit").mkdir()
    for written_by_hand in ROOT.glob("pbgd_lit/__init__.py*"):
        shutil.copy(written_by_hand, tmp_path / "pbgd_lit")
    subprocess.run([sys.executable, ROOT / ".ci/export.py"], cwd=tmp_path, check=True)
    fresh, committed = exported_files(tmp_path), exported_files(ROOT)
    differing = [
        name for name in fresh | committed if fresh.get(name) != committed.get(name)
    ]
    assert differing == [], "edit the notebooks, then run `make export`"


def imported_modules(path, module):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = module.split(".")[: -node.level] if node.level else []
            source = ".".join(filter(None, [*parents, node.module]))
            yield from (source, *(f"{source}.{alias.name}" for alias in node.names))


# Each part may import those before it. Two that share a line may import each other.
LAYERS = """
plumbing
bounds certificates
checks tables
linear
bagging default_model
votes
practice
labels
files
tools
experiments
""".strip().splitlines()
MAY_IMPORT = {
    part: " ".join(LAYERS[: k + 1])
    for k, line in enumerate(LAYERS)
    for part in line.split()
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in ROOT.glob("pbgd_lit/**/*.py")
    if not path.name.startswith("_")
}
IMPORTS = {
    name: set(imported_modules(path, name)) - {name} for name, path in MODULES.items()
}


def layer_of(module):
    return "experiments" if module == "pbgd_lit.datasets" else module.split(".")[1]


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_part_imports_only_the_layers_below_it(layer):
    used = {
        layer_of(imported)
        for module in MODULES
        if layer_of(module) == layer
        for imported in IMPORTS[module] & MODULES.keys()
    }
    assert used and used <= {layer, *MAY_IMPORT[layer].split()}


def test_no_imports_form_a_cycle_or_need_a_notebook():
    TopologicalSorter(IMPORTS).prepare()
    libraries = {name.split(".")[0] for names in IMPORTS.values() for name in names}
    assert not libraries & {"nbdev", "fastcore", "IPython", "ipywidgets"}


def test_one_folder_is_one_subpackage():
    for module, path in MODULES.items():
        folder = re.search(r"File to edit: \S*nbs/(\w+)/", path.read_text("utf-8"))[1]
        assert layer_of(module) == folder.lstrip("0123456789_") in MAY_IMPORT
    for folder in {path.parent for path in NOTEBOOKS} - {ROOT / "nbs"}:
        numbers = [int(path.name.split("_")[0]) for path in folder.glob("*.ipynb")]
        assert len(set(numbers)) == len(numbers)


@pytest.mark.parametrize("module", MODULES)
def test_a_notebook_is_named_for_its_module_and_asserts_an_example(module):
    source = MODULES[module].read_text("utf-8")
    path = ROOT / re.search(r"File to edit: \S*?(nbs/\S+)\.", source)[1]
    assert path.stem.partition("_")[2] == module.rpartition(".")[2]
    code = [c.source for c in nbformat.read(path, 4).cells if c.cell_type == "code"]
    assert any("assert " in cell for cell in code if not cell.startswith("#| export"))


def test_the_readme_shows_what_the_demo_prints(capsys):
    runpy.run_module("pbgd_lit._demo")
    printed = capsys.readouterr().out
    assert "at most" in printed
    assert indent(printed, "    ") in (ROOT / "README.md").read_text("utf-8")


def prose(path):
    cells = nbformat.read(path, 4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def test_every_citation_is_in_the_bibliography():
    entries = prose(ROOT / "nbs/bibliography.ipynb").splitlines()
    citation = r"([A-Z][\w-]+)(?: et al\.)? \(?((?:19|20)\d\d)\)"
    cited = {pair for path in NOTEBOOKS for pair in re.findall(citation, prose(path))}
    assert ("Catoni", "2007") in cited
    unlisted = [
        (name, year)
        for name, year in sorted(cited)
        if not any(re.search(rf" {name}[, ].*\({year}\)", entry) for entry in entries)
    ]
    assert unlisted == []


def test_the_api_reference_shows_todays_docstrings():
    path = ROOT / "nbs/api.ipynb"
    stored, fresh = (
        notebook.cells[-1].outputs[0].data["text/markdown"]
        for notebook in (nbformat.read(path, 4), execute(path))
    )
    assert all(
        f"### {name}\n" in fresh for name in set(pbgd_lit.__all__) - {"datasets"}
    )
    assert fresh.count("](#") == fresh.count("\n### ")
    assert stored == fresh, "run `make outputs NOTEBOOKS=nbs/api.ipynb`"
