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
from nbdev.doclinks import nbpath2html
from nbdev.processors import FilterDefaults

KATEX_VERSION = "0.16.22"
WIDGET = "application/vnd.jupyter.widget-view+json"
TOOLS = Path(".tools")
STAGED = Path("_proc")
SITE = Path("_docs")
PARTS = {
    "tutorials": "Tutorials",
    "1_bounds": "Bounds",
    "2_linear": "Linear classifiers",
    "3_bagging": "Bias and variance",
    "4_votes": "Votes",
    "5_practice": "Guarantees in practice",
    "6_labels": "Fewer labels",
    "7_evidence": "Evidence",
    "default_model": "The default model",
    "checks": "Checks",
    "tools": "Tools",
    "experiments": "Experiments",
}
FIRST_UNDER_THE_HOOD = 50
REFERENCE = ["notation.ipynb", "api.ipynb", "bibliography.ipynb"]


def require(program: str, advice: str) -> None:
    """Stop with advice if a program is not installed."""
    if not shutil.which(program):
        raise SystemExit(f"Building the site needs {program}: {advice}")


def prepare(path: Path) -> None:
    """Apply nbdev's directives to a copy of a notebook."""
    notebook = read_nb(path)
    # nbdev keeps only the title and the question of the first cell.
    parts = notebook.cells[0].source.split("\n\n", 2)
    notebook.cells[:1] = [
        mk_cell(text, "markdown") for text in ("\n\n".join(parts[:2]), *parts[2:])
    ]
    for cell in notebook.cells:
        if "outputs" in cell:  # a widget needs a kernel
            cell["outputs"] = [
                o for o in cell["outputs"] if WIDGET not in o.get("data", {})
            ]
    FilterDefaults()(notebook)
    write_nb(notebook, path)


def add_katex(folder: Path) -> None:
    """Copy KaTeX into the site, so that mathematics renders offline."""
    archive = TOOLS / f"katex-{KATEX_VERSION}.tgz"
    if not archive.exists():
        require("npm", "it fetches KaTeX once. Install Node.js.")
        TOOLS.mkdir(exist_ok=True)
        command = ["npm", "pack", "--silent", f"katex@{KATEX_VERSION}"]
        subprocess.run(command, cwd=TOOLS, check=True)
    (folder / "fonts").mkdir(parents=True)
    with tarfile.open(archive) as package:
        for name in package.getnames():
            path = Path(name)
            wanted = path.name in ("katex.min.js", "katex.min.css", "LICENSE")
            if (wanted or path.suffix == ".woff2") and (
                file := package.extractfile(name)
            ):
                place = folder if wanted else folder / "fonts"
                (place / path.name).write_bytes(file.read())


def part_contents(part: Path) -> list[object]:
    """List a part's chapters in the order of their numbers, and then its machinery."""
    chapters: list[object] = []
    machinery: list[object] = []
    numbered = ((int(p.name.partition("_")[0]), p) for p in part.glob("*.ipynb"))
    for number, path in sorted(numbered):
        teaches = number < FIRST_UNDER_THE_HOOD
        (chapters if teaches else machinery).append(f"{part.name}/{path.name}")
    if machinery:
        chapters.append({"section": "Under the hood", "contents": machinery})
    return chapters


def add_sidebar(folder: Path) -> None:
    """Give each folder a section of the sidebar."""
    contents: list[object] = [{"text": "Home", "href": "index.ipynb"}]
    for name, title in PARTS.items():
        contents.append({"section": title, "contents": part_contents(folder / name)})
    contents.append({"section": "Reference", "contents": REFERENCE})
    sidebar = {"website": {"sidebar": {"contents": contents}}}
    (folder / "sidebar.yml").write_text(json.dumps(sidebar))  # JSON is YAML


def remove_network_scripts(page: Path) -> None:
    """Drop the widget loaders that Quarto adds, from a CDN, beside any HTML output."""
    loader = r"<script [^>]*/(jquery|require)\.min\.js[^>]*></script>"
    shim = r"<script[^>]*>define\('jquery'.*?</script>"
    page.write_text(re.sub(f"{loader}|{shim}", "", page.read_text("utf-8")), "utf-8")


def check_page_names(folder: Path) -> None:
    """Refuse two notebooks that would be one page once nbdev drops their numbers."""
    pages = Counter(nbpath2html(path) for path in folder.rglob("*.ipynb"))
    if clashes := [page.name for page, count in pages.items() if count > 1]:
        raise SystemExit(f"Several notebooks would become {clashes}: rename them.")


def build(quarto: list[str]) -> None:
    """Let nbdev apply the notebooks' directives, and Quarto render the result."""
    require(quarto[0], "see https://quarto.org/docs/get-started/.")
    shutil.rmtree(STAGED, ignore_errors=True)
    shutil.copytree("nbs", STAGED, ignore=shutil.ignore_patterns(".*"))
    for notebook in STAGED.rglob("*.ipynb"):
        prepare(notebook)
    check_page_names(STAGED)
    add_sidebar(STAGED)
    add_katex(STAGED / "katex")
    subprocess.run(
        [*quarto, "render", "--log-level", "warning"], cwd=STAGED, check=True
    )
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGED / SITE.name, SITE)
    for page in SITE.rglob("*.html"):
        remove_network_scripts(page)
    print(
        f"To read the site: python3 -m http.server --bind 127.0.0.1 --directory {SITE}"
    )


if __name__ == "__main__":
    build(sys.argv[1:] or ["quarto"])
