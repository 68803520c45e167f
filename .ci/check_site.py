"""Fail if a built site has a broken link or a bare figure, or needs the network."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup

Pages = dict[Path, BeautifulSoup]


def link_faults(page: Path, site: Path, pages: Pages) -> Iterator[str]:
    """Find links that lead nowhere, and resources that come from elsewhere."""
    for tag in pages[page].select("[href], [src]"):
        address = str(tag.get("href") or tag.get("src") or "")
        url = urlsplit(address)
        if url.netloc and tag.name != "a":
            yield f"loads {address} from the network"
        if url.scheme or url.netloc:
            continue
        start = site if url.path.startswith("/") else page.parent
        target = (start / unquote(url.path).lstrip("/")).resolve() if url.path else page
        if target.is_dir():
            target /= "index.html"
        if (
            not target.is_file()
            or site not in target.parents
            or (target.suffix == ".ipynb" and not tag.has_attr("download"))
        ):
            yield f"broken link {address}"
        elif (
            url.fragment
            and target in pages
            and not pages[target].find(id=unquote(url.fragment))
        ):
            yield f"no such section {address}"


def text_faults(page: BeautifulSoup) -> Iterator[str]:
    """Find references that Quarto could not resolve, and TeX that it left as text."""
    for text in page.find_all(string=re.compile(r"\?@|\$\$|\$[^$]*\\[a-zA-Z]+[^$]*\$")):
        if not text.find_parent(["script", "style", "code", "pre"]):
            yield f"unresolved reference or raw TeX in {text.strip()[:80]!r}"


def find_faults(site: Path) -> list[str]:
    """List what is wrong with each page."""
    site = site.resolve()
    pages = {
        path: BeautifulSoup(path.read_text("utf-8"), "html.parser")
        for path in sorted(site.rglob("*.html"))
    }
    faults = [] if site / "index.html" in pages else ["index.html: missing"]
    for path, page in pages.items():
        found = [*link_faults(path, site, pages), *text_faults(page)]
        found += [
            f"no alternative text for {image.get('src')}"
            for image in page.select("main img")
            if not image.get("alt")
        ]
        if page.select("#quarto-sidebar") and not page.select(".sidebar-link.active"):
            found.append("is in no part of the sidebar")
        faults += [
            f"{path.relative_to(site)}: {fault}" for fault in dict.fromkeys(found)
        ]
    for sheet in site.rglob("*.css"):
        if re.search(r"""(@import|url\()\s*["']?https?:""", sheet.read_text("utf-8")):
            faults.append(f"{sheet.relative_to(site)}: loads from the network")
    return faults


if __name__ == "__main__":
    if faults := find_faults(Path(sys.argv[1])):
        raise SystemExit("\n".join(faults))
    print("Every link and reference resolves.")
