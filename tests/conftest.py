import gc
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest

from pbgd_lit import read_table
from pbgd_lit.tools.cli import main


def pytest_collection_finish():
    # Or every collection of garbage walks the libraries and thousands of tests.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("PBGD_LIT_DATA")
    if not folder:
        pytest.skip("needs the papers' data sets: set PBGD_LIT_DATA to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def raw_folder(data_folder):
    folder = data_folder.parent / "raw"
    if not folder.is_dir():
        pytest.skip("needs the folder raw/ beside PBGD_LIT_DATA")
    return folder


@pytest.fixture
def read(tmp_path):
    """Read some content as a file, keeping the warnings in `read.notes`."""

    def read(content, *target, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True, action="always") as notes:
            result = read_table(path, *target, **options)
        read.notes = " ".join(str(note.message) for note in notes)
        return result

    return read


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        try:
            status = main([*command.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
