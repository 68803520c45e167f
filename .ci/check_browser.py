"""Fail if a built site scrolls sideways on a phone, or its search misses a page."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.sync_api import Page, Route, sync_playwright
from playwright.sync_api import TimeoutError as BrowserTimeout

ORIGIN = "http://site.test"  # never looked up: every request is answered from the disk
PHONE_WIDTH = 360
SEARCHES = dict.fromkeys(
    ["existing model", "trained model", "pretrained"], "certify_your_model"
)
# Text is cut off if it ends past the screen, with no box around it that scrolls.
CUT_OFF = """() => {
    const scrolls = e => e && (
        /auto|scroll/.test(getComputedStyle(e).overflowX) || scrolls(e.parentElement));
    const texts = "main :is(p, li, table, pre, .katex-html > *)";
    return [...document.querySelectorAll(texts)]
        .filter(e => e.getBoundingClientRect().right > innerWidth + 1 && !scrolls(e))
        .map(e => e.textContent.slice(0, 40));
}"""


def layout_faults(page: Page, name: str) -> Iterator[str]:
    """Open a page with everything unfolded, and find what does not fit."""
    page.goto(f"{ORIGIN}/{name}")
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    page.evaluate("document.fonts.ready")
    if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE_WIDTH:
        yield f"{name}: scrolls sideways, to {width} px"
    for text in page.evaluate(CUT_OFF):
        yield f"{name}: cuts off {text!r}"
    if page.locator(".katex-error").count():
        yield f"{name}: has an equation that does not render"


def search_faults(page: Page) -> Iterator[str]:
    """Type each search as a reader would, and wait for its page to be listed."""
    for words, wanted in SEARCHES.items():
        page.goto(f"{ORIGIN}/index.html")
        page.locator("#quarto-search input").fill(words)
        try:
            page.wait_for_selector(f".search-result-link[href*={wanted}]")
        except BrowserTimeout:
            yield f"searching for {words!r} does not find {wanted}"


def find_faults(site: Path) -> list[str]:
    """Try every page on a narrow screen, and the searches on a wide one."""

    def serve(route: Route) -> None:
        path = site / unquote(urlsplit(route.request.url).path).lstrip("/")
        route.fulfill(path=path) if path.is_file() else route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 740})
        page.route("**/*", serve)
        names = sorted(p.relative_to(site).as_posix() for p in site.rglob("*.html"))
        faults = [fault for name in names for fault in layout_faults(page, name)]
        page.set_viewport_size({"width": 1280, "height": 800})
        return [*faults, *search_faults(page)]


if __name__ == "__main__":
    if faults := find_faults(Path(sys.argv[1])):
        raise SystemExit("\n".join(faults))
    print("Every page fits a phone, and every search finds its page.")
