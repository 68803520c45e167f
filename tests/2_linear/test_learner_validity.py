"""The PBGD certificates are true: recomputed, tried on noise, and free of leaks."""

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm
from sklearn.datasets import make_moons
from sklearn.feature_selection import SelectKBest
from sklearn.metrics.pairwise import rbf_kernel

from pbgd_lit import PBGD1, PBGD2, PBGD3, kl_bound
from pbgd_lit.linear import learners, pbgd

X, Y = make_moons(160, noise=0.25, random_state=0)
LEARNERS = [(PBGD1, {}, 1), (PBGD2, {}, 7), (PBGD3, {"C": [1, 30], "cv": 3}, 1)]


@pytest.mark.parametrize(("learner", "options", "n_priors"), LEARNERS)
@pytest.mark.parametrize(("bound_on", "n_shifts"), [("gibbs", 1), ("predict", 6)])
@pytest.mark.parametrize("n_landmarks", [None, 15])
def test_the_certificate_recomputed_by_hand(
    learner, options, n_priors, bound_on, n_shifts, n_landmarks
):
    model = learner(
        gamma=[0.5, 1, 2],
        bound_on=bound_on,
        n_landmarks=n_landmarks,
        random_state=0,
        **options,
    ).fit(X, Y)
    rows, certificate = model.counted_rows_, model.certificate_
    alpha, support = model.dual_coef_[0], model.support_vectors_
    scores = (
        rbf_kernel(model.preprocessor_.transform(X[rows]), support, gamma=model.gamma_)
        @ alpha
    )
    assert np.array_equal(model.predict(X[rows]), scores > 0)

    move = alpha.copy()
    if learner is PBGD2:
        move[: len(model.prior_weights_.coef)] -= model.prior_weights_.coef
    kl = move @ rbf_kernel(support, gamma=model.gamma_) @ move / 2
    risk = norm.sf((2 * Y[rows] - 1) * scores - certificate.shift).mean()
    gibbs = kl_bound(risk, max(kl, 0), len(rows), 0.05 / (3 * n_priors * n_shifts))
    assert len(rows) == (80 if learner is PBGD2 else 144)
    assert certificate.gibbs_bound == pytest.approx(gibbs, abs=1e-5)
    assert certificate.risk_bound == pytest.approx(
        min(gibbs / norm.cdf(certificate.shift), 1), abs=1e-5
    )


def test_the_gibbs_risk_matches_sampled_classifiers():
    model = PBGD1(kernel="linear", preprocessor=None).fit(X, Y)
    draws = np.random.default_rng(0).normal(
        np.r_[model.coef_[0], model.intercept_], size=(20_000, 3)
    )
    votes = draws @ np.column_stack([X, np.ones(len(X))]).T > 0
    assert model.certificate_.empirical_risk == pytest.approx(
        (votes != Y).mean(), abs=0.002
    )
    assert np.allclose(model.predict_proba(X)[:, 1], votes.mean(axis=0), atol=0.015)


def false_certificates(fit, draws):
    """Count bounds under 1/2 on pure noise, where every true risk is 1/2."""
    rng = np.random.default_rng(0)
    samples = (
        (rng.normal(size=(80, 3000)), rng.integers(2, size=80)) for _ in range(draws)
    )
    return sum(
        fit(rows, labels).certificate_.gibbs_bound < 0.5 for rows, labels in samples
    )


@pytest.mark.parametrize(("learner", "options", "_"), LEARNERS)
def test_pure_noise_is_not_certified(learner, options, _):
    model = learner(
        kernel="linear", preprocessor=SelectKBest(k=200), random_state=0, **options
    )
    assert false_certificates(model.fit, 40) <= binom.ppf(0.99, 40, 0.05)


def test_the_noise_test_catches_a_leak():
    def leaky(rows, labels):
        selected = SelectKBest(k=200).fit_transform(rows, labels)
        return PBGD1(kernel="linear", preprocessor=None).fit(selected, labels)

    assert false_certificates(leaky, 10) == 10


def random_table(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(seed, 1 + seed, (60, 2)), columns=["a", "b"])
    table["job"] = rng.choice([f"job {seed + k}" for k in range(3)], 60)
    table.loc[::9, "b"] = np.nan
    return table, (table["a"] + rng.normal(size=60) > 2 * seed).to_numpy(copy=True)


@pytest.mark.parametrize(("learner", "options", "_"), LEARNERS)
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "stumps"])
def test_counted_rows_shape_nothing_but_the_weights(
    learner, options, _, kernel, monkeypatch
):
    settled = []

    def record(module, name):
        original = getattr(module, name)

        def recording(*arguments):
            settled.append(original(*arguments))
            return settled[-1]

        monkeypatch.setattr(module, name, recording)

    record(learners, "fit_preprocessor")
    record(learners, "candidate_kernels")
    record(pbgd, "learn_priors")

    def fit(table, labels):
        settled.clear()
        model = learner(kernel=kernel, n_landmarks=12, random_state=0, **options).fit(
            table, labels
        )
        return model, [joblib.hash(item) for item in settled]

    table, labels = random_table(0)
    first, before = fit(table, labels)
    counted, (other_table, other_labels) = first.counted_rows_, random_table(1)
    table.iloc[counted], labels[counted] = (
        other_table.iloc[counted],
        other_labels[counted],
    )
    second, after = fit(table, labels)

    assert len(before) == 2 + (learner is PBGD2) * (
        15 if kernel in ("rbf", "poly") else 1
    )
    assert after == before
    assert np.array_equal(second.counted_rows_, counted)
    assert second.certificate_.n_candidates == first.certificate_.n_candidates
    assert second.certificate_.empirical_risk != first.certificate_.empirical_risk
