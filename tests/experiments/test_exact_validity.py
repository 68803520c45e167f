"""The exact chance of a false claim, over every sample of a few rows."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import multinomial

from pbgd_lit.experiments.exact_validity import (
    CASES,
    chances_of,
    count_vectors,
    exact_cell,
)

DELTA = 0.05


@cache
def worst(case, factor):
    return exact_cell(case, 6, factor)


def test_the_chances_are_multinomial_and_cover_every_sample():
    samples, world = count_vectors(6, 4), np.array([0.1, 0.2, 0.3, 0.4])
    chances = chances_of(samples, world[None])[:, 0]
    assert chances == pytest.approx(multinomial.pmf(samples, 6, world))
    assert chances.sum() == pytest.approx(1)


@pytest.mark.parametrize("case", CASES)
def test_no_family_is_false_more_often_than_delta(case):
    assert max(row["worst"] for row in worst(case, 1)) <= DELTA


def test_overspending_is_caught_in_every_method_for_random_rows_or_groups():
    rows = (row for case in CASES for row in worst(case, 2))
    caught = {row["method"] for row in rows if row["worst"] > 1.25 * DELTA}
    assert caught == {"test-set", "hit-rate", "f1", "pairs", "gaffke", "group-gaffke"}
