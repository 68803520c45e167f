"""Add to Quarto's pages what it does not make: downloads, links and a better search."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bs4 import BeautifulSoup
from site_layout import NOTEBOOKS, appendix, book, page_of

import pbgd_lit

PUBLIC = set(dir(pbgd_lit)) - {"datasets"}
PACKAGED = "pyproject.toml", "setup.py", "settings.ini", "MANIFEST.in", "README.md"
WEIGHTS = {"Tutorials": 2.0, "Evidence": 0.8}  # in search; the rest of the book has 1
APPENDIX_WEIGHT = 0.25
JUNK = shutil.ignore_patterns(".*", "__pycache__")


def add_downloads(site: Path) -> str:
    """Put the notebooks and the wheel on the site, and return the wheel's name."""
    shutil.copytree(NOTEBOOKS, site / "notebooks", ignore=JUNK)
    shutil.rmtree(site / "notebooks/site")
    shutil.make_archive(str(site / "notebooks"), "zip", site, "notebooks")
    with TemporaryDirectory() as copy:  # a build leaves files beside its sources
        shutil.copytree("pbgd_lit", Path(copy, "pbgd_lit"), ignore=JUNK)
        for name in *PACKAGED, "LICENSE":
            shutil.copy(name, copy)
        command = [sys.executable, "-m", "build", "--wheel", "--outdir", site, copy]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return next(site.glob("*.whl")).name


def imported_names(notebook: str) -> list[str]:
    """Return the public names that a notebook imports."""
    cells = json.loads((NOTEBOOKS / notebook).read_text("utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells)
    imports = " ".join(re.findall(r"from pbgd_lit import (\([^)]*\)|.*)", code))
    return sorted(PUBLIC.intersection(re.findall(r"\w+", imports)), key=str.lower)


def finish_page(site: Path, notebook: str, wheel: str) -> None:
    """Offer a page's notebook, and link the public names on it to the reference."""
    page = site / page_of(notebook)
    html, top = page.read_text("utf-8"), os.path.relpath(site, page.parent)

    def link(name: str, text: str) -> str:
        return f'<a href="{top}/api.html#{name.lower()}">{text}</a>'

    def linked(found: re.Match[str]) -> str:
        is_public = found[2] in PUBLIC and notebook != "api.ipynb"
        return link(found[2], found[0]) if is_public else found[0]

    # The first alternative passes over links and headings.
    html = re.sub(r"(?s)<(a|h\d)\b.*?</\1>|<code>(\w+)(?:\(\))?</code>", linked, html)
    offers = (
        f'Download <a download href="{top}/notebooks/{notebook}">this notebook</a>, '
        f'<a download href="{top}/notebooks.zip">all of them</a> or '
        f'<a download href="{top}/{wheel}">the package</a>.'
    )
    if notebook.startswith("tutorials/") and (names := imported_names(notebook)):
        offers += f" Reference: {', '.join(link(name, name) for name in names)}."
    title = r'(?s)<header id="title-block-header".*?</header>'
    html = re.sub(
        title, lambda found: f'{found[0]}<p class="offers">{offers}</p>', html
    )
    # Quarto loads these from a CDN, beside any HTML output.
    loader = r"<script [^>]*/(jquery|require)\.min\.js[^>]*></script>"
    shim = r"<script[^>]*>define\('jquery'.*?</script>"
    page.write_text(re.sub(f"{loader}|{shim}", "", html), "utf-8")


def reference_entries(site: Path) -> list[dict[str, Any]]:
    """Make a search entry for each name in the API reference."""
    page = BeautifulSoup((site / "api.html").read_text("utf-8"), "html.parser")
    return [
        {
            "href": f"api.html#{section['id']}",
            "title": "API reference",
            "section": heading.text,
            "name": heading.text,
            "text": " ".join(p.text for p in section.select("p, li")),
            "weight": 0.7,
        }
        for section in page.select("section.level3")
        if (heading := section.h3)
    ]


def finish_search(site: Path, engine: str) -> None:
    """Weigh the search entries, and put our engine in place of Quarto's."""
    weights = {page_of(n): APPENDIX_WEIGHT for ns in appendix().values() for n in ns}
    for title, notebooks in book().items():
        weights |= {page_of(name): WEIGHTS.get(title, 1.0) for name in notebooks}
    entries = json.loads((site / "search.json").read_text("utf-8"))
    entries = [entry for entry in entries if not entry["href"].startswith("api.html#")]
    for entry in entries:
        entry["weight"] = weights.get(entry["href"].partition("#")[0], 0.7)
        entry["words"] = " ".join(
            re.findall("Other words for this:(.*)", entry["text"])
        )
    (site / "search.json").write_text(json.dumps(entries + reference_entries(site)))
    adapter = (NOTEBOOKS / "site/search.js").read_text("utf-8")
    fuse = site / "site_libs/quarto-search/fuse.min.js"
    if not fuse.exists():
        raise SystemExit("This Quarto searches otherwise: see nbs/site/search.js.")
    fuse.write_text(f"{engine}\n{adapter}", "utf-8")


def finish(site: Path, engine: str) -> None:
    """Finish every page, and the search."""
    wheel = add_downloads(site)
    for notebook in NOTEBOOKS.glob("**/*.ipynb"):
        if ".ipynb_checkpoints" not in notebook.parts:
            finish_page(site, notebook.relative_to(NOTEBOOKS).as_posix(), wheel)
    finish_search(site, engine)
