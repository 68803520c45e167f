"""PBGD1, 2 and 3 as estimators: known results, agreement and awkward input."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from pbgd_lit import PBGD1, PBGD2, PBGD3, StumpBoost, Stumps
from pbgd_lit.linear import kernels
from pbgd_lit.linear.stumps import boost

X, Y = make_moons(120, noise=0.25, random_state=0)
X_NEW, Y_NEW = make_moons(300, noise=0.25, random_state=1)


@pytest.fixture(params=[PBGD1, PBGD2, PBGD3])
def make(request):
    quick = {"C": [1, 30], "cv": 3} if request.param is PBGD3 else {}
    return lambda **options: request.param(
        **{"gamma": [0.3, 1], "random_state": 0} | quick | options
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"kernel": "stumps", "ranges": (-1, 1)}, (0.085, 0.1035, 0.2073)),
        ({"gamma": 1 / 32}, (0.080, 0.1166, 0.2440)),
    ],
)
@pytest.mark.parametrize("optimizer", ["lbfgs", "cg"])
def test_the_papers_usvotes_rows(raw_folder, options, expected, optimizer):
    train, test = (
        np.loadtxt(raw_folder / f"USvotes_{part}.dat") for part in ("train", "test")
    )
    model = PBGD1(preprocessor=None, optimizer=optimizer, **options).fit(
        train[:, 1:], train[:, 0]
    )
    rows = test[:, 1:], test[:, 0]
    found = (
        1 - model.score(*rows),
        model.gibbs_risk(*rows),
        model.certificate_.gibbs_bound,
    )
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore:X seems to have been standardised")
@parametrize_with_checks(
    [
        PBGD1(gamma=[0.1, 1]),
        PBGD1(kernel="linear", preprocessor=None),
        PBGD2(gamma=0.5),
        PBGD3(gamma=0.5, C=[1, 10], cv=2),
        StumpBoost((-4, 4), n_rounds=20),
        Stumps((-4, 4)),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("bound_on", ["gibbs", "predict"])
def test_primal_and_dual_agree(make, bound_on):
    options = {"preprocessor": None, "bound_on": bound_on}
    primal = make(kernel="linear", **options).fit(X, Y)
    dual = make(kernel=lambda A, B: A @ B.T + 1, **options).fit(X, Y)
    matrix = make(kernel="precomputed", **options).fit(X @ X.T + 1, Y)
    scores = matrix.decision_function(
        X_NEW @ X.T + 1, diagonal=(X_NEW**2).sum(axis=1) + 1
    )
    for other in (dual, primal):
        gap = scores - other.decision_function(X_NEW)
        # The objective hardly depends on the length of a prior at large C.
        assert np.abs(gap).max() < 0.02 * np.abs(scores).max()
    for other in (dual, matrix):
        assert other.certificate_.risk_bound == pytest.approx(
            primal.certificate_.risk_bound, abs=1e-3
        )


def test_wide_rows_take_the_dual_route_to_the_same_weights():
    wide = np.random.default_rng(0).normal(size=(40, 90)) + Y[:40, None]
    model = PBGD1(kernel="linear", preprocessor=None)
    primal = clone(model).fit(sparse.csr_matrix(wide), Y[:40])
    assert np.allclose(model.fit(wide, Y[:40]).coef_, primal.coef_, atol=1e-3)
    assert model.intercept_ == pytest.approx(primal.intercept_, abs=1e-3)


def test_precomputed_needs_the_diagonal_only_for_margins_and_only_if_it_varies():
    model = PBGD1(kernel="precomputed").fit(rbf_kernel(X, gamma=1), Y)
    expected = PBGD1(gamma=1, preprocessor=None).fit(X, Y).decision_function(X_NEW)
    assert np.allclose(
        model.decision_function(rbf_kernel(X_NEW, X, gamma=1)), expected, atol=1e-3
    )
    model.fit(X @ X.T, Y)
    assert model.score(X_NEW @ X.T, Y_NEW) > 0.7
    with pytest.raises(ValueError, match="diagonal="):
        model.predict_proba(X_NEW @ X.T)


def test_the_papers_optimiser_reaches_the_same_model():
    options = {"gamma": 1, "C": [1, 5], "cv": 2, "random_state": 0}
    fast, paper = (PBGD3(optimizer=o, **options).fit(X, Y) for o in ("lbfgs", "cg"))
    assert np.allclose(
        fast.decision_function(X_NEW), paper.decision_function(X_NEW), atol=0.02
    )


def test_cross_validation_matches_refitting_each_fold():
    folds, options = StratifiedKFold(3), {"gamma": 1, "preprocessor": None}
    model = PBGD3(C=[0.1, 5], cv=folds, **options).fit(X, Y)
    for C, error in zip([0.1, 5], model.cv_errors_[0], strict=True):
        wrong = [
            PBGD3(C=C, **options).fit(X[a], Y[a]).predict(X[b]) != Y[b]
            for a, b in folds.split(X, Y)
        ]
        assert error == pytest.approx(np.concatenate(wrong).mean())


@pytest.mark.parametrize("names", [(-1, 1), (False, True), (2.0, 4.0), ("no", "yes")])
def test_any_labels_give_the_same_model(make, names):
    plain, named = make().fit(X, Y), make().fit(X, np.array(names)[Y])
    assert named.certificate_ == plain.certificate_
    assert np.array_equal(named.predict(X_NEW), np.array(names)[plain.predict(X_NEW)])


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "stumps"])
def test_a_raw_table(make, kernel):
    table = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "job": np.where(Y, "cook", "nurse")}
    )
    table.loc[::7, ["a", "job"]] = None
    table.index = np.random.default_rng(0).permutation(len(table))
    model = make(kernel=kernel).fit(table, pd.Series(Y))
    assert (
        model.certificate_
        == make(kernel=kernel).fit(table.reset_index(drop=True), Y).certificate_
    )
    assert model.score(table, Y) > 0.85
    assert np.isfinite(model.decision_function(table.assign(job="pilot"))).all()


@pytest.mark.filterwarnings("error", "ignore:The certificate is withdrawn.*copies")
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("preprocessor", ["auto", None])
def test_degenerate_rows_and_columns(make, kernel, preprocessor):
    rows = np.column_stack([X, X[:, 0], np.zeros(len(X))])
    rows[:2] = 0
    rows, labels = np.vstack([rows, rows[:30]]), np.r_[Y, Y[:30]]
    options = {
        "kernel": kernel,
        "fit_intercept": False,
        "coef0": 0,
        "preprocessor": preprocessor,
    }
    for table in (rows, np.zeros_like(rows)):
        model = make(bound_on="predict", **options).fit(table, labels)
        assert model.certificate_.verify()
        assert np.isfinite(model.predict_proba(table)).all()
        assert 1 - model.score(table, labels) <= model.certificate_.risk_bound


@pytest.mark.filterwarnings("error")
def test_margins_of_forty_and_rows_with_no_features():
    rows, labels = (
        np.array([[1.0], [-1.0]] * 20 + [[0.0]] * 3),
        [1, -1] * 20 + [1, -1, -1],
    )
    model = PBGD1(
        kernel="linear", fit_intercept=False, preprocessor=None, prior=[40]
    ).fit(rows, labels)
    assert model.certificate_.empirical_risk == pytest.approx(1 / 43)
    assert model.certificate_.kl == pytest.approx(0, abs=1e-12)
    assert model.predict([[0.0]]) == [-1] and model.predict_proba([[0.0]]).tolist() == [
        [1, 0]
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("m", [2, 4])
@pytest.mark.parametrize("bound_on", ["gibbs", "predict"])
def test_a_handful_of_rows_says_nothing(make, m, bound_on):
    certificate = make(bound_on=bound_on).fit(X[:m], np.resize([0, 1], m)).certificate_
    assert certificate.verify() and "says nothing" in str(certificate)


@pytest.mark.parametrize(
    ("options", "rows", "labels", "message"),
    [
        ({}, X, np.zeros(120), "one class"),
        (
            {},
            X,
            np.arange(120) % 3,
            r"Only binary classification is supported\..*CertifiedClassifier",
        ),
        ({}, X, X[:, 0], "continuous"),
        ({}, X, Y[:-1], "inconsistent"),
        ({}, X, pd.Series(["a", "b", None] * 40), "no label"),
        ({}, np.where(X > 2, np.inf, X), Y, "infinity"),
        ({"preprocessor": None}, np.where(X > 2, np.nan, X), Y, "fills gaps"),
        ({"kernel": "stumps", "preprocessor": None}, X, Y, "ranges"),
        ({"kernel": "precomputed"}, np.triu(X @ X.T), Y, "not symmetric"),
        ({"kernel": "precomputed"}, np.tanh(X @ X.T), Y, "positive semi-definite"),
        ({"kernel": "precomputed"}, 1 - np.eye(120), Y, "positive semi-definite"),
        ({"kernel": "precomputed"}, X, Y, "square"),
        ({"kernel": lambda A, B: np.tanh(A @ B.T)}, X, Y, "positive semi-definite"),
        ({"kernel": "poly", "coef0": -1}, X, Y, "coef0"),
        (
            {"kernel": "poly", "degree": 80, "preprocessor": None},
            X * 1e5,
            Y,
            "overflows",
        ),
        ({"kernel": "sigmoid"}, X, Y, "kernel must be"),
        ({"gamma": "scale"}, X, Y, "gamma must be"),
        ({"gamma": []}, X, Y, "gamma must be"),
        ({"delta": 0}, X, Y, "delta must be"),
        ({"bound_on": "vote"}, X, Y, "bound_on must be"),
    ],
)
def test_refusals_leave_the_old_model_whole(make, options, rows, labels, message):
    model = make(kernel="linear").fit(X_NEW, np.where(Y_NEW, "yes", "no"))
    certificate, predictions = model.certificate_, model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"kernel": "rbf"} | options).fit(rows, labels)
    assert model.certificate_ == certificate
    assert np.array_equal(model.predict(X), predictions)


def test_an_interrupted_fit_leaves_the_old_model_whole(make):
    def interrupt(A, B):
        raise KeyboardInterrupt

    model = make(kernel="linear").fit(X, np.where(Y, "yes", "no"))
    predictions = model.predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(kernel=interrupt).fit(np.c_[X, X], Y)
    assert np.array_equal(model.predict(X), predictions)


def test_a_refused_boost_keeps_its_classes():
    model = StumpBoost(([-2, -2], [3, 3])).fit(X, np.where(Y, "yes", "no"))
    predictions = model.predict(X)
    with pytest.raises(ValueError, match="ranges"):
        model.fit(np.c_[X, X], Y)
    assert np.array_equal(model.predict(X), predictions)


def test_twin_stumps_share_their_weight():
    answers = np.sign(X)  # all ten stumps of an attribute are twins
    model = StumpBoost((-1, 1)).fit(answers, Y)
    plain = boost(answers.astype(np.float32), 2.0 * Y - 1, 200)
    assert model.coef_[0] == pytest.approx(np.repeat(plain / 10, 10), abs=1e-5)


def test_a_single_precision_gram_matrix_is_accepted():
    gram = rbf_kernel(X.astype(np.float32), gamma=0.1)
    exact = PBGD1(gamma=0.1, preprocessor=None).fit(X, Y).certificate_.gibbs_bound
    assert PBGD1(kernel="precomputed").fit(
        gram, Y
    ).certificate_.gibbs_bound == pytest.approx(exact, abs=1e-4)


def test_a_scaler_earlier_in_a_pipeline_is_warned_of(make):
    with pytest.warns(UserWarning, match="voids a PAC-Bayes bound.*preprocessor"):
        pipeline = make_pipeline(StandardScaler(), make()).fit(X, Y)
    assert "voids" in pipeline[-1].certificate_.notes[0]


def test_many_rows_switch_to_landmarks(make, monkeypatch):
    exact = make(gamma=1).fit(X_NEW, Y_NEW)
    monkeypatch.setattr(kernels, "MOST_EXACT_ROWS", 100)
    monkeypatch.setattr(kernels, "DEFAULT_LANDMARKS", 40)
    model = make(gamma=1).fit(X_NEW, Y_NEW)
    assert len(model.support_vectors_) <= 80 < len(exact.support_vectors_)
    assert model.certificate_.gibbs_bound == pytest.approx(
        exact.certificate_.gibbs_bound, abs=0.02
    )


def test_a_gram_matrix_that_cannot_fit_is_refused():
    rows = np.arange(100_000.0)[:, None]
    with pytest.raises(ValueError, match="n_landmarks"):
        PBGD1(gamma=1, n_landmarks=100_000).fit(rows, rows[:, 0] % 2)


def test_sparse_rows_are_never_made_dense(make):
    columns = Y * 10**6 + np.arange(120) % 3
    rows = sparse.csr_matrix((np.ones(120), (np.arange(120), columns)))
    assert make(kernel="rbf").fit(rows, Y).score(rows, Y) == 1
    assert PBGD1(kernel="linear").fit(rows, Y).score(rows, Y) == 1


def test_any_number_of_jobs_gives_the_same_model(make):
    serial, parallel = make().fit(X, Y), make(n_jobs=2).fit(X, Y)
    assert parallel.certificate_ == serial.certificate_
    assert np.array_equal(parallel.dual_coef_, serial.dual_coef_)


@pytest.mark.parametrize(
    "earlier",
    [
        PBGD2(gamma=1, random_state=0),
        PBGD1(kernel="stumps", random_state=0),
        make_pipeline(StandardScaler(), SVC()),
        LogisticRegression(),
    ],
)
def test_an_earlier_model_as_the_prior(earlier):
    earlier = clone(earlier).fit(X_NEW, Y_NEW)
    model = clone(PBGD1(prior=FrozenEstimator(earlier), prior_scales=[1, 10])).fit(X, Y)
    assert (model.certificate_.m, model.certificate_.n_candidates) == (len(X), 2)
    assert (
        model.certificate_.gibbs_bound
        < PBGD1(random_state=0).fit(X, Y).certificate_.gibbs_bound
    )
    assert np.mean(model.predict(X) == earlier.predict(X)) > 0.9


def test_bad_priors():
    svm = SVC().fit(X, Y)
    with pytest.raises(NotFittedError, match="FrozenEstimator"):
        clone(PBGD1(prior=svm)).fit(X, Y)
    with pytest.warns(UserWarning, match="fitted on these rows"):
        assert "voids" in PBGD1(prior=svm).fit(X, Y).certificate_.notes[0]
    with pytest.raises(ValueError, match="classes"):
        PBGD1(prior=svm).fit(X_NEW, Y_NEW + 1)
    with pytest.raises(ValueError, match="preprocessor=None"):
        PBGD1(kernel="linear", prior=[1, 1]).fit(X, Y)
    with pytest.raises(ValueError, match="5 weights"):
        PBGD1(kernel="linear", prior=np.ones(5), preprocessor=None).fit(X, Y)


def test_refitting_a_borrowed_part_leaves_the_certified_model_alone():
    earlier = make_pipeline(StandardScaler(), LogisticRegression()).fit(X_NEW, Y_NEW)
    informed = PBGD1(prior=FrozenEstimator(earlier)).fit(X, Y)
    scaled = PBGD1(gamma=1, preprocessor=FrozenEstimator(earlier[0])).fit(X, Y)
    assert "fitted beforehand" in scaled.certificate_.notes[0]
    before = [model.decision_function(X) for model in (informed, scaled)]
    earlier.fit(X_NEW + 5, Y_NEW)
    assert np.array_equal(
        [model.decision_function(X) for model in (informed, scaled)], before
    )
