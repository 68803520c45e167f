"""Say which notebooks are the book and which its appendix, in reading order."""

from pathlib import Path

NOTEBOOKS = Path(__file__).resolve().parents[1] / "nbs"
FIRST_OF_THE_MACHINERY = 50
COURSE = {
    "1_bounds": "Bounds",
    "2_linear": "Linear classifiers",
    "3_bagging": "Bias and variance",
    "4_votes": "Votes",
    "5_practice": "Guarantees in practice",
    "6_labels": "Fewer labels",
}
APPENDIX = {
    **{folder: f"{title}: the machinery" for folder, title in COURSE.items()},
    "default_model": "The default model",
    "certificates": "Certificates",
    "checks": "Checks",
    "tables": "Tables",
    "files": "Files",
    "tools": "Tools",
    "plumbing": "Plumbing",
    "experiments": "Experiments",
}
REFERENCE = [
    "api.ipynb",
    "tools/01_cli.ipynb",
    "files/01_tables.ipynb",
    "files/02_model_files.ipynb",
    "notation.ipynb",
    "bibliography.ipynb",
]
Sections = dict[str, list[str]]


def notebooks_in(folder: str) -> list[str]:
    """List a folder's notebooks in the order of their numbers."""
    return sorted(f"{folder}/{p.name}" for p in (NOTEBOOKS / folder).glob("*.ipynb"))


def chapters_in(folder: str) -> list[str]:
    """List the notebooks of a part that come before its machinery."""
    names = notebooks_in(folder)
    return [n for n in names if int(Path(n).name[:2]) < FIRST_OF_THE_MACHINERY]


def course() -> list[str]:
    """List the chapters."""
    return [name for folder in COURSE for name in chapters_in(folder)]


def book() -> Sections:
    """Return the sections that come before the appendix."""
    return {
        "Tutorials": notebooks_in("tutorials"),
        **{title: chapters_in(folder) for folder, title in COURSE.items()},
        "Evidence": notebooks_in("7_evidence"),
        "Reference": REFERENCE,
    }


def appendix() -> Sections:
    """Return the sections of all the other notebooks."""
    earlier = {name for names in book().values() for name in names}
    return {
        title: [name for name in notebooks_in(folder) if name not in earlier]
        for folder, title in APPENDIX.items()
    }


def page_of(notebook: str) -> str:
    """Return a notebook's address on the site, which has no number."""
    path = Path(notebook)
    name = path.stem.partition("_")[2] if path.stem[0].isdigit() else path.stem
    return path.with_name(f"{name}.html").as_posix()
