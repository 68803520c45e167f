"""Short cuts on large tables find what the full search does, and pay for it all."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.model_selection import (
    GroupKFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from pbgd_lit import PBGD1, PBGD2, PBGD3
from pbgd_lit.datasets import make_p2
from pbgd_lit.linear import learners, pbgd, searches
from pbgd_lit.linear.descent import Objective, Optimiser, kl_tradeoff
from pbgd_lit.linear.kernels import Kernel, make_span
from pbgd_lit.linear.searches import Search

X, Y = make_p2(700, random_state=0)
X_NEW, Y_NEW = make_p2(5000, random_state=1)
GAMMAS = [0.01, 0.1, 1, 3, 10, 100, 1000]


@pytest.fixture(params=[PBGD1, PBGD2, PBGD3])
def make(request):
    quick = {"C": [1, 10, 100], "cv": 4} if request.param is PBGD3 else {}
    return lambda **given: request.param(
        **{"gamma": GAMMAS, "search": "race", "random_state": 0} | quick | given
    )


def test_a_race_pays_for_every_kernel_and_does_about_as_well(make):
    raced, full = make().fit(X, Y), make(search="grid").fit(X, Y)
    paid = len(GAMMAS) * (7 if isinstance(raced, PBGD2) else 1)
    assert raced.certificate_.n_candidates == full.certificate_.n_candidates == paid
    assert raced.certificate_.risk_bound < full.certificate_.risk_bound + 0.003
    assert raced.score(X_NEW, Y_NEW) > full.score(X_NEW, Y_NEW) - 0.02


def test_the_certificate_is_that_of_the_deployed_weights(make):
    model = make().fit(X, Y)
    rows = model.counted_rows_
    losses = norm.sf(Y[rows] * model.decision_function(X[rows]))
    assert model.certificate_.m == len(rows)
    assert model.certificate_.empirical_risk == pytest.approx(losses.mean(), rel=1e-9)


def test_any_number_of_jobs_runs_the_same_race(make):
    serial, parallel = make().fit(X, Y), make(n_jobs=2).fit(X, Y)
    assert parallel.certificate_ == serial.certificate_
    assert np.array_equal(parallel.dual_coef_, serial.dual_coef_)


@pytest.mark.parametrize(("most", "same_as"), [(700, "grid"), (699, "race")])
def test_auto_races_only_above_its_limit(most, same_as, monkeypatch):
    monkeypatch.setattr(learners, "MOST_GRID_ROWS", most)
    auto, told = (
        PBGD3(gamma=GAMMAS, C=[1, 10], cv=2, search=search, random_state=0).fit(X, Y)
        for search in ("auto", same_as)
    )
    assert auto.certificate_ == told.certificate_
    assert np.isinf(auto.cv_errors_).any() == (same_as == "race")


def test_the_heats_cannot_choose_the_rank_of_a_prior(monkeypatch):
    def settled_early(score, kernels, search, *_):
        return {2: (kernels[2], searches.replace(search, n_landmarks=5))}

    monkeypatch.setattr(pbgd, "finalists", settled_early)
    raced = PBGD2(gamma=GAMMAS, search="race", random_state=0).fit(X, Y)
    assert raced.gamma_ == GAMMAS[2] and len(raced.prior_weights_.support) > 100


def scripted(table, n_hopefuls=1, n_landmarks=None):
    """Race kernels whose scores at the three ranks are given."""
    asked = []

    def score(kernel, search):
        asked.append((k := int(kernel.gamma), search.n_landmarks))
        return table[k][list(searches.HEATS).index(search.n_landmarks)]

    kernels = [Kernel("rbf", k) for k in range(len(table))]
    search = Search((0.0,), 0.05, len(table), n_landmarks, Optimiser(), racing=True)
    final = searches.finalists(score, kernels, search, 5000, n_hopefuls, None)
    return {k: own.n_landmarks for k, (_, own) in final.items()}, asked


def test_a_kernel_that_starts_behind_and_gains_fast_gets_the_full_rank():
    final, asked = scripted([[0.36, 0.36], [0.5, 0.39, 0.35], [0.9, 0.8]])
    assert final == {1: None}
    assert [k for k, rank in asked if rank == 1024] == [1]


def test_the_rank_stops_growing_when_the_score_stops_falling():
    assert scripted([[0.301, 0.3], [0.5, 0.5]])[0] == {0: 256}
    assert scripted([[0.5, 0.31, 0.3], [0.5, 0.5]])[0] == {0: 1024}
    assert scripted([[0.301, 0.3], [0.5, 0.5]], n_landmarks=400)[0] == {0: 400}


def test_the_leader_is_not_dropped_for_a_hope():
    assert scripted([[0.36, 0.36], [0.9, 0.5, 0.37]])[0] == {0: 256, 1: None}


@pytest.mark.parametrize(
    "cv",
    [
        2,
        10,
        ShuffleSplit(30, test_size=0.5, random_state=0),
        RepeatedKFold(n_splits=5, n_repeats=4, random_state=0),
        TimeSeriesSplit(9),
        list(GroupKFold(7).split(X, Y, np.arange(700) // 10)),
        [(np.arange(500), np.arange(500, 700))],
    ],
)
def test_pbgd3_races_with_any_folds(cv):
    trained, scored = pbgd.three_folds(*pbgd.fold_masks(cv, X, Y, 0))
    assert trained.mean(axis=1).min() >= 0.5 and not (trained & scored).any()
    model = PBGD3(gamma=GAMMAS, C=[1, 100], cv=cv, search="race", random_state=0)
    assert model.fit(X, Y).score(X_NEW, Y_NEW) > 0.9
    assert model.cv_errors_.min() < 0.15


def test_a_sample_of_rows_has_the_bound_and_gradient_of_its_copies():
    rng, kernel = np.random.default_rng(0), Kernel("linear", intercept=True)
    W, values = rng.normal(size=(1, 3)), []
    for times in 1, 4:
        rows, y = np.tile(X[:50], (times, 1)), np.tile(1.0 * Y[:50], times)
        tradeoff = kl_tradeoff(200, 0.05, len(y))
        offsets = np.zeros((1, len(y)))
        values.append(Objective(make_span(kernel, rows), y, offsets, tradeoff)(W))
    for sampled, whole in zip(*values, strict=True):
        np.testing.assert_allclose(sampled, whole, rtol=1e-10)


@pytest.mark.parametrize("preprocessor", ["auto", None])
def test_a_tall_table_is_counted_whole_and_never_copied(preprocessor, monkeypatch):
    monkeypatch.setattr(pbgd, "FEWEST_SAMPLED", 1)
    monkeypatch.setattr(pbgd, "ROWS_PER_WEIGHT", 200)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200_000, 100))
    y = np.sign(rows @ rng.normal(size=100) + 3 * rng.logistic(size=len(rows)))
    given = {"kernel": "linear", "preprocessor": preprocessor, "random_state": 0}
    tracemalloc.start()
    model = PBGD1(**given).fit(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.9 * rows.nbytes
    counted, found = model.counted_rows_, model.certificate_
    full = PBGD1(search="grid", **given).fit(rows, y).certificate_
    assert found.m == full.m == len(counted) >= 190_000
    assert found.empirical_risk == pytest.approx(
        model.gibbs_risk(rows[counted], y[counted]), rel=1e-9
    )
    assert full.gibbs_bound < found.gibbs_bound < full.gibbs_bound + 0.005


def test_an_unknown_search_is_refused(make):
    with pytest.raises(ValueError, match=r"search.*'auto'"):
        make(search="quick").fit(X, Y)
