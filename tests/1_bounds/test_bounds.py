"""The bounds, against high-precision values and their defining properties."""

import math
from functools import partial
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from pbgd_lit import (
    binary_kl,
    binomial_bound,
    catoni_bound,
    general_bound,
    kl_bound,
    kl_inverse,
    log_xi,
    mcallester_bound,
)
from pbgd_lit.bounds.binomial import binomial_lower_bound
from pbgd_lit.bounds.catoni import catoni_distance
from pbgd_lit.bounds.kl import seeger_bound

# Computed with mpmath at 60 digits; Catoni's C is 1.
REFERENCE = pd.read_csv(
    Path(__file__).parent / "reference/bounds.csv", dtype=object
).map(float)
BOUNDS = {
    "kl_bound": kl_bound,
    "mcallester_bound": mcallester_bound,
    "catoni_bound": partial(catoni_bound, C=1),
}


@pytest.fixture(autouse=True)
def sixty_digits():
    with mpmath.workdps(60):
        yield


def exact_kl(q, p):
    q, p = mpmath.mpf(q), mpmath.mpf(p)
    first = q * mpmath.log(q / p) if q else 0
    return first + ((1 - q) * (mpmath.log1p(-q) - mpmath.log1p(-p)) if q < 1 else 0)


def awkward_pairs(n):
    rng = np.random.default_rng(0)
    tiny = 10 ** rng.uniform(-18, 0, n)
    q = np.choose(rng.integers(4, size=n), [tiny, 1 - tiny, rng.random(n), np.zeros(n)])
    return q, 10 ** rng.uniform(-20, 2.5, n)


@pytest.mark.parametrize("name", BOUNDS)
def test_bounds_match_the_reference_from_above(name):
    r = REFERENCE
    excess = BOUNDS[name](r.risk, r.kl, r.m, delta=r.delta) - r[name]
    assert (excess >= 0).all() and (excess < 1e-11).all()


@pytest.mark.parametrize("m", [1, 2, 10, 29, 30, 31, 235, 10**4, 10**6])
def test_log_xi_is_rounded_up(m):
    term = total = mpmath.mpf(1)  # ξ(m) is also the sum of m! / ((m - k)! m^k)
    for k in range(m):
        term *= mpmath.mpf(m - k) / m
        total += term
        if term < 1e-30:
            break
    assert 0 <= log_xi(m) - mpmath.log(total) < 2e-12


@pytest.mark.parametrize("m", [1e9, 1e12, 1e15])
def test_log_xi_of_huge_samples(m):
    root = mpmath.sqrt(mpmath.pi * m / 2)
    assert (
        0 <= log_xi(m) - mpmath.log(root + mpmath.mpf(2) / 3 + root / (12 * m)) < 2e-12
    )


def test_kl_inverse_is_outside_the_exact_root_and_close_to_it():
    q, budget = awkward_pairs(600)
    for qi, c, high, low in zip(
        q, budget, kl_inverse(q, budget), kl_inverse(q, budget, "lower"), strict=True
    ):
        assert low <= qi <= high
        assert high == 1 or exact_kl(qi, high) >= c
        assert low == 0 or exact_kl(qi, low) >= c
        assert exact_kl(qi, max(qi, high * (1 - 1e-12))) <= c
        assert exact_kl(qi, min(qi, low + 1e-12)) <= c


def test_kl_inverse_round_trips_in_floating_point():
    q, budget = awkward_pairs(100_000)
    for side, end in (("upper", 1), ("lower", 0)):
        p = kl_inverse(q, budget, side)
        assert np.all((binary_kl(q, p) >= budget) | (p == end))


@pytest.mark.filterwarnings("error")
def test_the_ends_of_the_ranges():
    assert kl_inverse(0, 0.3) == pytest.approx(1 - math.exp(-0.3), rel=1e-13)
    assert kl_inverse(1, 0.3) == kl_inverse(0.2, np.inf) == kl_inverse(1, 1e-300) == 1
    assert kl_inverse(1, 0.3, "lower") == pytest.approx(math.exp(-0.3))
    assert kl_inverse(0, 0.3, "lower") == kl_inverse(0.2, np.inf, "lower") == 0
    assert kl_inverse(0.2, 0) == kl_inverse(0.2, 0, "lower") == 0.2
    assert 0 < kl_inverse(5e-324, 5e-324) < 1e-290
    assert binary_kl(0, 0) == binary_kl(1, 1) == 0 and binary_kl(0.5, 0) == np.inf
    for bound in (*BOUNDS.values(), seeger_bound, partial(general_bound, binary_kl)):
        assert bound(0.1, np.inf, 100) == bound(1, 0, 100) == 1


@pytest.mark.parametrize("C", [1e-12, 1e-3, 1, 1e6])
@pytest.mark.parametrize("m", [1, 1e9, 1e15])
@pytest.mark.parametrize("risk", [0, 0.1])
def test_catoni_at_extreme_constants(C, m, risk):
    exponent = -mpmath.mpf(C) * risk - (2 - mpmath.log(0.05)) / m
    exact = min(mpmath.expm1(exponent) / mpmath.expm1(-C), 1)
    assert exact <= catoni_bound(risk, 2, m, C) <= exact * (1 + 1e-12)


