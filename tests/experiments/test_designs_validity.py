"""A small run of the study of every measure on every design."""

import pytest
from scipy.stats import binom

from pbgd_lit.experiments.designs_validity import DESIGNS, FAULTS, designs_cell
from pbgd_lit.practice.measures import MEASURES


@pytest.mark.parametrize("design", DESIGNS)
def test_each_measure_is_bounded_or_refused_with_a_reason(design):
    rows = {row["family"]: row for row in designs_cell(design, 2)}
    for measure in MEASURES:
        row = rows[f"goal: {measure}"]
        assert row.get("method") or "it needs a random sample" in row["refusal"]
    false = [row["false"] for row in rows.values() if "false" in row]
    assert sum(false) < 0.2 * 2 * len(false)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault):
    rows = {row["family"]: row for row in designs_cell(fault, 6)}
    assert rows["goal: recall"]["false"] > binom.isf(1e-3, 6, 0.05)
