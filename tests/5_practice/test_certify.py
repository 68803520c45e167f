"""Certifying models that were fitted elsewhere."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm
from sklearn.datasets import make_moons
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler, scale
from sklearn.svm import SVC, LinearSVC

from pbgd_lit import PBGD1, StumpBoost, Stumps, certify, kl_bound

X, Y = make_moons(200, noise=0.2, random_state=0)


def norms_by_hand(model):
    """Return ‖w‖ and each ‖φ(x)‖, with the intercept as a constant feature."""
    if isinstance(model, StumpBoost):
        return np.linalg.norm(model.coef_), np.sqrt(20)
    if getattr(model, "kernel", None) == "rbf":
        alpha, gram = (
            model.dual_coef_[0],
            rbf_kernel(model.support_vectors_, gamma=model.gamma),
        )
        return np.sqrt(alpha @ gram @ alpha + model.intercept_[0] ** 2), np.sqrt(2)
    constant = getattr(model, "fit_intercept", True)
    return np.linalg.norm(np.r_[model.coef_[0], model.intercept_]), np.sqrt(
        (X**2).sum(axis=1) + constant
    )


@pytest.mark.parametrize(
    "model",
    [
        SVC(gamma=2),
        SVC(kernel="linear"),
        LinearSVC(intercept_scaling=5),
        LogisticRegression(),
        LogisticRegression(fit_intercept=False),
        StumpBoost((-2, 3)),
    ],
)
@pytest.mark.parametrize("bound_on", ["gibbs", "predict"])
def test_against_a_brute_force_search(model, bound_on):
    certificate = certify(model.fit(X, Y), X, Y, n_candidates=3, bound_on=bound_on)
    length, row_lengths = norms_by_hand(model)
    margins = (2 * Y - 1) * model.decision_function(X) / length / row_lengths
    norms, shifts = (
        np.linspace(0.1, 20, 500),
        np.arange(6 if bound_on == "predict" else 1) / 2,
    )
    risks = norm.sf(norms[:, None] * margins - shifts[:, None, None]).mean(axis=-1)
    bounds = (
        kl_bound(risks, norms**2 / 2, 200, 0.05 / 3 / len(shifts))
        / norm.cdf(shifts)[:, None]
    )
    assert certificate.risk_bound == pytest.approx(min(bounds.min(), 1), abs=1e-4)
    assert certificate.verify()


def test_every_way_to_give_one_kernel_agrees():
    def bound(model, rows, labels=Y):
        return certify(model.fit(rows, labels), rows, labels, n_candidates=1).risk_bound

    expected = pytest.approx(bound(SVC(gamma=2), X), abs=1e-3)
    assert bound(SVC(kernel="precomputed"), rbf_kernel(X, gamma=2)) == expected
    assert bound(SVC(kernel=lambda A, B: rbf_kernel(A, B, gamma=2)), X) == expected
    assert bound(SVC(gamma=2), sparse.csr_matrix(X)) == expected
    assert (
        bound(
            SVC(gamma=2), pd.DataFrame(X, columns=["a", "b"]), np.where(Y, "yes", "no")
        )
        == expected
    )


def test_fixed_steps_may_come_first():
    pipeline = make_pipeline(Stumps((-2, 3)), LogisticRegression()).fit(X, Y)
    assert certify(pipeline, X, Y) == certify(pipeline[-1], pipeline[0].transform(X), Y)


class Contrary(LogisticRegression):
    def predict(self, X):
        return 1 - super().predict(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(), "gamma='scale'.*certify_holdout"),
        (SVC(kernel="sigmoid", gamma=1), "semi-definite.*certify_holdout"),
        (
            make_pipeline(StandardScaler(), LinearSVC()),
            "StandardScaler.*certify_holdout",
        ),
        (AdaBoostClassifier(n_estimators=3), "not a linear.*certify_holdout"),
        (Contrary(), "does not predict by the sign"),
        (SVC(gamma=1), "n_candidates is needed"),
        (make_pipeline(PolynomialFeatures(), LinearSVC()), "n_candidates is needed"),
        (GridSearchCV(SVC(), {"gamma": [1]}), "best_estimator_"),
        (PBGD1(gamma=1), "certificate_"),
    ],
)
def test_models_for_which_no_bound_holds(model, message):
    with pytest.raises(ValueError, match=message):
        certify(model.fit(X, Y), X, Y)


def test_other_refusals():
    with pytest.raises(NotFittedError):
        certify(LinearSVC(), X, Y)
    with pytest.raises(ValueError, match="Only binary"):
        certify(LinearSVC().fit(X, np.arange(200) % 3), X, Y)
    with pytest.raises(ValueError, match="the label 2"):
        certify(LinearSVC().fit(X, Y), X, Y + 1)


def test_leaks_that_leave_a_trace_are_noted():
    for model, rows in ((LinearSVC(), scale(X)), (StumpBoost((X.min(0), X.max(0))), X)):
        with pytest.warns(UserWarning, match="voids"):
            assert "voids" in certify(model.fit(rows, Y), rows, Y).notes[0]


def test_a_declared_search_is_not_said_to_void_the_bound():
    search = GridSearchCV(SVC(), {"gamma": [1, 2]}, cv=2).fit(X, Y)
    assumptions = certify(search.best_estimator_, X, Y, n_candidates=2).assumptions
    (about_search,) = (line for line in assumptions if "GridSearchCV" in line)
    assert "n_candidates must count" in about_search
