"""Files are written whatever happens to the terminal, and leave nothing behind."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pytest

from pbgd_lit import certify_predictions, load_model, write_report
from pbgd_lit.files import writing as files

ROWS = "a,y\n" + "".join(f"{j * 7 % 23}.5,{j * 7 % 23 > 11}\n" for j in range(20))


def test_a_closed_pipe_stops_no_file(tmp_path):
    (tmp_path / "t.csv").write_text(ROWS)
    reader, writer = os.pipe()
    os.close(reader)
    program = "from pbgd_lit.tools.cli import main; main()"
    command = ["fit", "t.csv", "--quiet", "--report", "r.html", "--save", "m"]
    ran = subprocess.run(
        [sys.executable, "-uc", program, *command],
        cwd=tmp_path,
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert b"Traceback" not in ran.stderr
    assert load_model(tmp_path / "m").certificate_.verify()
    assert (tmp_path / "r.html").read_text().rstrip().endswith("</html>")


def test_a_read_only_folder_is_refused_before_the_fit(run, monkeypatch):
    def refuse(dir):  # a folder's mode would not stop the superuser
        raise PermissionError(13, "Permission denied")

    Path("t.csv").write_text(ROWS)
    monkeypatch.setattr(files, "TemporaryFile", refuse)
    outcome = run("fit t.csv --save m")
    assert (outcome.status, outcome.out) == (1, "")
    assert "Cannot write m in its folder: Permission denied" in outcome.err


def test_the_next_save_clears_the_draft_of_a_killed_one(tmp_path, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(os, "fsync", sys.exit)
        killed.setattr(Path, "unlink", lambda _: None)
        for name in "model", "other":
            with pytest.raises(SystemExit):
                files.write_atomically(tmp_path / name, "half")
    assert len(list(tmp_path.glob(".*.draft"))) == 2
    files.write_atomically(tmp_path / "model", "whole")
    assert len(list(tmp_path.glob(".*.draft"))) == 1  # the other may still be at work
    assert (tmp_path / "model").read_text() == "whole"


def test_reports_in_several_threads_disturb_nothing(tmp_path):
    certificate, before = (
        certify_predictions([0, 1] * 20, [0] * 40),
        dict(matplotlib.rcParams),
    )
    write_report(certificate, tmp_path / "alone.html")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_report, [certificate] * 8, [tmp_path / "r.html"] * 8))
    assert dict(matplotlib.rcParams) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["alone.html", "r.html"]
    assert (tmp_path / "r.html").read_bytes() == (tmp_path / "alone.html").read_bytes()
