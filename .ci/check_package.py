"""Build the distributions, and use each from a clean environment outside the checkout.

The arguments choose the routes: wheel (the default), sdist, git (the last commit), and
lowest, which runs the tests on the lowest stated version of each dependency.
"""

import os
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
FIRST_USE = """
from importlib.resources import files
from importlib.util import find_spec

import pbgd_lit
from pbgd_lit.datasets import load_task

assert "site-packages" in pbgd_lit.__file__
assert files("pbgd_lit").joinpath("py.typed").is_file()
assert not any(map(find_spec, ["nbdev", "fastcore", "IPython", "jupyter_core"]))
for name in pbgd_lit.__all__:
    getattr(pbgd_lit, name)
X, _, y, _ = load_task("Waveform").split(0)
X.assign(label=y).to_csv("rows.csv", index=False)
"""


def run(*command: str | Path, cwd: Path = ROOT) -> str:
    """Run a command, showing its output only if it fails."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"Failed: {command}\n{done.stdout}{done.stderr}")
    return done.stdout


def requirements(route: str) -> list[str]:
    """Return what pip installs on one route."""
    wheel = str(next(DIST.glob("*.whl")))
    settings = ConfigParser(interpolation=None)
    settings.read(ROOT / "settings.ini", "utf-8")
    lowest = settings["package"]["requirements"].replace(">=", "==").split()
    routes = {
        "wheel": [wheel],
        "sdist": [str(next(DIST.glob("*.tar.gz")))],
        "git": [f"git+{ROOT.as_uri()}"],
        "lowest": [
            wheel,
            *lowest,
            "pytest",
            "mpmath",
            "beautifulsoup4",
            "polars",
            "pyarrow",
            "xgboost-cpu",
        ],
    }
    if route not in routes:
        raise SystemExit(f"There is no route {route!r}; choose from {list(routes)}.")
    return routes[route]


def check(route: str, folder: Path) -> None:
    """Install by one route, then use the library and each command."""
    run(sys.executable, "-m", "venv", folder / "venv")
    python, command = folder / "venv/bin/python", folder / "venv/bin/pbgd-lit"
    run(
        python, "-m", "pip", "install", "--no-compile", *requirements(route), cwd=folder
    )
    run(python, "-c", FIRST_USE, cwd=folder)
    run(python, "-m", "pbgd_lit._demo", cwd=folder)
    fit = ["fit", "rows.csv", "--save", "model.skops", "--report", "report.html"]
    (folder / "certificate.json").write_text(run(command, *fit, "--json", cwd=folder))
    run(command, "predict", "model.skops", "rows.csv", cwd=folder)
    run(command, "verify", "certificate.json", cwd=folder)
    if route == "lowest":
        needs_notebook_tools = ["tests/test_notebooks.py", "tests/test_site.py"]
        ignored = [f"--ignore={path}" for path in needs_notebook_tools]
        print(run(python, "-m", "pytest", "-q", *ignored).splitlines()[-1])


if __name__ == "__main__":
    shutil.rmtree(DIST, ignore_errors=True)
    run(sys.executable, "-m", "build")  # the wheel is built from the sdist
    for route in sys.argv[1:] or ["wheel"]:
        with TemporaryDirectory() as folder:
            check(route, Path(folder))
        print(f"{route}: installs and works", flush=True)
