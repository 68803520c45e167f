"""Fail if a built site has a broken link or a bare figure, or needs the network."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup


@cache
def file_at(start: Path, address: str) -> Path:
    """Return the file that an address names."""
    target = (start / unquote(address).lstrip("/")).resolve()
    return target / "index.html" if target.is_dir() else target


def link_faults(
    path: Path, page: BeautifulSoup, site: Path, ids: dict[Path, set[str]]
) -> Iterator[str]:
    """Find links that lead nowhere, and resources that come from elsewhere."""
    for tag in page.find_all(lambda tag: "href" in tag.attrs or "src" in tag.attrs):
        address = str(tag.get("href") or tag.get("src") or "")
        url = urlsplit(address)
        if url.netloc and tag.name != "a":
            yield f"loads {address} from the network"
        if url.scheme or url.netloc:
            continue
        start = site if url.path.startswith("/") else path.parent
        target = file_at(start, url.path) if url.path else path
        if target in ids:
            if url.fragment and unquote(url.fragment) not in ids[target]:
                yield f"no such section {address}"
        elif (
            not target.is_file()
            or site not in target.parents
            or (target.suffix == ".ipynb" and not tag.has_attr("download"))
        ):
            yield f"broken link {address}"


def text_faults(page: BeautifulSoup) -> Iterator[str]:
    """Find references that Quarto could not resolve, and TeX that it left as text."""
    for text in page.find_all(string=re.compile(r"\?@|\$\$|\$[^$]*\\[a-zA-Z]+[^$]*\$")):
        if not text.find_parent(["script", "style", "code", "pre"]):
            yield f"unresolved reference or raw TeX in {text.strip()[:80]!r}"


def find_faults(site: Path) -> list[str]:
    """List what is wrong with each page."""
    site = site.resolve()
    pages = {path: path.read_text("utf-8") for path in sorted(site.rglob("*.html"))}
    ids = {path: set(re.findall(r'\sid="(.*?)"', html)) for path, html in pages.items()}
    faults = [] if site / "index.html" in pages else ["index.html: missing"]
    for path, html in pages.items():
        page = BeautifulSoup(html, "html.parser")
        found = [*link_faults(path, page, site, ids), *text_faults(page)]
        found += [
            f"no alternative text for {image.get('src')}"
            for image in page.find_all("img")
            if not image.get("alt")
        ]
        if "quarto-sidebar" in ids[path] and not page.select_one(
            ".sidebar-link.active"
        ):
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
