"""Lobag on a table too large for one Gram matrix, with the limits scaled down."""

import numpy as np
import pytest
from sklearn.svm import SVC

from pbgd_lit import LobagClassifier, load_model, save_model
from pbgd_lit.bagging import lobag
from pbgd_lit.datasets import make_waveform

X, Y = make_waveform(900, random_state=0)
GRID = {"C": [0.01, 1, 100], "gamma": [0.02, 2]}


@pytest.fixture
def fit(monkeypatch):
    monkeypatch.setattr(lobag, "MOST_DRAWS", 200)
    monkeypatch.setattr(lobag, "SEARCH_ROWS", 150)
    return lambda **given: LobagClassifier(
        SVC(tol=1e-7), GRID, n_estimators=25, random_state=0, **given
    ).fit(X, Y)


def test_each_voter_is_the_svm_of_its_own_small_bootstrap(fit):
    model = fit()
    assert (model.bootstraps_.sum(axis=1) == 200).all()
    assert model.best_params_["gamma"] == 0.02
    Z = model.preprocessor_.transform(X)
    for counts, votes in zip(model.bootstraps_, model.bags_[0].votes(Z), strict=True):
        rows = np.repeat(np.arange(len(Y)), counts)
        svm = SVC(tol=1e-7, **model.best_params_).fit(Z[rows], Y[rows])
        assert np.mean(model.classes_[votes] != svm.predict(Z)) < 0.003


def test_the_certificate_counts_the_rows_that_each_voter_left_out(fit):
    model = fit(pool=2)
    counted = model.bootstraps_ == 0
    counted[:, model.reserve_] = False
    Z = model.preprocessor_.transform(X)
    errors = [
        np.mean((model.classes_[votes] != Y)[rows])
        for bag in model.bags_
        for votes, rows in zip(bag.votes(Z), counted, strict=True)
    ]
    found = model.certificate_
    assert found.empirical_risk == pytest.approx(np.mean(errors))
    assert (found.m, found.n_candidates) == (counted.sum(axis=1).min(), 6)
    assert found.m > 600 and found.verify()


def test_workers_and_saving_change_nothing(fit, tmp_path):
    model, parallel = fit(), fit(n_jobs=2)
    assert parallel.certificate_ == model.certificate_
    assert np.array_equal(parallel.bags_[0].coefficients, model.bags_[0].coefficients)
    save_model(model, tmp_path / "m")
    assert np.array_equal(load_model(tmp_path / "m").predict(X), model.predict(X))


def test_a_full_search_keeps_whole_bootstraps(fit):
    assert (fit(search="grid").bootstraps_.sum(axis=1) == len(Y)).all()


@pytest.mark.parametrize(
    ("m", "search", "message"),
    [
        (30_000, "grid", "Gram matrix of 30,000 rows.*search='auto'"),
        (200_001, "auto", "at most 200,000 rows.*CertifiedClassifier"),
    ],
)
def test_too_many_rows_are_refused_with_a_way_out(m, search, message):
    rng = np.random.default_rng(0)
    model = LobagClassifier(search=search, n_estimators=30)
    with pytest.raises(ValueError, match=message):
        model.fit(rng.normal(size=(m, 2)), rng.integers(2, size=m))
