"""The status line: who sees it, what it says, and that a fit can be interrupted."""

import io
import runpy
import signal
import threading
from contextlib import redirect_stderr

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import pbgd_lit
from pbgd_lit.bagging import solver
from pbgd_lit.datasets import make_waveform
from pbgd_lit.plumbing import progress
from pbgd_lit.plumbing.progress import counting, showing_progress

X, Y = make_waveform(80, random_state=0)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress, "current_thread", threading.main_thread)
    threads = set(threading.enumerate())
    yield
    assert not progress.LINES and not progress.NOTICES
    assert not [t for t in set(threading.enumerate()) - threads if "_tick" in t.name]


def written(stream, work):
    with redirect_stderr(stream):
        work()
    return stream.getvalue()


def fit_of(name, *arguments, **options):
    return lambda **given: getattr(pbgd_lit, name)(*arguments, **options, **given).fit(
        X, Y
    )


RUNS = {
    "PBGD1": fit_of("PBGD1", gamma=0.05),
    "PBGD2": fit_of("PBGD2", gamma=[0.05, 0.1]),
    "PBGD3": fit_of("PBGD3", gamma=0.05, C=[1, 2], cv=2),
    "LobagClassifier": fit_of("LobagClassifier", GaussianNB(), n_estimators=20),
    "WeightedVote": fit_of("WeightedVote", GaussianNB(), n_estimators=20),
    "SelfCertifiedClassifier": fit_of("SelfCertifiedClassifier", kernel="linear"),
    "CertifiedClassifier": fit_of("CertifiedClassifier", pbgd_lit.PBGD1(gamma=0.05)),
    "bias and variance": lambda **given: pbgd_lit.bias_variance_curve(
        GaussianNB(), X, Y, n_rounds=10, **given
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_person_sees_progress_and_a_log_does_not(name):
    run = RUNS[name]
    for stream in Terminal(), Notebook():
        lines = written(stream, run).replace("\n", "\r").split("\r")
        assert (shown := [line for line in lines if line.strip()])
        assert all(line.startswith(name) for line in shown)  # and no inner fit's
    assert written(io.StringIO(), run) == ""
    assert written(Terminal(), lambda: run(verbose=0)) == ""
    assert "100%" in written(io.StringIO(), lambda: run(verbose=1))


def test_a_quick_fit_says_nothing(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 1000)
    assert written(Terminal(), RUNS["PBGD2"]) == ""


def test_a_step_that_reports_nothing_still_shows_the_clock(monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    drawn = threading.Event()

    class Watched(Terminal):
        def write(self, text):
            if "slow [" in text:
                drawn.set()

    with redirect_stderr(Watched()), showing_progress("slow", None):
        assert drawn.wait(60)


def test_the_line_goes_on_when_a_new_loop_starts_from_zero():
    def run():
        with showing_progress("fit", 1):
            for _ in counting(range(5), "kernels", 5):
                progress.announce("compiling")  # draws whatever the clock says
                progress.NOTICES.clear()
            list(counting(range(2), "steps", 2))

    assert "steps 0/2" in written(io.StringIO(), run)


def test_a_worker_draws_no_line(monkeypatch):
    monkeypatch.setattr(progress, "current_thread", threading.current_thread)
    worker = threading.Thread(target=RUNS["PBGD1"])
    assert written(Terminal(), lambda: (worker.start(), worker.join())) == ""


def test_an_error_closes_the_line():
    def fail():
        with showing_progress("fit", None):
            for _ in counting(range(3), "steps", 3):
                raise KeyError

    with pytest.raises(KeyError):
        written(Terminal(), fail)
    assert not progress.LINES


def test_compiling_is_announced_and_reading_the_cache_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (source := tmp_path / "loop.py").write_text(
        "from pbgd_lit.plumbing.compiling import compiled\n"
        "@compiled\ndef twice(x):\n    return 2 * x\n"
    )

    def run():
        with showing_progress("fit", 1):
            runpy.run_path(str(source), run_name=__name__)["twice"](2)

    assert "compiling" in written(io.StringIO(), run)
    assert "compiling" not in written(io.StringIO(), run)


def test_ctrl_c_is_heard_between_the_rounds_of_one_svm(monkeypatch):
    rounds, smo = [], solver._smo

    def interrupted(*arguments):
        rounds.append(smo(*arguments))
        signal.raise_signal(signal.SIGINT)
        return rounds[-1]

    noise = np.random.default_rng(0).choice([-1.0, 1.0], len(X))
    problem = X @ X.T, noise, np.ones((1, len(X))), np.array([1000.0])
    assert solver.solve_paths(*problem).steps.item() > 2 * len(X)
    monkeypatch.setattr(solver, "_smo", interrupted)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        solver.solve_paths(*problem)
    signal.signal(signal.SIGINT, previous)
    assert rounds == [2 * len(X)]
