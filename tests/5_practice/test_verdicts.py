"""Met, unproven, refuted and withdrawn."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

from pbgd_lit import Goal, certify_outcomes, certify_predictions, certify_threshold

CORRECT = np.arange(200) % 10 > 0  # 20 errors


@pytest.mark.parametrize(
    ("target", "verdict", "first_line"),
    [
        (0.15, "met", "Goal met."),
        (0.12, "unproven", "not shown yet; it needs about"),
        (0.09, "unproven", "lean against it"),
        (0.05, "refuted", "shown to be false"),
    ],
)
def test_the_first_line_gives_the_verdict(target, verdict, first_line):
    c = certify_outcomes(CORRECT, goal=Goal("error", target))
    assert c.verdict == verdict and first_line in str(c).splitlines()[0] and c.verify()
    assert replace(c, doubts=("Copies.",)).verdict == "withdrawn"
    assert certify_outcomes(CORRECT).verdict is None


def test_refutations_divide_delta_and_cannot_be_forged():
    c = certify_outcomes(CORRECT, by=np.arange(200) // 100, goal=Goal("error", 0.05))
    (refutation,) = c.refutations
    assert refutation.bound == pytest.approx(beta.ppf(0.05 / 2, 20, 181))
    unproven = certify_outcomes(CORRECT, goal=Goal("error", 0.09))
    assert not replace(unproven, refutations=c.refutations).verify()


def test_the_headline_states_for_the_subgroups_only_what_they_meet():
    rng = np.random.default_rng(0)
    y, is_hard = rng.integers(2, size=8000), rng.random(8000) < 0.1
    scores = y ^ (rng.random(8000) < np.where(is_hard, 0.12, 0.02))
    goals = [Goal("precision", 0.7), Goal("error", 0.3)]
    first = " ".join(str(certify_threshold(y, scores, goals, by=is_hard)).split())
    assert "error rate is at most 30%, overall and in each of the 2 subgroups" in first


@pytest.mark.parametrize("measure", ["error", "cost", "balanced_error"])
def test_the_rows_that_it_asks_for_are_about_enough(measure):
    def on(n):
        y = np.arange(n) % 2
        predicted = y ^ (np.arange(n) % 20 < 2)
        costs = {(0, 1): 0.5, (1, 0): 1.5}
        return certify_predictions(y, predicted, costs=costs, goal=Goal(measure, 0.125))

    wanted = 100 + on(100).more_rows
    assert on(round(1.2 * wanted)).goal_met and not on(round(0.8 * wanted)).goal_met
