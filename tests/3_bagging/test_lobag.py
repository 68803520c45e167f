import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import skops.io
from joblib import parallel_config
from matplotlib.figure import Figure
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import rel_entr
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from pbgd_lit import (
    BiasVarianceDisplay,
    BiasVarianceMapDisplay,
    LobagClassifier,
    decompose,
)
from pbgd_lit.bagging.bags import ModelBag
from pbgd_lit.bagging.svms import SVMBag, SVMTrainer
from pbgd_lit.tables.preprocessing import FROZEN_PART

GRID = {"C": [0.1, 1, 100], "gamma": [0.03, 0.3, 3]}


class PlainSVC(SVC):
    """A subclass could do anything, so it takes the general path."""


def blobs(m=60, seed=0, gap=1.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=m)
    return rng.normal(size=(m, 4)) + gap * y[:, None], y


def lobag(estimator=None, grid=None, **options):
    return LobagClassifier(
        estimator, grid, **{"n_estimators": 25, "random_state": 0} | options
    )


def votes(model, X):
    X = X if model.preprocessor_ is None else model.preprocessor_.transform(X)
    return np.array([bag.votes(X) for bag in model.bags_])


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        LobagClassifier(param_grid={"C": [1, 10]}, n_estimators=5),
        LobagClassifier(DecisionTreeClassifier(), n_estimators=5, preprocessor=None),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": "auto"},
        {"gamma": "scale"},
        {"gamma": 0.5, "class_weight": "balanced"},
        {"gamma": 0.5, "class_weight": {1: 3.0}},
    ],
)
def test_both_paths_give_the_same_biases(options):
    X, y = blobs()
    fast, plain = (
        lobag(kind(tol=1e-7, **options), {"C": [10, 0.4, 1]}).fit(X, y)
        for kind in (SVC, PlainSVC)
    )
    assert isinstance(fast.bags_[0], SVMBag)
    assert isinstance(plain.bags_[0], ModelBag)
    for term in "bias", "unbiased_variance", "biased_variance", "error":
        np.testing.assert_allclose(
            fast.results_[term], plain.results_[term], atol=1e-12
        )
    X_new = blobs(300, seed=1)[0]
    assert np.mean(votes(fast, X_new) != votes(plain, X_new)) < 1e-3


def test_results_are_those_of_a_loop_over_the_bootstraps():
    X, y = load_iris(return_X_y=True)
    model = lobag(KNeighborsClassifier(), {"n_neighbors": [75, 1]}, preprocessor=None)
    counts = model.fit(X, y).bootstraps_
    for k, params in enumerate(model.results_["params"]):
        predictions = [
            KNeighborsClassifier(**params).fit(X.repeat(c, 0), y.repeat(c)).predict(X)
            for c in counts
        ]
        expected = decompose(predictions, y, counts == 0)
        assert model.results_["bias"][k] == pytest.approx(expected.bias)
        assert model.results_["error"][k] == pytest.approx(expected.error)
    assert model.best_params_ == params
    assert (model.predict(X) == pd.DataFrame(predictions).mode().iloc[0]).all()


@pytest.mark.parametrize("order", [["bias", "error"], ["error", "bias"]])
def test_criterion_then_its_tie_break(order):
    model = lobag(criterion=order[0]).fit(*blobs())
    table = pd.DataFrame(model.results_).sort_values(order)
    assert table["rank"].tolist() == list(range(1, 31))
    assert model.best_params_ == table.params.iloc[0]


def test_pooling_is_the_vote_of_the_best_settings():
    X, y = blobs()
    pooled = lobag(SVC(tol=1e-7), GRID, pool=3).fit(X, y)
    best = pd.DataFrame(pooled.results_).nsmallest(3, "rank").params
    alone = [lobag(SVC(tol=1e-7, **p)).fit(X, y).predict_proba(X) for p in best]
    np.testing.assert_allclose(pooled.predict_proba(X), np.mean(alone, axis=0))


@pytest.mark.parametrize("pool", [1, 12])
def test_a_race_leaves_its_finalists_as_in_the_full_search(pool):
    full, raced = (
        lobag(search=search, pool=pool, n_estimators=50).fit(*blobs())
        for search in ("grid", "race")
    )
    finished = raced.results_["n_estimators"] == 50
    assert finished.sum() == max(pool, 3)
    assert finished[raced.results_["rank"] <= pool].all()
    assert (raced.results_["error"] == full.results_["error"])[finished].all()
    assert raced.certificate_.n_candidates == 30


