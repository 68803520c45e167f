from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import binom, multinomial

from pbgd_lit import Certificate, certify_gibbs, kl_bound, split_kl_bound
from pbgd_lit.bounds.votes import cantelli_vote


def upper(q, budget):
    return brentq(
        lambda p: rel_entr(q, p) + rel_entr(1 - q, 1 - p) - budget, q, 1 - 1e-12
    )


def test_split_kl_fails_at_most_delta_of_the_time_by_an_exact_sum():
    n, values = 24, np.array([-1, 0.5, 4])
    counts = np.array(
        [(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)]
    )
    bounds = np.array([split_kl_bound(values.repeat(c), -1, 0, 4, 0.2) for c in counts])
    chances = np.random.default_rng(0).dirichlet([0.5] * 3, 60)
    false = [multinomial.pmf(counts, n, p) @ (bounds < p @ values) for p in chances]
    assert 0.01 < max(false) <= 0.2


def test_split_kl_in_closed_form():
    slack = 1 - 0.025 ** (1 / 50)
    assert split_kl_bound([2] * 50, 0, 2, 10) == pytest.approx(2 + 8 * slack)
    assert split_kl_bound([0] * 50, 0, 2, 2) == pytest.approx(2 * slack)
    assert split_kl_bound([0] * 50, 0, 0, 2) == pytest.approx(2 * slack)
    assert split_kl_bound([0.3] * 50, 0, 0.1, 0.3) == 0.3
    limits = np.array([-100, -50, 100], dtype=np.int8)
    assert split_kl_bound([-50] * 50, *limits) == pytest.approx(-50 + 150 * slack)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([2], 0, 0.5, 1), "losses must be numbers from 0 to 1"),
        (([np.nan], 0, 0.5, 1), "losses must"),
        (([], 0, 0.5, 1), "one loss for each row"),
        (([[0, 1]], 0, 0.5, 1), "one loss for each row"),
        (([0], 0, 2, 1), "middle"),
        (([0], 0, 0, 0), "below high"),
        (([0], 0, 0, np.inf), "high must be a finite"),
        (([0], 0, 0.5, 1, 0), "delta"),
    ],
)
def test_split_kl_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        split_kl_bound(*arguments)


def test_a_sampled_bound_is_two_inversions_and_travels():
    found = certify_gibbs([0.05, 0.15] * 200, 7, 900, 0.1, n_candidates=2)
    xi = sum(binom.pmf(k, 900, k / 900) for k in range(901))
    expected = upper(upper(0.1, np.log(1 / 0.01) / 400), (7 + np.log(xi / 0.04)) / 900)
    assert found.risk_bound == found.gibbs_bound == pytest.approx(expected)
    assert Certificate.from_json(found.to_json()) == found and found.verify()
    assert not replace(found, n_draws=40).verify()
    assert not replace(found, method="pac-bayes", risk_bound=1.0).verify()


def test_lucky_draws_are_paid_for():
    """Three draws in ten are always wrong, so with many rows only their luck counts."""
    samples = np.random.default_rng(0).random((300, 20)) < 0.3
    honest = np.mean([certify_gibbs(r, 0, 10**6).risk_bound < 0.3 for r in samples])
    assert (
        honest <= 0.05 < 0.3 < np.mean(kl_bound(samples.mean(axis=1), 0, 10**6) < 0.3)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([5.0], 1, 10), "risks must be"),
        (([], 1, 10), "each draw"),
        ((0.1, 1, 10), "each draw"),
        (([[0.1]], 1, 10), "each draw"),
        (([0.1], -1, 10), "kl must"),
        (([0.1], 1, 0), "m must"),
        (([0.1], 1, 10, 2), "delta must"),
    ],
)
def test_sampled_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        certify_gibbs(*arguments)


def test_the_c_bound_promises_nothing_from_bad_voters_or_impossible_figures():
    figures = {
        "m": 10**6,
        "delta": 0.05,
        "n_candidates": 1,
        "kl": 0,
        "n_overlap": 10**6,
    }
    assert cantelli_vote(0.9, disagreement=0.1, **figures) == 1
    assert cantelli_vote(0.1, disagreement=0.45, **figures) == 1
