"""The draw's and the vote's certificates: recomputed, integrated, and free of leaks."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm
from sklearn.datasets import make_moons

from pbgd_lit import SelfCertifiedClassifier, kl_bound, kl_inverse
from pbgd_lit.checks.unlabelled import unlabelled_doubts
from pbgd_lit.linear import learners, self_certified
from pbgd_lit.linear.annealing import anneal
from pbgd_lit.linear.covariance import Gaussian
from pbgd_lit.linear.kernels import Kernel, primal_span

X, Y = make_moons(160, noise=0.25, random_state=0)
X_NEW, _ = make_moons(300, noise=0.25, random_state=1)
SMALL = {"gamma": [0.3, 1, 3], "n_frequencies": 12, "n_directions": 6, "n_steps": 300}


def make(**options):
    return SelfCertifiedClassifier(**SMALL | {"random_state": 0} | options)


def features(model, rows):
    frequencies = np.sqrt(2 * model.gamma_) * model.weights_.kernel.frequencies
    angles = model.preprocessor_.transform(rows) @ frequencies
    return np.c_[np.cos(angles), np.sin(angles)]


def covariance(gaussian):
    U = gaussian.directions
    return np.eye(U.shape[1]) + U.T @ np.diag(gaussian.deviations**2 - 1) @ U


def log_density(gaussian, V):
    return multivariate_normal(cov=covariance(gaussian)).logpdf(V - gaussian.mean).sum()


@pytest.mark.parametrize("labels", [Y, Y + (X[:, 0] > 1)], ids=["two", "three"])
@pytest.mark.parametrize(("share", "m", "n_paid"), [(0, 144, 3), (0.5, 80, 1)])
def test_a_draw_s_certificate_recomputed_by_hand(labels, share, m, n_paid):
    model = make(prior_fraction=share).fit(X, labels)
    rows, V = model.counted_rows_, model.coef_
    scores = features(model, X[rows]) @ V.T
    predicted = scores.argmax(axis=1) if len(V) > 1 else scores[:, 0] > 0
    ratio = log_density(model.posterior_, V) - log_density(model.prior_, V)
    bound = kl_bound(
        np.mean(predicted != labels[rows]), max(ratio, 0), m, 0.05 / n_paid
    )
    assert np.array_equal(model.predict(X[rows]), predicted) and len(rows) == m
    assert model.certificate_.risk_bound == pytest.approx(bound, rel=1e-8)


@pytest.mark.parametrize(("share", "n_paid"), [(0, 3), (0.5, 1)])
def test_a_vote_s_certificate_recomputed_by_hand(share, n_paid):
    model = make(deploy="vote", prior_fraction=share).fit(X, Y, X_NEW)
    rows, Q, P = model.counted_rows_, model.posterior_, model.prior_
    S, inverse, move = covariance(Q), np.linalg.inv(covariance(P)), (Q.mean - P.mean)[0]
    relative = inverse @ S
    kl = move @ inverse @ move + relative.trace() - 24 - np.linalg.slogdet(relative)[1]

    def scaled(table):
        F = features(model, table)
        return F @ model.coef_[0] / np.sqrt(np.sum(F @ S * F, axis=1))

    risk = norm.sf((2 * Y[rows] - 1) * scaled(X[rows])).mean()
    gibbs = kl_bound(risk, kl / 2, len(rows), 0.025 / n_paid)
    variance = kl_inverse(norm.sf(np.abs(scaled(X_NEW))).mean(), np.log(40) / 300)
    assert model.certificate_.gibbs_bound == pytest.approx(gibbs, rel=1e-8)
    assert model.certificate_.risk_bound == pytest.approx(gibbs + variance, rel=1e-8)
    assert np.array_equal(model.predict(X_NEW), scaled(X_NEW) > 0)


def test_forged_figures_do_not_verify():
    draw, vote = make().fit(X, Y), make(deploy="vote").fit(X, Y, X_NEW)
    draw, vote = draw.certificate_, vote.certificate_
    assert draw.verify() and vote.verify()
    for forged in (
        replace(draw, kl=draw.kl + 1),
        replace(draw, kl=-1.0),
        replace(draw, method="test-set"),
        replace(draw, gibbs_bound=draw.risk_bound),
        replace(vote, method="single-draw", gibbs_bound=None),
        replace(vote, variance=None),
        replace(vote, variance=-0.1),
        replace(vote, n_unlabelled=30),
        replace(vote, n_unlabelled=0),
        replace(vote, risk_bound=vote.gibbs_bound),
    ):
        assert not forged.verify()


@pytest.mark.parametrize("n_steps", [1, 7, 250])
@pytest.mark.parametrize("n_vectors", [1, 3])
def test_the_sampler_s_weights_match_quadrature(n_vectors, n_steps):
    """E[W f] = E_P[exp(-C errors) f], for f = 1 and for f = the first weight."""
    rng, C, d = np.random.default_rng(0), 0.7, 3 // n_vectors
    rows, codes = rng.normal(size=(6, d)), np.arange(6) % max(n_vectors, 2)
    turn = np.linalg.qr(rng.normal(size=(d, d)))[0]
    prior = Gaussian(0.4 * rng.normal(size=(n_vectors, d)), turn[:1], np.array([0.6]))
    moving = np.eye(d)[:2]  # with one vector, a third coordinate stays as it was drawn
    deviations = np.array([0.85, 1.2])[: len(moving)]
    start = Gaussian(0.4 * rng.normal(size=(n_vectors, d)), moving, deviations)

    def weights_and_errors(U):
        V = prior.mean + prior.stretch(U)
        scores = V @ rows.T
        said = scores.argmax(axis=1) if n_vectors > 1 else scores[:, 0] > 0
        return np.c_[np.ones(len(V)), V[:, 0, 0]], np.sum(said != codes, axis=1)

    axes = [norm.ppf((np.arange(n) + 0.5) / n) for n in (59, 60, 61)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, n_vectors, d)
    f, errors = weights_and_errors(grid)
    exact = np.exp(-C * errors) @ f / len(grid)

    problem = primal_span(Kernel("linear"), rows), codes, prior, start, C, n_steps, rng
    moves, ratios = zip(*(anneal(*problem) for _ in range(1500)), strict=True)
    f, errors = weights_and_errors(np.array(moves))
    terms = np.exp(-np.array(ratios) - C * errors)[:, None] * f
    spread = terms.std(axis=0) / np.sqrt(len(terms))
    assert spread[0] < 0.08 * exact[0]  # or the comparison would say little
    assert np.all(np.abs(terms.mean(axis=0) - exact) < 4 * spread)


def random_table(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(seed, 1 + seed, (80, 2)), columns=["a", "b"])
    table["job"] = rng.choice([f"job {seed + k}" for k in range(3)], 80)
    table.loc[::9, "b"] = np.nan
    return table, (table["a"] + rng.normal(size=80) > 2 * seed).to_numpy(copy=True)


@pytest.mark.filterwarnings("ignore:The certificate is withdrawn")
@pytest.mark.parametrize("mode", [{}, {"posterior": "boltzmann"}, {"deploy": "vote"}])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "stumps"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_counted_rows_shape_nothing_but_the_posterior(mode, kernel, share, monkeypatch):
    settled = []

    def record(module, name):
        original = getattr(module, name)

        def recording(*arguments):
            result = original(*arguments)
            settled.append(joblib.hash(result))
            return result

        monkeypatch.setattr(module, name, recording)

    record(learners, "fit_preprocessor")
    record(self_certified, "with_listed_features")
    record(self_certified, "learn_prior")

    def fit(table, labels):
        settled.clear()
        model = make(kernel=kernel, gamma=None, prior_fraction=share, **mode)
        return model.fit(table, labels), settled.copy()

    table, labels = random_table(0)
    first, before = fit(table, labels)
    counted, (other_table, other_labels) = first.counted_rows_, random_table(1)
    table.iloc[counted] = other_table.iloc[counted]
    labels[counted] = other_labels[counted]
    second, after = fit(table, labels)

    assert len(before) == 2 + (5 + (share > 0) if kernel == "rbf" else 1)
    assert after == before
    assert np.array_equal(second.counted_rows_, counted)
    assert second.certificate_.n_candidates == first.certificate_.n_candidates
    assert not np.allclose(second.posterior_.mean, first.posterior_.mean)


def test_the_draw_is_made_once_from_noise_that_nothing_else_has_read(monkeypatch):
    states, original = [], Gaussian.draw

    def recording(gaussian, rng):
        states.append(rng.bit_generator.state["state"])
        return original(gaussian, rng)

    monkeypatch.setattr(Gaussian, "draw", recording)
    make().fit(X, Y)
    make(posterior="boltzmann", n_frequencies=5).fit(X, Y)
    make().fit(X[:99], Y[:99])
    assert len(states) == 3 and states[0] == states[1] != states[2]


@pytest.mark.parametrize("n_values", [2, 4, 12])
def test_equal_rows_by_chance_are_not_taken_for_reused_ones(n_values):
    rng = np.random.default_rng(0)
    tables = (rng.integers(n_values, size=(900, 5)) * 0.1 for _ in range(100))
    assert not any(unlabelled_doubts(table[:300], table[300:]) for table in tables)