def test_bounds_are_ordered_and_monotone():
    rng = np.random.default_rng(1)
    risk, kl = rng.random(5000) * 0.9, rng.exponential(5, 5000)
    m, delta = rng.integers(2, 10**4, 5000), rng.uniform(0.001, 1, 5000)
    tightest = kl_bound(risk, kl, m, delta)
    assert np.all(tightest <= seeger_bound(risk, kl, m, delta))
    assert np.all(tightest <= mcallester_bound(risk, kl, m, delta))
    for bound in BOUNDS.values():
        base = bound(risk, kl, m, delta=delta)
        assert np.all((risk <= base) & (base <= 1))
        assert np.all(bound(risk + 0.01, kl, m, delta=delta) >= base)
        assert np.all(bound(risk, kl + 1, m, delta=delta) >= base)
        assert np.all(bound(risk, kl, 2 * m, delta=delta) <= base)
        assert np.all(bound(risk, kl, m, delta=delta / 2) >= base)


def test_arguments_broadcast_and_scalars_stay_scalars():
    for bound in (*BOUNDS.values(), partial(general_bound, binary_kl)):
        table = bound([[0.1], [0.2]], 1, [10, 20, 30])
        assert table.shape == (2, 3)
        assert table[1, 2] == pytest.approx(bound(0.2, 1, 30), rel=1e-12)
        assert isinstance(bound(0.2, 1, 30), float)
    assert isinstance(binomial_bound(1, 10), float)
    assert kl_inverse([], []).shape == (0,)


def test_general_bound_recovers_the_closed_forms():
    r = REFERENCE[REFERENCE.m <= 5000]
    figures = r.risk, r.kl, r.m, r.delta
    assert np.allclose(
        general_bound(binary_kl, *figures), r.kl_bound, rtol=0, atol=1e-9
    )
    catoni = general_bound(partial(catoni_distance, C=1.0), *figures)
    assert np.allclose(catoni, r.catoni_bound, rtol=0, atol=1e-9)
    budget = (r.kl + r.log_xi - np.log(r.delta)) / r.m
    lower = general_bound(binary_kl, *figures, side="lower")
    assert np.allclose(lower, kl_inverse(r.risk, budget, "lower"), rtol=0, atol=1e-9)


def test_general_bound_takes_a_function_of_scalars():
    bound = general_bound(lambda q, p: 2 * math.pow(q - p, 2), 0.1, 2, 50)
    assert kl_bound(0.1, 2, 50) < bound <= mcallester_bound(0.1, 2, 50)


def test_binomial_bound_at_the_ends():
    assert binomial_bound(10, 10) == 1
    assert binomial_bound(0, 10) == pytest.approx(1 - 0.05**0.1, rel=1e-12)
    assert binomial_lower_bound(10, 10) == pytest.approx(0.05**0.1, rel=1e-12)
    assert binomial_lower_bound(0, 10) == 0


@pytest.mark.parametrize(
    ("errors", "m"),
    [(0, 1), (3, 100), (99, 100), (400, 1000), (0, 10**9), (999, 10**9)],
)
@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-12])
def test_binomial_bound_sits_just_past_the_exact_tail(errors, m, delta):
    def tail(r):
        r = mpmath.mpf(r)
        return sum(
            mpmath.binomial(m, k) * r**k * (1 - r) ** (m - k) for k in range(errors + 1)
        )

    bound = binomial_bound(errors, m, delta)
    assert tail(bound) <= delta < tail(bound * (1 - 1e-7))


def test_binomial_bound_covers_every_true_risk():
    counts, risks = np.arange(41), np.linspace(0, 1, 2001)[:, None]
    failures = (
        binom.pmf(counts, 40, risks) * (binomial_bound(counts, 40) < risks)
    ).sum(axis=1)
    assert 0.049 < failures.max() <= 0.05


@pytest.mark.parametrize("bound", [*BOUNDS.values(), partial(general_bound, binary_kl)])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("delta", v) for v in (0, 1.5, np.nan)],
        *[("kl", v) for v in (-1, np.nan)],
        *[("risk", v) for v in (-0.1, [0.1, 1.1], np.nan, "low", None)],
        *[("m", v) for v in (0, 2.5, np.inf)],
    ],
)
def test_bad_arguments_are_named(bound, name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must be"):
        bound(**{"risk": 0.1, "kl": 1, "m": 10, name: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: binomial_bound(11, 10), "errors cannot be more"),
        (lambda: binomial_bound(0.1, 10), "errors must be a whole number"),
        (lambda: catoni_bound(0.1, 1, 10, C=0), "C must be"),
        (lambda: kl_inverse(0.1, -1), "budget must be"),
        (lambda: kl_inverse(0.1, 1, "both"), "side must be"),
        (lambda: general_bound(binary_kl, 0.1, 1, 10**9), "at most 1,000,000"),
        (
            lambda: general_bound(lambda q, p: q * np.log(q / p), 0.1, 1, 10),
            "D must be finite",
        ),
    ],
)
def test_other_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
