"""Fail if a built site does not work for a reader with a phone and no network."""

import shutil
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from playwright.sync_api import Page, Route, sync_playwright
from playwright.sync_api import TimeoutError as BrowserTimeout
from site_layout import course, page_of

ORIGIN = "http://site.test"  # never looked up: every request is answered from the disk
PHONE_WIDTH = 360
FIRST_RESULTS = 3
SEARCHES = {
    "existing model": "certify_your_model",
    "pretrained": "certify_your_model",
    "pytorch": "certify_your_model",
    "how many labels do I need": "certify_your_model|planning|few_labels",
    "sample size": "certify_your_model|planning",
    "exit code": "cli.html",
    "LLM": "llm_judge",
    "imbalanced": "lowest_cost",
    "fairness": "gate_a_release",
    "monitor drift in production": "watch_a_model",
    "is my model overfitting": "bias_or_variance",
    "compare two models": "replace_a_model",
    "rows_needed": "api.html.*#rows_needed",
    "certify_best()": "api.html.*#certify_best",
    "Goal": "api.html.*#goal",
}
MOVABLE = [
    "1_bounds/kl_bound.html",
    "2_linear/gaussian.html",
    "3_bagging/plots.html",
    "6_labels/betting.html",
]
LAYOUT_FAULTS = """async () => {
    document.querySelectorAll("details").forEach(d => d.open = true);
    await document.fonts.ready;
    fitToScreen();
    const all = selector => [...document.querySelectorAll(`main ${selector}`)];
    const canScroll = e => /auto|scroll/.test(getComputedStyle(e).overflowX);
    const scrolls = e => canScroll(e) && e.scrollWidth > e.clientWidth + 2;
    const inScroller = e => e && (canScroll(e) || inScroller(e.parentElement));
    const pastTheEdge = e => e.getBoundingClientRect().right > innerWidth + 1;
    const faults = {
        "cuts off": all(":is(p, li, table, pre, .katex-html > *)")
            .filter(e => pastTheEdge(e) && !inScroller(e)),
        "does not show the whole formula": all(".math.display, main .katex-display")
            .filter(scrolls),
        "scrolls with no cue at": all(":is(div, table, pre)").filter(scrolls)
            .filter(e => !e.previousElementSibling?.matches(".scroll-cue")),
        "cannot render": all(".katex-error"),
    };
    const textOf = e => (e.querySelector("annotation") ?? e).textContent.slice(0, 70);
    const found = Object.entries(faults)
        .flatMap(([fault, elements]) => elements.map(e => `${fault} ${textOf(e)}`));
    const width = document.documentElement.scrollWidth;
    return width > innerWidth ? [`scrolls sideways, to ${width} px`, ...found] : found;
}"""
WHAT_IS_DRAWN = """() => [...document.querySelectorAll(".movable g[display=inline]")]
    .map(layer => layer.innerHTML).join()"""


def slider_faults(page: Page) -> Iterator[str]:
    """Move each slider by the keyboard, and see that the figure follows."""
    if not (sliders := page.locator(".movable input").all()):
        yield "has no slider"
    for slider in sliders:
        before = page.evaluate(WHAT_IS_DRAWN)
        slider.press("ArrowRight")
        if page.evaluate(WHAT_IS_DRAWN) in (before, ""):
            yield "has a slider that does not move its figure"


def page_faults(page: Page, name: str, following: str | None) -> Iterator[str]:
    """Open a page with everything unfolded, and find what does not fit or work."""
    page.goto(f"{ORIGIN}/{name}")
    yield from page.evaluate(LAYOUT_FAULTS)
    if name in MOVABLE:
        yield from slider_faults(page)
    if following:
        ways = {"arrow": ".nav-page-next a", "link": "main p:has-text('Next:') a"}
        for way, selector in ways.items():
            address = page.locator(selector).last.evaluate("link => link.href")
            if address != f"{ORIGIN}/{following}":
                yield f"its {way} leads to {address}, and not to {following}"


def search_faults(page: Page) -> Iterator[str]:
    """Type each search as a reader would, and wait for its page to come early."""
    is_early = """([words, wanted, most]) => {
        const links = [...document.querySelectorAll(".search-result-link")]
            .filter(link => new URL(link.href).searchParams.get("q") === words);
        const pages = [...new Set(links.map(link => link.pathname))].slice(0, most);
        return links.some(link =>
            pages.includes(link.pathname) && new RegExp(wanted).test(link.href));
    }"""
    page.goto(f"{ORIGIN}/index.html")
    for words, wanted in SEARCHES.items():
        page.locator("#quarto-search input").fill(words)
        try:
            page.wait_for_function(is_early, arg=[words, wanted, FIRST_RESULTS])
        except BrowserTimeout:
            yield f"searching for {words!r} does not lead to {wanted}"


def find_faults(site: Path) -> list[str]:
    """Try every page on a narrow screen, and the searches on a wide one."""

    def serve(route: Route) -> None:
        path = site / unquote(urlsplit(route.request.url).path).lstrip("/")
        route.fulfill(path=path) if path.is_file() else route.abort()

    following = dict(pairwise(map(page_of, course())))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 740})
        page.route("**/*", serve)
        faults = [
            f"{name}: {fault}"
            for name in sorted(
                p.relative_to(site).as_posix() for p in site.rglob("*.html")
            )
            for fault in page_faults(page, name, following.get(name))
        ]
        page.set_viewport_size({"width": 1280, "height": 800})
        return [*faults, *search_faults(page)]


if __name__ == "__main__":
    if faults := find_faults(Path(sys.argv[1])):
        raise SystemExit("\n".join(faults))
    print("Every page fits a phone, the course is unbroken, and searches find pages.")
