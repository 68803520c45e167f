"""The same code on a Dask cluster gives the same results as a serial run."""

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.tree import DecisionTreeClassifier

from pbgd_lit import (
    PBGD1,
    PBGD2,
    PBGD3,
    CertifiedClassifier,
    LobagClassifier,
    bias_variance,
)
from pbgd_lit.experiments.runner import run_cells

distributed = pytest.importorskip("distributed", reason="needs the extra [dask]")
X, Y = make_moons(100, noise=0.25, random_state=0)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def on_cluster(client, work):
    """Run the work under the Dask backend, and check that workers really did some."""

    def tasks_done():
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
        return sum(counts.values())

    before = tasks_done()
    with joblib.parallel_config(backend="dask", client=client):
        result = work()
    assert tasks_done() > before
    return result


@pytest.mark.parametrize(
    "model",
    [
        PBGD1(gamma=[0.3, 1, 3]),
        PBGD2(gamma=[0.3, 1, 3]),
        PBGD3(gamma=[0.3, 1], C=[1, 30], cv=3),
        LobagClassifier(n_estimators=10),
        LobagClassifier(
            DecisionTreeClassifier(), {"max_depth": [1, 3]}, n_estimators=10
        ),
        CertifiedClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators(client, model):
    serial = clone(model).set_params(random_state=0).fit(X, Y)
    spread = on_cluster(client, lambda: clone(serial).set_params(n_jobs=-1).fit(X, Y))
    assert spread.certificate_ == serial.certificate_
    assert np.array_equal(spread.predict(X), serial.predict(X))


@pytest.mark.parametrize("learner", [PBGD1, PBGD2, PBGD3, LobagClassifier])
def test_a_race(client, learner):
    rows, y = make_moons(600, noise=0.25, random_state=0)
    few = {"gamma": [0.3, 1, 3, 10]}
    options = {"n_estimators": 25} if learner is LobagClassifier else few
    serial = learner(search="race", random_state=0, **options).fit(rows, y)
    spread = on_cluster(
        client, lambda: clone(serial).set_params(n_jobs=-1).fit(rows, y)
    )
    assert spread.certificate_ == serial.certificate_


def test_bias_and_variance(client):
    def measure(n_jobs):
        return bias_variance(
            DecisionTreeClassifier(), X, Y, n_rounds=30, random_state=0, n_jobs=n_jobs
        )

    serial, spread = measure(1), on_cluster(client, lambda: measure(-1))
    assert (spread.bias, spread.error) == (serial.bias, serial.error)


def test_experiment_cells(client, tmp_path):
    def cell(seed):
        return [{"draw": np.random.default_rng(seed).random()}]

    def run(name, n_jobs):
        cells = [{"seed": seed} for seed in range(4)]
        return run_cells(cell, cells, tmp_path / name, n_jobs, progress=False)[
            "draw"
        ].tolist()

    assert on_cluster(client, lambda: run("spread.csv", -1)) == run("serial.csv", 1)
