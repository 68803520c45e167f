"""A small run of the study of choices."""

import pytest
from scipy.stats import binom

from pbgd_lit.experiments.choices_validity import FAULTS, REQUESTS, choices_cell


@pytest.mark.parametrize("name", REQUESTS)
def test_no_family_is_false_too_often(name):
    for row in choices_cell(name, 15):
        assert row["false"] <= binom.isf(1e-4, 15, 0.05)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    false = max(row["false"] for row in choices_cell(name, 40))
    assert false > binom.isf(1e-4, 40, 0.05)