def test_a_model_does_not_depend_on_which_settings_survive():
    X, y = blobs()
    counts = lobag(SVC()).fit(X, y).bootstraps_
    models, bags = [SVC(C=C, gamma=0.1) for C in (100, 1, 10)], []
    for settings in [0, 1, 2], [0]:
        trainer = SVMTrainer(models, X, y, np.array([0, 1]), counts)
        trainer.votes(np.array(settings), slice(0, 25))
        bags.append(trainer.bag(0))
    assert np.array_equal(bags[0].coefficients, bags[1].coefficients)


def test_certificate_from_first_principles():
    X, y = blobs(400, gap=2)
    model = lobag(SVC(), GRID, pool=2, delta=0.1).fit(X, y)
    counted = model.bootstraps_ == 0
    counted[:, model.reserve_] = False
    risk = np.mean(
        [
            np.mean(v[c] != y[c])
            for bag in votes(model, X)
            for v, c in zip(bag, counted, strict=True)
        ]
    )
    n = counted.sum(axis=1).min()
    budget = (np.log(9 / 2) + np.log(2 * np.sqrt(n) / 0.1)) / n
    gibbs = brentq(
        lambda p: rel_entr(risk, p) + rel_entr(1 - risk, 1 - p) - budget, risk, 0.99
    )
    assert len(model.reserve_) == 40
    assert model.certificate_.m == n
    assert model.certificate_.risk_bound == pytest.approx(2 * gibbs)
    assert 1 - model.score(*blobs(5000, seed=1, gap=2)) < 2 * gibbs < 0.5


LEARNERS = [
    lobag(),
    lobag(preprocessor=None),
    lobag(SVC(class_weight="balanced"), {"C": [1, 10]}, preprocessor=None),
    lobag(SVC(), {"C": [1, 10]}, preprocessor=SelectKBest(k=2)),
    lobag(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 10]}),
    lobag(ExtraTreeClassifier(), {"max_depth": [2, None]}),
]


@pytest.mark.parametrize("learner", LEARNERS)
def test_counted_rows_shape_nothing(learner):
    """Replace the rows on which one model is tested: it must not change at all."""
    X, y = blobs()
    n_settings = len(clone(learner).fit(X, y).results_["params"])
    before = clone(learner).set_params(pool=n_settings).fit(X, y)
    counted = np.setdiff1d(np.flatnonzero(before.bootstraps_[0] == 0), before.reserve_)
    X_other, y_other = X.copy(), y.copy()
    X_other[counted], y_other[counted] = 50 * X[counted] + 7, 1 - y[counted]
    after = clone(before).fit(X_other, y_other)

    assert np.array_equal(before.bootstraps_, after.bootstraps_)
    assert np.array_equal(before.reserve_, after.reserve_)
    assert before.results_["params"] == after.results_["params"]
    assert pickle.dumps(before.preprocessor_) == pickle.dumps(after.preprocessor_)
    X_new = blobs(2000, seed=1)[0]
    old, new = (votes(m, X_new)[m.results_["rank"] - 1] for m in (before, after))
    assert np.array_equal(old[:, 0], new[:, 0])
    assert not np.array_equal(old[:, 1], new[:, 1])  # this model drew some of them


def test_pure_noise_is_not_certified():
    for seed in range(8):
        X, y = blobs(300, seed, gap=0)
        model = lobag(SVC(), GRID, n_estimators=20, random_state=seed).fit(X, y)
        assert model.certificate_.gibbs_bound > 0.5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gamma_scale_comes_from_the_reserve(form):
    X, y = blobs()
    model = lobag(SVC(), preprocessor=None).fit(form(X), y)
    assert len(model.reserve_) == 6
    expected = 1 / (4 * X[model.reserve_].var())
    assert model.bags_[0].kernel.gamma == pytest.approx(expected)
    assert len(lobag(SVC(gamma=1), preprocessor=None).fit(X, y).reserve_) == 0


def test_three_bags_on_thirty_rows():
    with pytest.warns(UserWarning, match="of 30 rows are left out") as caught:
        model = lobag(n_estimators=3).fit(*blobs(30))
    always_drawn = (model.bootstraps_ > 0).all(axis=0).sum()
    assert [str(w.message).split()[0] for w in caught] == [str(always_drawn)]


