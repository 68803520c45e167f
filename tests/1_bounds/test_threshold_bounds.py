"""The tests that hold at every threshold, against plain recursions and sampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta, binom

from pbgd_lit.bounds.claims import Claim
from pbgd_lit.bounds.thresholds import (
    chance_of_reaching,
    hits_needed,
    order_statistic,
    safe_level,
    stairs_at,
)


def flip_by_flip(stairs, n, alpha):
    waiting, arrived = np.ones(1), 0.0
    for flips in range(1, n + 1):
        waiting = np.convolve(waiting, [1 - alpha, alpha])
        misses = np.arange(flips + 1)
        there = stairs.admit(flips - misses, misses)
        arrived, waiting[there] = arrived + waiting[there].sum(), 0
    return arrived


@pytest.mark.parametrize("delta", [0.3, 0.05, 1e-4, 1e-12])
@pytest.mark.parametrize(
    ("n", "alpha"), [(10, 0.1), (300, 0.1), (2000, 0.01), (1500, 0.5), (400, 0.97)]
)
def test_the_staircase_spends_no_more_than_delta(n, alpha, delta):
    stairs = stairs_at(n, alpha, safe_level(n, alpha, delta))
    exact = flip_by_flip(stairs, n, alpha)
    assert exact <= delta
    assert exact <= chance_of_reaching(stairs, alpha) <= exact + 1e-8
    if n >= 1500 and delta > 1e-9:
        assert exact > 0.8 * delta


@pytest.mark.parametrize("shape", ["flat", "falling", "rising", "wavy", "tied"])
def test_no_shape_of_precision_beats_the_coin(shape):
    rng, n, alpha, ranks = np.random.default_rng(0), 300, 0.2, np.arange(1, 201)
    excess = {
        "flat": 0 * ranks,
        "falling": 0.1 * (ranks / 200 - 0.3),
        "rising": 0.3 * np.exp(-ranks / 10) - 0.015,
        "wavy": 0.15 * np.sin(ranks / 5),
        "tied": 0 * ranks[:4],
    }[shape]
    miss = alpha + 1e-6 + excess
    bad = np.cumsum(miss) / np.arange(1, len(miss) + 1) > alpha
    counts = rng.multinomial(n, np.r_[miss, 1 - miss] / len(miss), 4000)
    misses, hits = (part.cumsum(axis=1) for part in np.split(counts, 2, axis=1))
    passes = stairs_at(n, alpha, safe_level(n, alpha, 0.05)).admit(hits, misses)
    false = (passes & bad).any(axis=1).sum()
    assert 0 < false < binom.isf(0.001, 4000, 0.05)


@pytest.mark.parametrize(("m", "target"), [(29, 0.9), (100, 0.9), (5000, 0.99)])
def test_the_order_statistic_is_that_of_tong_feng_and_li(m, target):
    k = np.sum(binom.cdf(np.arange(m), m, 1 - target) <= 0.05)
    assert hits_needed(m, target, 0.05) == m - (k - 1)
    assert order_statistic(m, m, target, 0.05) == pytest.approx(
        beta.ppf(0.05, m - k + 1, k)
    )


def test_a_staircase_claim_cannot_be_improved_by_hand():
    figures = {"hits": 195, "m": 200, "n": 900, "target": 0.9, "delta": 0.05}
    figures["level"] = safe_level(900, 1 - 0.9, 0.05)
    claim = Claim.issue("precision", "staircase", figures)
    assert claim.bound == 0.9 and claim.verify()
    assert not replace(claim, bound=0.91).verify()
    for change in {"level": 0.05}, {"hits": 185}, {"n": 100}, {"hits": 201}:
        assert not replace(claim, figures=figures | change).verify()
