"""The pool of kernel ridge models, against scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs, make_classification
from sklearn.kernel_ridge import KernelRidge

from pbgd_lit.default_model import pooled
from pbgd_lit.default_model.pooled import PooledKernels

X, y = make_classification(120, 5, random_state=0)
WEIGHTS = np.where(y, 3.0, 1.0)


def members(model):
    """Return the kernel matrix and the ridge of each pooled setting."""
    Z, found = model.preprocessor_.transform(X), []
    for j, r in np.argwhere(pooled.best_quarter(model.losses_)):
        kind, gamma = pooled.KERNELS[j]
        gaps = np.abs(Z[:, None] - Z) ** (2 if kind == "rbf" else 1)
        K = 1 + np.exp(-gamma * gaps.sum(axis=2) / model.scales_[kind])
        found.append((K, pooled.RIDGES[r]))
    return found


def lead(K, ridge):
    share = np.average(y, weights=WEIGHTS)
    model = KernelRidge(alpha=ridge, kernel="precomputed")
    return (
        2 * (share + model.fit(K, y - share, WEIGHTS / WEIGHTS.mean()).predict(K)) - 1
    )


def test_the_pool_is_a_mean_of_weighted_kernel_ridge_models(monkeypatch):
    monkeypatch.setattr(pooled, "BLOCK", 50)
    model = PooledKernels(random_state=0).fit(X, y, WEIGHTS)
    expected = np.mean([lead(*member) for member in members(model)], axis=0)
    assert model.decision_function(X) == pytest.approx(expected, abs=1e-3)


def test_many_rows_get_one_model_of_the_mean_kernel(monkeypatch):
    monkeypatch.setattr(pooled, "BLOCK", 50)
    monkeypatch.setattr(pooled, "TUNING_ROWS", 80)
    model = PooledKernels(random_state=0).fit(X, y, WEIGHTS)
    kernels, ridges = zip(*members(model), strict=True)
    expected = lead(np.mean(kernels, axis=0), np.exp(np.log(ridges).mean()))
    assert model.decision_function(X) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_rows_and_classes_need_only_the_landmarks(monkeypatch, form):
    monkeypatch.setattr(pooled, "TUNING_ROWS", 100)
    monkeypatch.setattr(pooled, "LANDMARKS", 150)
    rows, labels = make_blobs(5000, 8, centers=30, random_state=0)
    model = PooledKernels(random_state=0).fit(form(rows[:2500]), labels[:2500])
    assert model.landmarks_.shape == (150, 8)
    assert model.score(form(rows[2500:]), labels[2500:]) > 0.99


def test_tuning_by_group_does_not_reward_recognising_patients():
    rng = np.random.default_rng(0)
    groups = np.arange(200) // 5
    rows, noise = rng.normal(size=(40, 8))[groups], rng.integers(2, size=40)[groups]
    assert PooledKernels().fit(rows, noise).losses_.min() < 0.01
    assert PooledKernels().fit(rows, noise, groups=groups).losses_.min() > 0.3