@pytest.mark.parametrize("kind", [SVC, PlainSVC])
def test_one_positive_in_twenty(kind):
    X, y = blobs(20)[0], np.arange(20) == 3
    model = lobag(kind(), {"C": [100]}).fit(X, y)
    missed = model.bootstraps_[:, 3] == 0
    assert missed.any()
    assert not votes(model, X)[0, missed].any()


def test_four_rows_certify_nothing():
    certificate = lobag().fit(blobs(4)[0], [0, 1, 0, 1]).certificate_
    assert (certificate.m, certificate.risk_bound, certificate.vacuous) == (0, 1, True)


def test_a_huge_column_under_a_degree_8_kernel_ends():
    X, y = blobs(100)
    X[:, 0] += 1e5
    with pytest.warns(ConvergenceWarning, match="cap"):
        lobag(SVC(kernel="poly", degree=8, gamma=1), preprocessor=None).fit(X, y)
    with pytest.raises(ValueError, match="overflows"):
        lobag(SVC(kernel="poly", degree=40, gamma=1), preprocessor=None).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_zero_constant_and_repeated_rows_and_columns():
    X, y = blobs(gap=40)
    X = np.c_[X, X[:, 0], np.ones(60)]
    X[0], X[1], y[0], y[1] = 0, X[2], 0, y[2]
    for preprocessor in "auto", None:
        assert lobag(preprocessor=preprocessor).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], [2.0, 7.0], ["no", "yes"]])
def test_any_labels_give_the_same_model(labels):
    (X, y), labels = blobs(), np.array(labels)
    plain, named = lobag().fit(X, y), lobag().fit(X, labels[y])
    assert named.certificate_ == plain.certificate_
    assert np.array_equal(named.predict(X), labels[plain.predict(X)])


def test_a_raw_table():
    X, y = blobs(200, gap=0)
    colours = np.array(["red", "blue"])[y]
    table = pd.DataFrame({"size": X[:, 0], "colour": colours}, np.arange(200)[::-1])
    table.iloc[::9, 0] = np.nan
    model = lobag().fit(table, pd.Series(y, table.index))
    new = pd.DataFrame({"size": [0.0, np.nan, 1], "colour": ["red", "blue", "teal"]})
    assert model.predict(new)[:2].tolist() == [0, 1]
    by_name = make_column_transformer((StandardScaler(), ["size"]))
    piped = lobag(make_pipeline(by_name, DecisionTreeClassifier())).fit(table, y)
    assert piped.preprocessor_ is None


def test_sparse_and_precomputed_agree_with_dense():
    (X, y), X_new = blobs(), blobs(seed=1)[0]
    linear = lobag(SVC(kernel="linear", tol=1e-7), preprocessor=None)
    expected = clone(linear).fit(X, y).predict_proba(X_new)
    linear.fit(sparse.csc_matrix(X), y)
    assert sparse.issparse(linear.bags_[0].support)
    for form in np.asarray, sparse.coo_array:
        np.testing.assert_allclose(linear.predict_proba(form(X_new)), expected)
    given = lobag(SVC(kernel="precomputed", tol=1e-7)).fit(X @ X.T, y)
    np.testing.assert_allclose(given.predict_proba(X_new @ X.T), expected)


@pytest.mark.parametrize("backend", [None, "loky"])
@pytest.mark.parametrize("learner", [LEARNERS[0], LEARNERS[-1]])
def test_any_n_jobs_gives_the_same_result(learner, backend):
    X, y = blobs()
    serial = clone(learner).set_params(search="race").fit(X, y)
    with parallel_config(**({"backend": backend} if backend else {})):
        shared = clone(serial).set_params(n_jobs=2).fit(X, y)
    assert pd.DataFrame(serial.results_).equals(pd.DataFrame(shared.results_))
    assert serial.certificate_ == shared.certificate_
    assert np.array_equal(serial.predict_proba(X), shared.predict_proba(X))


def test_prediction_runs_in_blocks():
    model, X = lobag().fit(*blobs(200)), blobs(60_000, seed=1)[0]
    tracemalloc.start()
    shares = model.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * 8 * len(X) * model.bags_[0].support.shape[0]
    assert np.array_equal(shares[::997], model.predict_proba(X[::997]))


