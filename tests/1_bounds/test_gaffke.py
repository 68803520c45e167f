"""Gaffke's bound against the binomial one, high precision and every possible sample."""

from fractions import Fraction
from functools import cache
from itertools import product

import mpmath
import numpy as np
import pytest
from scipy.stats import beta

from pbgd_lit import mean_bound
from pbgd_lit.bounds.gaffke import gaffke_bound
from pbgd_lit.bounds.histograms import histogram, log_tail
from pbgd_lit.experiments.exact_validity import chances_of, count_vectors


def exact_tail(values):
    """Return Pr[sum of value × exponential > 0], in rational arithmetic.

    Of a positive term and a negative one, the smaller is used up, and what is left of
    the other is exponential again.
    """
    up, down = [v for v in values if v > 0], [-v for v in values if v < 0]
    ahead = [Fraction(0)] * len(down) + [Fraction(1)]
    for gain in reversed(up):
        for j in reversed(range(len(down))):
            ahead[j] = (gain * ahead[j + 1] + down[j] * ahead[j]) / (gain + down[j])
    return ahead[0]


@pytest.mark.parametrize("seed", range(30))
def test_it_is_the_least_bound_that_exact_arithmetic_allows(seed):
    rng = np.random.default_rng(seed)
    n, delta = rng.integers(1, 25), rng.choice([0.4, 0.05, 1e-3, 1e-9])
    b = rng.choice([0.25, 0.5, 1], n) if seed % 2 else np.ones(n)
    a = b * rng.choice([0, 0, 0.125, 0.5, 1], n)
    bound = gaffke_bound(histogram(a, b, 0, 1), 1, delta)

    def tail(t):
        draws = [*zip(a, b, strict=True), (1, 1)]
        return exact_tail([Fraction(x) - Fraction(t) * Fraction(w) for x, w in draws])

    assert tail(bound) <= delta < tail(bound - 1e-7)


@pytest.mark.parametrize(
    ("k", "n"), [(0, 1), (0, 50), (3, 100), (400, 1000), (7, 10**6)]
)
@pytest.mark.parametrize("delta", [0.05, 1e-8])
def test_on_zeros_and_ones_it_is_the_binomial_bound(k, n, delta):
    due = beta.isf(delta, k + 1, n - k)
    assert mean_bound(np.arange(n) < k, 1, delta) == pytest.approx(due, rel=1e-9)
    # The integral too, which the closed form spares.
    found = np.exp(log_tail(np.array([1 - due, -due]), np.array([k + 1.0, n - k])))
    assert delta * (1 - 1e-9) <= found <= delta * (1 + 1e-6)


@pytest.mark.parametrize("counts", [(830, 150, 20), (80_000, 19_990, 10)])
def test_on_many_rows_it_agrees_with_high_precision(counts):
    bound = mean_bound(np.repeat([0, 1, 10], counts), high=10)
    zeros, ones, tens = counts

    def tail(t):
        """Given the weight w of the tens, the ones' share of the rest is a beta."""
        rest = beta(ones, zeros)
        shape = tens + 1, ones + zeros

        def given(w):
            log = (shape[0] - 1) * mpmath.log(w) + (shape[1] - 1) * mpmath.log1p(-w)
            density = mpmath.exp(log) / mpmath.beta(*shape)
            return density * rest.sf(float((t - 10 * w) / (1 - w)))

        edges = np.linspace(*beta.ppf([1e-14, 1 - 1e-14], *shape), 40)
        return mpmath.quad(given, edges.tolist(), method="gauss-legendre", maxdegree=4)

    with mpmath.workdps(25):
        assert tail(bound) <= 0.05 + 1e-11 and tail(bound * (1 - 1e-6)) > 0.05


@cache
def every_bound(values, n):
    samples = count_vectors(n, len(values))
    return samples, np.array([mean_bound(np.repeat(values, k), 1) for k in samples])


@pytest.mark.parametrize(
    ("values", "n", "steps"),
    [((0, 0.1, 1), 25, 100), ((0, 0.5, 0.9), 12, 100), ((-1, 0, 0.3, 1), 12, 30)],
)
def test_no_distribution_makes_it_false_more_often_than_delta(values, n, steps):
    samples, bounds = every_bound(values, n)
    worlds = count_vectors(steps, len(values)) / steps
    false = bounds[:, None] < worlds @ values
    assert 0.02 < (chances_of(samples, worlds) * false).sum(axis=0).max() <= 0.05


@pytest.mark.parametrize("values", [(0, 0.4, 1), (0, 0.2, 0.7, 1)])
def test_nor_do_unequal_distributions_with_one_mean(values):
    """Every distribution with that mean mixes those on two values, so try those."""
    n, worst = 8, 0
    samples, bounds = every_bound(values, n)
    places = (n + 1) ** np.arange(len(values))
    for mean in np.linspace(0.02, 0.98, 97):
        steps = []
        for (i, low), (j, high) in product(enumerate(values), repeat=2):
            if low < mean <= high:
                step = np.zeros(places[-1] + 1)
                step[places[j]] = (mean - low) / (high - low)
                step[places[i]] = 1 - step[places[j]]
                steps.append(step)
        for mixture in count_vectors(n, len(steps)):
            chances = np.zeros(n * places[-1] + 1)
            chances[0] = 1
            for step in np.repeat(steps, mixture, axis=0):
                moves = np.flatnonzero(step)
                chances = sum(step[k] * np.roll(chances, k) for k in moves)
            assert chances[samples @ places].sum() == pytest.approx(1)
            worst = max(worst, chances[samples @ places] @ (bounds < mean))
    assert 0.04 < worst <= 0.05


def test_rounding_to_a_short_histogram_only_raises_it():
    rng = np.random.default_rng(0)
    b = rng.random(3000)
    a = b * rng.beta(0.5, 3, 3000)
    exact = gaffke_bound(tuple(zip(a, b, [1] * 3000, strict=True)), 1, 0.05)
    short = histogram(a, b, 0, 1)
    assert len(short) <= 400 and exact <= gaffke_bound(short, 1, 0.05) < exact + 0.02


@pytest.mark.parametrize(
    ("values", "high", "message"),
    [
        ([0, 2], 1, "at most high"),
        ([0, np.nan], 1, "finite"),
        ([], 1, "not empty"),
        ([[0, 1], [1, 0]], 1, "one column"),
        ([0], np.inf, "finite"),
    ],
)
def test_bad_input_is_named(values, high, message):
    with pytest.raises(ValueError, match=message):
        mean_bound(values, high)
