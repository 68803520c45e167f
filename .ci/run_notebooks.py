"""Run notebooks in a Jupyter kernel and store their outputs, as the site shows them."""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config


def execute(path: Path) -> nbformat.NotebookNode:
    """Run a notebook from top to bottom, as a reader without the data sets would."""
    notebook = nbformat.read(path, 4)
    environment = {k: v for k, v in os.environ.items() if k != "PBGD_LIT_DATA"}
    environment["TQDM_DISABLE"] = "1"  # a status line is no part of a page
    commands = Path(sys.executable).parent  # where pbgd-lit is
    environment["PATH"] = f"{commands}{os.pathsep}{environment['PATH']}"
    with TemporaryDirectory() as folder:
        home = path.parent
        if home.name == "tutorials":  # which write files, and must need none
            home = Path(folder)
            shutil.copy(path.with_name("matplotlibrc"), home)
        # Jupyter picks its TCP ports before it binds them, so a kernel that starts
        # beside another can lose one. Sockets in a folder of their own cannot clash.
        sockets = {"transport": "ipc", "ip": f"{folder}/kernel"}
        client = NotebookClient(
            notebook,
            config=Config(KernelManager=Config(sockets if os.name == "posix" else {})),
            timeout=600,
            kernel_name="python3",
            record_timing=False,
            coalesce_streams=True,
            extra_arguments=["--log-level=ERROR"],
        )
        return client.execute(cwd=home, env=environment)


def store(notebook: nbformat.NotebookNode, path: Path) -> None:
    """Write a notebook without the counters and metadata that change on every run."""
    notebook.metadata = {"kernelspec": notebook.metadata["kernelspec"]}
    for cell in notebook.cells:
        cell.metadata = {}
        for part in [cell, *cell.get("outputs", [])]:
            if "execution_count" in part:
                part.execution_count = None
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, flush=True)
        store(execute(Path(name)), Path(name))