def test_holds_only_plain_data():
    X, y = blobs()
    model = lobag(pool=2).fit(X, y)
    data = skops.io.dumps(model)
    ours = skops.io.get_untrusted_types(data=data)
    assert all(name.startswith("pbgd_lit.") for name in ours)
    again = skops.io.loads(data, trusted=ours)
    assert np.array_equal(again.predict_proba(X), model.predict_proba(X))
    assert again.certificate_ == model.certificate_


@pytest.mark.parametrize("place", ["estimator", "param_grid", "preprocessor"])
def test_a_frozen_part_is_flagged_and_copied(place):
    X, y = blobs()
    scaler = StandardScaler().fit(X)
    frozen = FrozenEstimator(scaler)
    given = {
        "estimator": make_pipeline(frozen, SVC()),
        "param_grid": {"standardscaler": [frozen]},
        "preprocessor": frozen,
    }
    model = lobag(make_pipeline(StandardScaler(), SVC()))
    assert FROZEN_PART not in model.fit(X, y).certificate_.notes
    model.set_params(**{place: given[place]}).fit(X, y)
    assert FROZEN_PART in model.certificate_.notes
    shares = model.predict_proba(X)
    scaler.fit(X + 5)
    assert np.array_equal(model.predict_proba(X), shares)


def test_rows_scaled_beforehand_are_flagged():
    X, y = blobs()
    with pytest.warns(UserWarning, match="preprocessor"):
        model = lobag().fit(StandardScaler().fit_transform(X), y)
    assert "voids" in str(model.certificate_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_estimators": 0}, "n_estimators"),
        ({"n_estimators": 2.5}, "n_estimators"),
        ({"pool": 31}, "only 30 settings"),
        ({"criterion": "variance"}, "criterion"),
        ({"search": "random"}, "search"),
        ({"delta": 0}, "delta"),
        ({"preprocessor": "yes"}, "preprocessor"),
        ({"param_grid": []}, "no setting"),
        ({"param_grid": {"depth": [1]}}, "depth"),
        ({"param_grid": {"C": [1, -1]}}, "'C' parameter"),
        ({"param_grid": {"gamma": ["wide"]}}, "'gamma' parameter"),
        ({"estimator": LinearRegression()}, "must be a classifier"),
        ({"estimator": SVC}, "must be a classifier"),
        ({"estimator": FrozenEstimator(SVC().fit(*blobs()))}, "frozen"),
    ],
)
def test_bad_options_are_named_and_leave_the_old_model(options, message):
    X, y = blobs()
    model = lobag().fit(X, y)
    certificate, shares = model.certificate_, model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(3 * X[:40, :2], y[:40])
    assert model.certificate_ == certificate
    assert np.array_equal(model.set_params(estimator=None).predict_proba(X), shares)


def test_a_failed_first_fit_leaves_it_unfitted():
    X, y = blobs()
    model = lobag(pool=99)
    with pytest.raises(ValueError, match="pool"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_displays_draw_the_results_and_mark_the_winner():
    model = lobag(SVC(), {"C": [100, 0.1, 1], "gamma": GRID["gamma"]}).fit(*blobs())
    table, best = pd.DataFrame(model.results_), model.best_params_
    left, right = Figure().subplots(1, 2)
    assert BiasVarianceDisplay.from_estimator(model, "C", ax=left).ax_ is left
    lines = {line.get_label(): line.get_xydata().tolist() for line in left.lines}
    along = table[table.param_gamma == best["gamma"]].sort_values("param_C")
    assert lines["bias"] == along[["param_C", "bias"]].to_numpy().tolist()
    assert lines["minimum bias"] == [[best["C"], table.bias.min()]]

    display = BiasVarianceMapDisplay.from_estimator(
        model, "gamma", "C", term="error", ax=right
    )
    expected = table.pivot(index="param_C", columns="param_gamma", values="error")
    np.testing.assert_allclose(display.image_.get_array(), expected)


def test_displays_take_values_that_are_not_numbers_and_name_a_bad_parameter():
    model = lobag(DecisionTreeClassifier(), {"max_depth": [1, None]}).fit(*blobs())
    ax = Figure().subplots()
    BiasVarianceDisplay.from_estimator(model, "max_depth", ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "None"]
    with pytest.raises(ValueError, match="'max_depth'; got 'C'"):
        BiasVarianceDisplay.from_estimator(model, "C", ax=ax)
