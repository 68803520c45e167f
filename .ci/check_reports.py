"""Fail if a report that the command wrote is cut off on a phone or on A4 paper."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from string import ascii_uppercase
from tempfile import TemporaryDirectory
from unicodedata import normalize

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright
from pypdf import PdfReader

from pbgd_lit.datasets import make_waveform
from pbgd_lit.tools.cli import main

PHONE, PAPER, LAPTOP = (360, 740), (680, 1009), (1280, 800)  # A4, inside its margins
LONG = "Regional_<b>teaching</b>_hospital_trust_of_the_north_eastern_district"
NAMES = ["--model-name", f"{LONG} triage, second edition", "--data-name", LONG * 2]
GATE = ["--target", "truth", "--predicted", "answer", "--by", "site"]
COMMANDS = {
    "screening": ["fit", "patients.csv", "--min-recall", "ill=0.9"],
    "withdrawn": ["fit", "twice.csv", *NAMES],
    "many_classes": ["certify", "26.csv", *GATE, "--max-error", "0.07", *NAMES],
    "ten_classes": ["certify", "10.csv", *GATE, "--min-recall", "0.5"],
    "three_classes": ["certify", "3.csv", *GATE, "--predicted", "truth copy", *NAMES],
}
# Each returns the texts that are at fault.
PAST_THE_EDGE = """() => [...document.querySelectorAll("body *")]
    .filter(e => e.checkVisibility() && (
        e.getBoundingClientRect().right > innerWidth + 1
        || (e.clientWidth && e.scrollWidth > e.clientWidth + 1)))
    .map(e => e.textContent.slice(0, 40))"""
BROKEN_WORDS = r"""() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const range = document.createRange(), broken = [];
    while (walker.nextNode()) {
        const node = walker.currentNode;
        if (node.parentElement.closest("pre")) continue;
        for (const word of node.data.matchAll(/[^\s-]+/g)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const lines = range.getClientRects().length;
            if (lines > (word[0].length < 16 ? 1 : 1 + word[0].length / 8))
                broken.push(word[0]);
        }
    }
    return broken;
}"""


def write_tables() -> None:
    """Make up patients, and tickets with long names in 50 subgroups."""
    X, y = make_waveform(600, random_state=0)
    patients = pd.DataFrame(X).add_prefix("x")
    patients["outcome"] = np.where(y == 1, "ill", "healthy")
    patients.to_csv("patients.csv", index=False)
    pd.concat([patients[:300]] * 2).to_csv("twice.csv", index=False)
    rng, n = np.random.default_rng(0), 20_000
    for K in 3, 10, 26:
        classes = [f"{letter}_{LONG}" for letter in ascii_uppercase[:K]]
        truth = rng.choice(range(K) if K == 10 else classes, n)
        tickets = pd.DataFrame({"truth": truth})
        for column in "answer", "truth copy":
            tickets[column] = np.where(rng.random(n) < 0.05, truth[::-1], truth)
        tickets["site"] = [f"Ward {k} of the {LONG}" for k in rng.integers(50, size=n)]
        tickets.to_csv(f"{K}.csv", index=False)


def squeezed(text: str) -> str:
    """Undo a PDF's ligatures, and remove the spaces, which it does not keep."""
    return re.sub(r"\s", "", normalize("NFKC", text))


def paper_faults(page: Page) -> Iterator[str]:
    """Print a page, and find what is missing, late or stranded."""
    printed = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True)))
    sheets = [squeezed(sheet.extract_text()) for sheet in printed.pages]
    whole = "".join(sheets)
    five_answers = page.locator(".answer:nth-of-type(-n + 5) :is(h2, p, li)")
    for text in five_answers.all_inner_texts():
        if squeezed(text) not in sheets[0]:
            yield f"the first printed page lacks {text[:40]!r}"
    for text in set(page.locator("th, td").all_inner_texts()):
        if squeezed(text) not in whole:
            yield f"the PDF lacks {text[:40]!r}"
    for heading in page.locator("h2, h3, .before-table").all_inner_texts():
        for number, sheet in enumerate(sheets, 1):
            body = sheet.removeprefix(str(number)).removesuffix(str(number))
            if body.endswith(squeezed(heading)):
                yield f"printed page {number} ends in the heading {heading[:40]!r}"


def report_faults(page: Page, path: Path) -> Iterator[str]:
    """Try a report on a phone, on a laptop and on paper."""
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    if page.locator("b, script").count():
        yield "a name became markup"
    for width, height in PHONE, LAPTOP, PAPER:
        page.emulate_media(media="print" if (width, height) == PAPER else "screen")
        page.set_viewport_size({"width": width, "height": height})
        for text in page.evaluate(PAST_THE_EDGE)[:3]:
            yield f"at {width} px, {text!r} is cut off"
        for word in page.evaluate(BROKEN_WORDS)[:3]:
            yield f"at {width} px, {word!r} is broken"
        fifth = page.locator(".answer").nth(4).evaluate("e => e.offsetTop")
        if (width, height) == LAPTOP and fifth + 50 > height:
            yield "a laptop's first screen does not reach the fifth answer"
    yield from paper_faults(page)


def find_faults() -> list[str]:
    """Write each report with the command, and try it."""
    write_tables()
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.on("requestfailed", lambda sent: faults.append(f"fetches {sent.url}"))
        for name, command in COMMANDS.items():
            path = Path(f"{name}.html").resolve()
            with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
                main([*command, "--report", path.name])
            if not path.exists():
                raise SystemExit(said.getvalue())
            faults += [f"{name}: {fault}" for fault in report_faults(page, path)]
    return faults


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        if faults := find_faults():
            raise SystemExit("\n".join(faults))
    print("Every report fits a phone and A4 paper.")
