import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

from pbgd_lit.experiments.runner import experiment_arguments, run_cells
from pbgd_lit.files.writing import write_atomically

CELLS = [{"task": task, "C": C} for task in ("a,b", "NA") for C in (0.1 + 0.2, None)]


def rows_of(task, C):
    return [{"learner": name, "error": np.float64(1 / 3)} for name in ("one", "two")]


def never(**cell):
    raise AssertionError(f"{cell} was finished already")


def test_finished_cells_are_not_run_again(tmp_path):
    path = tmp_path / "new folder" / "results.csv"
    results = run_cells(rows_of, CELLS, path)
    assert list(results) == ["task", "C", "learner", "error", "cpu_seconds", "versions"]
    assert results["error"].tolist() == [0.333333] * 8
    assert path.read_text().count("numpy=") == 1
    assert run_cells(never, CELLS, path).equals(results)


def test_a_cell_without_rows_is_finished(tmp_path):
    run_cells(lambda **cell: [], CELLS, tmp_path / "results.csv")
    assert len(run_cells(never, CELLS, tmp_path / "results.csv")) == 4


def test_fresh_recomputes_only_the_cells_asked_for(tmp_path):
    path = tmp_path / "results.csv"
    run_cells(rows_of, CELLS, path)
    results = run_cells(lambda **cell: [{"error": 0.5}], CELLS[:1], path, fresh=True)
    assert sorted(results["error"]) == [0.333333] * 6 + [0.5]
    assert "numpy=" in results["versions"][0]


def test_processes_get_one_thread_and_give_the_same_file(tmp_path):
    def threads(task, C):
        return [{"threads": max(pool["num_threads"] for pool in threadpool_info())}]

    serial, parallel = (
        run_cells(threads, CELLS, tmp_path / f"{n}.csv", n).drop(columns="cpu_seconds")
        for n in (1, 2)
    )
    assert serial.equals(parallel)
    assert set(parallel["threads"]) == {1}


DIES_WHILE_WRITING = """
import os, sys
from pbgd_lit.experiments.runner import run_cells

def cell(seed):
    if seed == 2:
        os.fsync = lambda descriptor: (os.ftruncate(descriptor, 9), os._exit(9))
    return [{"square": seed**2}]

run_cells(cell, [{"seed": seed} for seed in range(4)], sys.argv[1])
"""


def test_a_death_in_mid_write_loses_only_the_current_cell(tmp_path):
    path = tmp_path / "results.csv"
    assert (
        subprocess.run([sys.executable, "-c", DIES_WHILE_WRITING, path]).returncode == 9
    )
    assert pd.read_csv(path)["square"].tolist() == [0, 1]
    cells = [{"seed": seed} for seed in range(4)]
    resumed = run_cells(lambda seed: [{"square": -1}], cells, path)
    assert resumed["square"].tolist() == [0, 1, -1, -1]


def test_a_result_may_not_change_its_cell(tmp_path):
    with pytest.raises(ValueError, match=r"changes its arguments \['C'\]"):
        run_cells(lambda **cell: [{"C": 7}], CELLS, tmp_path / "results.csv")


def test_an_experiment_takes_only_its_own_tasks(capsys):
    own = ["Sonar", "Heart"]
    assert experiment_arguments("", own, []).tasks == own
    assert experiment_arguments("", own, ["--tasks", "P2"]).tasks == []
    with pytest.raises(SystemExit):
        experiment_arguments("", own, ["--tasks", "Sonnar"])
    assert "Sonnar" in capsys.readouterr().err


def test_naming_other_tasks_leaves_the_validity_study_alone(tmp_path):
    stored = tmp_path / "validity.csv"
    stored.write_text("as it was")
    study = [sys.executable, "-m", "pbgd_lit.experiments.validity"]
    options = ["--tasks", "Sonar", "--fresh", "--out", tmp_path]
    subprocess.run([*study, *options], check=True, capture_output=True)
    assert stored.read_text() == "as it was"
    assert experiment_arguments("", ["Sonar"], ["--tasks", "validity"]).tasks == []


def test_the_validity_study_resumes_in_parallel(tmp_path):
    stored = pd.read_csv(Path(__file__).parents[2] / "nbs/results/validity.csv")
    quickest = stored["cpu_seconds"].idxmin()
    stored.drop(quickest).to_csv(tmp_path / "validity.csv", index=False)
    study = [sys.executable, "-m", "pbgd_lit.experiments.validity"]
    subprocess.run([*study, "--jobs", "2", "--out", tmp_path], check=True)
    resumed = pd.read_csv(tmp_path / "validity.csv")
    new, old = (t.set_index(["world", "method"])["risk"] for t in (resumed, stored))
    assert new.to_dict() == pytest.approx(old.to_dict(), abs=0.01)


def test_writing_keeps_links_and_permissions(tmp_path):
    private, link = tmp_path / "private", tmp_path / "link"
    private.touch(0o600)
    link.symlink_to(private)
    write_atomically(link, "é")
    assert link.is_symlink() and private.read_text("utf-8") == "é"
    assert private.stat().st_mode & 0o777 == 0o600
    with pytest.raises(FileNotFoundError, match="nowhere/file"):
        write_atomically(tmp_path / "nowhere/file", "")
