"""`SelfCertifiedClassifier` as an estimator: conventions, files and awkward input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_moons
from sklearn.utils.estimator_checks import parametrize_with_checks

from pbgd_lit import (
    PBGD1,
    Certificate,
    SelfCertifiedClassifier,
    certify,
    load_model,
    save_model,
    write_report,
)

X, Y = make_moons(150, noise=0.25, random_state=0)
X_NEW, Y_NEW = make_moons(400, noise=0.25, random_state=1)
SMALL = {"gamma": [0.1, 1], "n_frequencies": 24, "n_directions": 12, "n_steps": 500}
MODES = [{}, {"posterior": "boltzmann"}, {"deploy": "vote"}]


def make(**options):
    return SelfCertifiedClassifier(**SMALL | {"random_state": 0} | options)


@pytest.mark.filterwarnings("ignore:X seems to have been standardised")
@parametrize_with_checks(
    [
        make(gamma=0.3),
        make(kernel="linear", deploy="vote"),
        make(kernel="linear", posterior="boltzmann", preprocessor=None),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options", [{"kernel": "linear"}, {"kernel": "stumps", "ranges": (-2, 3)}]
)
def test_a_fixed_covariance_gives_pbgd1(options):
    theirs = PBGD1(preprocessor=None, **options).fit(X, Y)
    ours = make(preprocessor=None, deploy="vote", n_directions=0, **options).fit(X, Y)
    assert ours.certificate_.gibbs_bound == pytest.approx(
        theirs.certificate_.gibbs_bound, rel=1e-4
    )
    assert np.allclose(ours.coef_, theirs.coef_, atol=0.03)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "stumps"])
def test_predictions_are_fixed_and_survive_saving(mode, kernel, tmp_path):
    table = pd.DataFrame(X, columns=["a", "b"]).assign(word=["x", "y", None] * 50)
    table.loc[::11, "a"] = np.nan
    labels = np.array(["no", "yes"])[Y]
    model = make(kernel=kernel, **mode).fit(table, labels)
    scores = model.decision_function(table)
    assert model.score(table, labels) > 0.7
    assert np.allclose(model.decision_function(table[7:8]), scores[7])

    save_model(model, tmp_path / "model.skops")
    refit = make(kernel=kernel, **mode).fit(table, labels)
    copies = load_model(tmp_path / "model.skops"), pickle.loads(pickle.dumps(model))
    for other in *copies, refit, model.set_params(deploy="vote", random_state=5):
        assert np.array_equal(other.decision_function(table), scores)
        assert other.certificate_ == model.certificate_ and other.certificate_.verify()
        assert hasattr(other, "predict_proba") == ("deploy" in mode)


@pytest.mark.parametrize("unlabelled", [None, X_NEW])
def test_a_certificate_survives_json_and_has_a_report(unlabelled, tmp_path):
    deploy = "draw" if unlabelled is None else "vote"
    model = make(deploy=deploy).fit(X, Y, unlabelled)
    certificate = model.certificate_
    assert Certificate.from_json(certificate.to_json()) == certificate
    assert ("other seeds" in certificate.details()) == (deploy == "draw")
    write_report(model, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "never seen" not in page and "Germain" not in page
    assert ("log density ratio" in page) == (deploy == "draw")


def test_unlabelled_rows_tighten_the_bound_and_change_nothing_else():
    without, given = (make(deploy="vote").fit(X, Y, rows) for rows in (None, X_NEW))
    assert np.array_equal(without.coef_, given.coef_)
    assert given.certificate_.risk_bound < 0.8 * without.certificate_.risk_bound
    assert not given.certificate_.doubts


@pytest.mark.parametrize(
    ("rows", "sign"),
    [
        (X, "repeat labelled ones"),
        (X[::3], "repeat labelled ones"),
        (X.astype("f4"), "repeat labelled ones"),
        (X.round(6), "repeat labelled ones"),
        (np.vstack([X, X]), "repeat labelled ones"),
        (np.vstack([X_NEW, X]), "repeat labelled ones"),
        (X[np.random.default_rng(0).integers(150, size=1500)], "repeat labelled ones"),
        (np.tile(X_NEW[:3], (500, 1)), "are not distributed like"),
        (np.vstack([X_NEW, X_NEW]), "hold copies"),
        (100 * X_NEW, "are not distributed like"),
        (np.exp(X_NEW), "are not distributed like"),
    ],
)
def test_unlabelled_rows_that_are_no_new_sample_withdraw_the_certificate(rows, sign):
    with pytest.warns(UserWarning, match=f"unlabelled rows {sign}"):
        assert make(deploy="vote").fit(X, Y, rows).certificate_.doubts


def test_unlabelled_rows_must_be_like_x_and_have_a_use():
    with pytest.raises(ValueError, match="X_unlabelled must be a table like X"):
        make(deploy="vote").fit(X, Y, X_NEW[:, :1])
    with pytest.warns(UserWarning, match="X_unlabelled is ignored"):
        make().fit(X, Y, X_NEW)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_rows_give_the_dense_result(mode, kernel):
    dense, thin = (
        make(kernel=kernel, preprocessor=None, **mode).fit(rows, Y)
        for rows in (X, sparse.csr_array(X))
    )
    assert thin.certificate_.risk_bound == pytest.approx(
        dense.certificate_.risk_bound, abs=1e-4 if "deploy" in mode else 0.05
    )


@pytest.mark.filterwarnings("ignore:The certificate is withdrawn")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("m", [2, 3, 9])
def test_tiny_and_empty_tables_certify_nothing(mode, m):
    labels = np.arange(m) % 2
    for model, rows in (
        (make(**mode), X[:m]),
        (make(prior_fraction=0.9, **mode), X[:m]),
        (
            make(kernel="linear", fit_intercept=False, preprocessor=None, **mode),
            0 * X[:m],
        ),
    ):
        assert model.fit(rows, labels).certificate_.vacuous


@pytest.mark.parametrize(
    "options", [{}, {"posterior": "boltzmann"}, {"prior_fraction": 0.5}]
)
def test_three_classes(options):
    flowers, species = load_iris(return_X_y=True)
    model = make(**options).fit(flowers, species)
    assert model.coef_.shape == (3, 48) and model.score(flowers, species) > 0.8
    assert model.certificate_.risk_bound < 0.45
    with pytest.raises(ValueError, match="deploy='draw' takes any number"):
        make(deploy="vote").fit(flowers, species)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "poly"},
        {"posterior": "gibbs"},
        {"deploy": "mean"},
        {"deploy": "vote", "posterior": "boltzmann"},
        {"n_directions": 0, "posterior": "boltzmann"},
        {"prior_fraction": 1},
        {"prior_fraction": [0.1, 0.5]},
        {"n_frequencies": 0},
        {"n_frequencies": 10**9},
        {"n_steps": 2.5},
        {"gamma": "scale"},
        {"gamma": 1e308},
        {"n_directions": None},
        {"fit_intercept": "no"},
        {"delta": 0},
    ],
)
def test_a_bad_option_is_named_and_the_old_model_kept(options):
    model = make().fit(X, Y)
    before = model.certificate_
    with pytest.raises(ValueError, match=next(iter(options))):
        model.set_params(**options).fit(X_NEW, Y_NEW)
    assert model.certificate_ is before and model.score(X, Y) > 0.7


def test_progress_is_shown_on_request(capsys):
    make(posterior="boltzmann").fit(X, Y)
    assert capsys.readouterr().err == ""
    make(posterior="boltzmann", verbose=1).fit(X, Y)
    assert "annealing" in capsys.readouterr().err


def test_certify_points_to_its_own_certificate():
    with pytest.raises(ValueError, match="already has its bound"):
        certify(make(kernel="linear").fit(X, Y), X, Y)
