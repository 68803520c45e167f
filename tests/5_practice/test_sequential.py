"""Certificates that may be recomputed as a table grows."""

from dataclasses import replace

import mpmath
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from pbgd_lit import (
    Certificate,
    Claim,
    Goal,
    certify_holdout,
    certify_improvement,
    certify_outcomes,
    certify_predictions,
)

STAKES = ((np.arange(20) + 0.5) / 20) ** 2
rng, N = np.random.default_rng(0), 3000
Y = rng.choice(["a", "b", "c"], N, p=[0.6, 0.3, 0.1])
SAID = np.where(rng.random(N) < 0.1, rng.choice(["a", "b", "c"], N), Y)
OLD = np.where(rng.random(N) < 0.3, rng.choice(["a", "b", "c"], N), Y)
SITE = rng.choice(["north", "south"], N)
COSTS = {(t, s): 5.0 if t == "c" else 1.0 for t in "abc" for s in "abc" if t != s}


def look(n, goal, **options):
    columns = {name: values[:n] for name, values in options.items() if name != "costs"}
    costs = options.get("costs")
    return certify_predictions(
        Y[:n], SAID[:n], goal=goal, sequential=True, costs=costs, **columns
    )


def outcomes(errors, m, target=0.1):
    right = np.random.default_rng(0).permutation(m) >= errors
    return certify_outcomes(right, goal=Goal("error", target), sequential=True)


@pytest.mark.parametrize(("errors", "m"), [(0, 1), (0, 60), (7, 200), (5000, 100_000)])
def test_the_bound_is_just_above_the_level_at_which_the_bet_is_won(errors, m):
    def wealth(level):
        t = mpmath.mpf(level)
        each = (
            (1 - f) ** errors * (1 + f * t / (1 - t)) ** (m - errors)
            for f in map(mpmath.mpf, STAKES)
        )
        return sum(each) / 20

    bound = outcomes(errors, m).risk_bound
    assert wealth(bound - 1e-9) < 20 <= wealth(bound)


def test_a_model_at_its_goal_ever_passes_with_a_chance_of_at_most_delta():
    # An exact sum over all paths, with the package's own verdict at each size.
    alive, allowed, passed = np.ones(1), -1, 0.0
    for m in range(1, 401):
        alive = np.convolve(alive, [0.8, 0.2])
        while outcomes(allowed + 1, m, 0.2).claim("error").bound <= 0.2:
            allowed += 1
        passed += alive[: allowed + 1].sum()
        alive[: allowed + 1] = 0
    assert 0.02 < passed <= 0.05


GOALS = [
    (Goal("error", 0.1), Goal("error", 0.03), {}),
    (Goal("recall", 0.8, "c"), Goal("recall", 0.99, "c"), {}),
    (Goal("precision", 0.6, "c"), Goal("precision", 0.95, "c"), {}),
    (Goal("f1", 0.7, "c"), Goal("f1", 0.95, "c"), {}),
    (Goal("cost", 0.2), Goal("cost", 0.03), {"costs": COSTS}),
    (Goal("improvement", 0), Goal("improvement", 0.3), {"old": OLD}),
    (Goal("error", 0.11), Goal("error", 0.03), {"by": SITE}),
]


@pytest.mark.parametrize(("true", "false", "options"), GOALS)
def test_each_measure_is_met_or_refuted_and_verifies(true, false, options):
    for goal, verdict, side in (true, "met", 1), (false, "refuted", 2):
        found = look(N, goal, **options)
        assert found.verdict == verdict and found.verify()
        assert found.evidence[-1][0] == N and found.evidence[-1][side] > np.log(20)
        assert Certificate.from_json(found.to_json()) == found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("goal", "_", "options"), GOALS)
def test_the_first_rows_are_unproven_and_no_error(goal, _, options):
    for n in range(1, 12):
        found = look(n, goal, **options)
        assert found.verdict == "unproven" and found.verify()


def test_the_class_of_a_goal_may_be_yet_to_come_but_not_misspelt():
    for y in [0] * 500, [False] * 500:
        found = certify_predictions(y, y, goal=Goal("recall", 0.9), sequential=True)
        assert found.claim("recall").label == str(type(y[0])(1)) and not found.goal_met
    with pytest.raises(ValueError, match="names the class 'd'"):
        look(N, Goal("recall", 0.9, "d"))


def test_more_rows_is_about_right_and_nothing_says_to_start_afresh():
    short = outcomes(14, 200)
    assert "afresh" not in str(short)
    m = 200 + short.more_rows
    assert outcomes(round(0.07 * 1.1 * m), round(1.1 * m)).goal_met
    assert not outcomes(round(0.07 * 0.85 * m), round(0.85 * m)).goal_met


def test_a_model_takes_it_too():
    model, X = DummyClassifier().fit([[0]], ["a"]), rng.random((N, 1))
    found = certify_holdout(model, X, Y, goal=Goal("error", 0.5), sequential=True)
    assert found.method == "betting" and found.goal_met and found.verify()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": None}, "needs a goal"),
        ({"goal": []}, "needs a goal"),
        ({"groups": np.arange(N) // 3}, "later rows"),
        ({"strata": SITE}, "plan_labels"),
        ({"judge": OLD}, "plan_labels"),
        ({"prevalence": {"a": 0.5, "b": 0.4}}, "plan_labels"),
        ({"goal": Goal("balanced_error", 0.3)}, "no valid bound"),
        ({"goal": Goal("auc", 0.6, "a"), "scores": rng.random(N)}, "no valid bound"),
    ],
)
def test_what_has_no_such_bound_is_refused(options, message):
    options = {"goal": Goal("error", 0.1), "sequential": True} | options
    with pytest.raises(ValueError, match=message):
        certify_improvement(Y, SAID, OLD, **options)


def test_rows_that_are_not_labelled_yet_refute_nothing():
    options = {"goal": Goal("error", 0.1), "sequential": True}
    with pytest.raises(ValueError, match="labelled so far"):
        certify_predictions([*Y[:50], *[""] * 50], SAID[:100], **options)
    with pytest.raises(ValueError, match="marked so far"):
        certify_outcomes(pd.Series([1.0] * 50 + [np.nan] * 50), **options)


def test_verify_rejects_a_narrowed_range_and_a_claim_for_one_look():
    found = outcomes(0, 15)
    goal, *others = found.claims
    fields = {"family": goal.family, "target": goal.target}
    narrowed = Claim.issue("error", "betting", {**goal.figures, "high": 0.2}, **fields)
    once = Claim.issue("error", "gaffke", {**goal.figures, "weight": 15}, **fields)
    for forged in narrowed, once:
        assert forged.bound < goal.bound
        assert not replace(found, claims=(forged, *others)).verify()
