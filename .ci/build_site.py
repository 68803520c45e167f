"""Render the notebooks into _docs/. The arguments are the command that runs Quarto."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

from fastcore.nbio import mk_cell, read_nb, write_nb
from finish_site import finish
from nbdev.processors import FilterDefaults
from site_layout import Sections, appendix, book, page_of

KATEX, MINISEARCH = "katex@0.16.22", "minisearch@7.2.0"
# Such as (1 - r), but not one that follows \big or \left.
SHORT_BRACKET = re.compile(r"(?<![gt])\([^(){}]{1,12}(?<!\\big)(?<!\\Big)\)")
TOOLS = Path(".tools")
STAGED = Path("_proc")
SITE = Path("_docs")


def require(program: str, advice: str) -> None:
    """Stop with advice if a program is not installed."""
    if not shutil.which(program):
        raise SystemExit(f"Building the site needs {program}: {advice}")


def as_shown(source: str) -> str:
    """Fold the code that nbdev would hide, so that a reader can copy all of it."""
    hiding = r"^#\| (export|hide|echo: false)\n"
    if not re.search(hiding, source, flags=re.M):
        return source
    return "#| code-fold: true\n" + re.sub(hiding, "", source, flags=re.M)


def with_breaks(formula: re.Match[str]) -> str:
    """Let a phone break a line between two formulas, and not inside a short bracket."""
    if r"\\" in formula[0]:
        return formula[0]
    kept_whole = SHORT_BRACKET.sub(r"{\g<0>}", formula[0])
    return kept_whole.replace(r"\qquad", r"\qquad \\ ")


def prepare(path: Path, fold: bool = True) -> None:
    """Apply nbdev's directives to a copy of a notebook."""
    notebook = read_nb(path)
    # nbdev keeps only the title and the question of the first cell.
    parts = notebook.cells[0].source.split("\n\n", 2)
    cells = [mk_cell(text, "markdown") for text in ("\n\n".join(parts[:2]), *parts[2:])]
    for cell in notebook.cells[1:]:
        if cell.source.startswith("%%sh\n"):
            command = cell.source.removeprefix("%%sh\n")
            cells.append(mk_cell(f"```sh\n{command}\n```", "markdown"))
            cell.set_source("#| echo: false\npass")  # what is left is its output
        elif cell.cell_type == "code" and fold:
            cell.set_source(as_shown(cell.source))
        cells.append(cell)
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.set_source(re.sub(r"(?s)\$\$.*?\$\$", with_breaks, cell.source))
    notebook.cells[:] = cells
    write_nb(notebook, path)
    notebook = read_nb(path)  # which finds the directives anew
    FilterDefaults()(notebook)
    write_nb(notebook, path)


def fetched(package: str) -> Path:
    """Return an npm package's archive, which is fetched once."""
    archive = TOOLS / f"{package.replace('@', '-')}.tgz"
    if not archive.exists():
        require("npm", "it fetches KaTeX and MiniSearch once. Install Node.js.")
        TOOLS.mkdir(exist_ok=True)
        subprocess.run(["npm", "pack", "--silent", package], cwd=TOOLS, check=True)
    return archive


def search_engine() -> str:
    """Return MiniSearch's script, under its licence."""
    with tarfile.open(fetched(MINISEARCH)) as package:
        files = map(
            package.extractfile, ["package/LICENSE.txt", "package/dist/umd/index.js"]
        )
        licence, script = (file.read().decode() for file in files if file)
    return f"/* {licence} */\n{script.partition('//# sourceMappingURL')[0]}"


def add_katex(folder: Path) -> None:
    """Copy KaTeX into the site, so that mathematics renders offline."""
    (folder / "fonts").mkdir(parents=True)
    with tarfile.open(fetched(KATEX)) as package:
        for name in package.getnames():
            path = Path(name)
            wanted = path.name in ("katex.min.js", "katex.min.css", "LICENSE")
            if (wanted or path.suffix == ".woff2") and (
                file := package.extractfile(name)
            ):
                place = folder if wanted else folder / "fonts"
                (place / path.name).write_bytes(file.read())


def add_sidebar(folder: Path) -> None:
    """List the book's parts, and then one folded appendix."""

    def listed(sections: Sections) -> list[object]:
        return [{"section": title, "contents": sections[title]} for title in sections]

    contents = [
        {"text": "Home", "href": "index.ipynb"},
        *listed(book()),
        {"section": "Appendix", "contents": listed(appendix())},
    ]
    sidebar = {"website": {"sidebar": {"contents": contents}}}
    (folder / "sidebar.yml").write_text(json.dumps(sidebar))  # JSON is YAML


def check_page_names(folder: Path) -> None:
    """Refuse two notebooks that would be one page once nbdev drops their numbers."""
    pages = Counter(page_of(str(path)) for path in folder.rglob("*.ipynb"))
    if clashes := [page for page, count in pages.items() if count > 1]:
        raise SystemExit(f"Several notebooks would become {clashes}: rename them.")


def build(quarto: list[str]) -> None:
    """Let nbdev apply the notebooks' directives, and Quarto render the result."""
    require(quarto[0], "see https://quarto.org/docs/get-started/.")
    shutil.rmtree(STAGED, ignore_errors=True)
    shutil.copytree("nbs", STAGED, ignore=shutil.ignore_patterns(".*"))
    for notebook in STAGED.rglob("*.ipynb"):
        prepare(notebook, fold=notebook.parent != STAGED)
    check_page_names(STAGED)
    add_sidebar(STAGED)
    add_katex(STAGED / "katex")
    subprocess.run(
        [*quarto, "render", "--log-level", "warning"], cwd=STAGED, check=True
    )
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGED / SITE.name, SITE)
    finish(SITE, search_engine())
    print(
        f"To read the site: python3 -m http.server --bind 127.0.0.1 --directory {SITE}"
    )


if __name__ == "__main__":
    build(sys.argv[1:] or ["quarto"])
