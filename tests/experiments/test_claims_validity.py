"""A small run of the study of every kind of claim."""

import pytest
from scipy.stats import binom

from pbgd_lit.experiments.claims_validity import REQUESTS, WORLDS, claims_cell


@pytest.mark.parametrize("name", REQUESTS)
def test_no_family_is_false_too_often(name):
    rows = [row for world in WORLDS for row in claims_cell(world, name, 6)]
    for family in {row["family"] for row in rows}:
        false = [row["false"] for row in rows if row["family"] == family]
        assert sum(false) <= binom.isf(1e-4, 6 * len(false), 0.05)


def test_a_threshold_that_is_not_paid_for_is_caught():
    rows = claims_cell("just short", "precision, unpaid", 200)
    false = next(row["false"] for row in rows if row["family"] == "headline")
    assert false > binom.isf(0.01, 200, 0.05)
