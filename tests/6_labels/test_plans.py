"""Plans of which rows to label."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from pbgd_lit import Certificate, Claim, Goal, plan_labels
from pbgd_lit.bounds.claims import observed
from pbgd_lit.labels.sampling import bets_for

rng, N, CLASSES = np.random.default_rng(0), 40_000, ["a", "b", "c", "d"]
DOUBT = 0.5 * rng.beta(0.2, 1, N)
SAID = rng.choice(CLASSES, N, p=[0.5, 0.3, 0.15, 0.05])
Y = np.where(rng.random(N) < DOUBT, rng.choice(CLASSES, N), SAID)
OLD, JUDGE = (
    np.where(rng.random(N) < p, rng.choice(CLASSES, N), Y) for p in (0.2, 0.03)
)
COSTS = {(t, s): 5.0 if t == "d" else 1.0 for t in CLASSES for s in CLASSES if t != s}
ONLY_C = {"labels": ["c"], "average": "macro"}
TRUTH = {
    "error": np.mean(Y != SAID),
    "recall": recall_score(Y, SAID, **ONLY_C),
    "precision": precision_score(Y, SAID, **ONLY_C),
    "f1": f1_score(Y, SAID, **ONLY_C),
    "cost": np.mean((Y != SAID) * np.where(Y == "d", 5, 1)),
    "improvement": np.mean(Y != OLD) - np.mean(Y != SAID),
}
HELPS = {
    "nothing": {},
    "confidence": {"confidence": 1 - DOUBT},
    "judge": {"judge": JUDGE},
    "misleading": {"confidence": 0.5 + DOUBT, "judge": SAID},
}
ERROR, PRECISION = Goal("error", 0.1), Goal("precision", 0.85, "c")


def plan_for(measure, margin, budget=6000, **options):
    """Plan a goal that is true by some margin, or false if that is negative."""
    sign = 1 if measure in ("error", "cost") else -1
    label = "c" if measure in ("recall", "precision", "f1") else None
    goal = Goal(measure, TRUTH[measure] + sign * margin, label)
    own = {"cost": {"costs": COSTS}, "improvement": {"old": OLD}}.get(measure, {})
    return plan_labels(SAID, goal, budget, **own, **options)


@pytest.mark.parametrize("helps", HELPS)
@pytest.mark.parametrize("measure", TRUTH)
def test_a_true_goal_is_met_and_a_false_one_refuted(measure, helps):
    for margin, verdict in (0.09, "met"), (-0.05, "refuted"):
        plan = plan_for(measure, margin, **HELPS[helps])
        found = plan.certify(Y[plan.rows])
        assert found.verdict == verdict and found.verify()
        assert observed(found.claim(measure)) == pytest.approx(
            TRUTH[measure], abs=0.025
        )
        assert Certificate.from_json(found.to_json()) == found


@pytest.mark.parametrize("helps", HELPS)
@pytest.mark.parametrize("measure", TRUTH)
def test_every_kind_and_label_gives_a_fair_bet(measure, helps):
    plan = plan_for(measure, 0.02, budget=500, **HELPS[helps])
    (bet,) = bets_for(plan.kinds, plan.goals)
    z, chance = plan.sampling.estimates(bet.excess), plan.sampling.chance[:, None]
    assert np.allclose(chance * z[:, :-1] + (1 - chance) * z[:, -1:], bet.excess)
    figures = plan.certify(Y[plan.rows[:3]]).claim(measure).figures
    a, b, _ = np.array(figures["outcomes"]).T
    assert np.max(a - bet.level * b) == pytest.approx(z.max())


@pytest.mark.parametrize("measure", TRUTH)
def test_a_skipped_row_is_no_better_than_any_label_on_either_side(measure):
    plan = plan_for(measure, 0.03, budget=400, confidence=1 - DOUBT)
    labels, skipped = Y[plan.rows].astype(object), np.arange(400) % 40 == 5
    for gap in None, np.nan, "", "cannot tell":
        found = plan.certify(np.where(skipped, gap, labels))
        assert "number 6, 46, 86" in found.notes[0] and found.m == 390
    claim, sign = found.claim(measure), 1 if measure in ("error", "cost") else -1
    for other in *CLASSES, labels:
        filled = plan.certify(np.where(skipped, other, labels))
        assert sign * claim.bound >= sign * filled.claim(measure).bound
        assert found.evidence[-1][2] <= filled.evidence[-1][2]


def test_labels_that_say_nothing_refute_nothing():
    plan = plan_labels(SAID, ERROR, 500)
    found = plan.certify([*Y[plan.rows[:30]], *["TODO"] * 470])
    assert found.verdict == "unproven" and found.more_rows >= 470
    with pytest.raises(ValueError, match="none of the plan's classes"):
        plan.certify(["x", "y", "x"])
    with pytest.raises(ValueError, match="'A', where the model has 'a'"):
        plan.certify(["A"])


def test_a_class_that_the_model_never_gives_can_be_declared():
    never_a = np.where(SAID == "a", "b", SAID)
    for classes, verdict in ((), "unproven"), (CLASSES, "refuted"):
        plan = plan_labels(never_a, ERROR, 300, classes=classes)
        assert plan.certify(Y[plan.rows]).verdict == verdict
    plan = plan_labels(np.zeros(N, dtype=int), ERROR, 300)
    assert plan.certify(Y[plan.rows] == "a").verdict == "refuted"


def test_an_answer_that_is_no_class_is_never_right():
    is_hard = np.arange(N) % 6 == 0
    said = y = np.where(is_hard, "unsure", Y)
    plan = plan_labels(said, ERROR, 1000, classes=CLASSES)
    assert plan.certify(y[plan.rows]).verdict == "unproven"
    costs = {pair: cost for pair, cost in COSTS.items() if pair[0] != "c"}
    plan = plan_labels(SAID, ERROR, 1000, costs=costs)
    with pytest.raises(ValueError, match="only as an answer"):
        plan.certify(Y[plan.rows])


def test_only_rows_that_matter_are_sent_and_only_what_is_seen_is_claimed():
    plan = plan_labels(SAID, PRECISION, 500)
    found = plan.certify(Y[plan.rows])
    assert set(SAID[plan.rows]) == {"c"} and len(set(plan.rows)) == 500
    assert [claim.measure for claim in found.claims] == ["precision"]
    assert (
        found.risk_bound == 1 and "error rate" not in str(found) + found._repr_html_()
    )
    assert pickle.loads(pickle.dumps(found)) == found
    forged = json.loads(found.to_json()) | {"risk_bound": 0.01}
    assert not Certificate.from_json(json.dumps(forged)).verify()
    plan = plan_labels(SAID, Goal("improvement", 0), 500, old=OLD)
    assert np.all(SAID[plan.rows] != OLD[plan.rows])


def test_verify_rejects_counts_that_the_error_claim_lacks():
    plan = plan_labels(SAID, ERROR, 500)
    found = plan.certify(SAID[plan.rows[:15]])
    goal, error = found.claims
    more = tuple((a, b, 50 * n) for a, b, n in goal.figures["outcomes"])
    figures = {**goal.figures, "outcomes": more}
    forged = Claim.issue("error", goal.method, figures, family=goal.family, target=0.1)
    assert forged.bound < 0.1 and not replace(found, claims=(forged, error)).verify()


def test_several_goals_can_be_looked_at_from_the_start():
    goals = [Goal("precision", 0.8, "d"), Goal("recall", 0.55, "d"), ERROR]
    for seed in range(5):
        plan = plan_labels(SAID, goals, 5000, random_state=seed)
        for n in 0, 1, 2, 5:
            found = plan.certify(Y[plan.rows[:n]])
            assert found.verdict == "unproven" and found.verify()
    assert plan.certify(Y[plan.rows]).goal_met


def test_missing_answers_are_errors():
    said = np.where(np.arange(N) % 4 == 0, None, Y)
    plan = plan_labels(said, Goal("error", 0.2), 3000)
    assert plan.certify(Y[plan.rows]).verdict == "refuted"


def test_the_forecast_is_near_the_median_run_if_the_confidences_are_right():
    confidence, taken = 1 - 0.75 * DOUBT, []
    for seed in range(15):
        plan = plan_labels(SAID, ERROR, 1500, confidence=confidence, random_state=seed)
        looks = range(20, 1501, 20)
        taken.append(next(n for n in looks if plan.certify(Y[plan.rows[:n]]).goal_met))
    assert 0.7 < np.median(taken) / plan.expected_labels < 1.4
    assert plan.pool_is_enough and plan.certify([]).more_rows == plan.expected_labels
    small = plan_labels(SAID[:100], ERROR, 100, confidence=confidence[:100])
    assert small.pool_is_enough is False and "too small" in repr(small)
    hopeless = plan_labels(SAID, Goal("error", 0.01), 100, confidence=confidence)
    assert hopeless.expected_labels is None


def test_the_chances_do_not_depend_on_the_rows_that_count(monkeypatch):
    monkeypatch.setattr(
        "pbgd_lit.labels.planning.generator_for", lambda *_: np.random.default_rng(0)
    )
    counted = np.random.default_rng(0).permutation(N)[N // 20 :]
    changed, sure = SAID.copy(), 1 - DOUBT
    changed[counted[::2]], sure[counted] = "e", 0.5
    first = plan_labels(SAID, ERROR, 500, confidence=1 - DOUBT).sampling
    second = plan_labels(changed, ERROR, 500, confidence=sure).sampling
    assert np.array_equal(first.chance, second.chance)
    assert np.array_equal(first.guess, second.guess)


def test_the_draw_is_repeatable_and_depends_on_the_pool():
    def rows(predicted, **options):
        return plan_labels(predicted, PRECISION, 50, **options).rows.tolist()

    assert rows(SAID) == rows(pd.Series(SAID, dtype="category")) == rows(list(SAID))
    assert rows(SAID) != rows(SAID, random_state=1)
    assert len(set(rows(SAID)) & set(rows(np.r_[["c", "a"], SAID[2:]]))) < 10


def test_a_series_that_was_sorted_or_thinned_is_refused():
    named = pd.Series(Y, [f"item {k}" for k in range(N)])
    plan = plan_labels(pd.Series(SAID, named.index), ERROR, 500)
    by_pool, by_turn = pd.Series(Y).iloc[plan.rows], pd.Series(Y[plan.rows])
    for labels in by_pool, by_turn, named.iloc[plan.rows]:
        assert plan.certify(labels[:200]) == plan.certify(Y[plan.rows[:200]])
        thinned = labels.drop(labels.index[7])
        mixed = labels.sort_values()[:100]
        for wrong in labels[200:400], labels[1:200], thinned[:200], mixed:
            with pytest.raises(ValueError, match="index of labels"):
                plan.certify(wrong)
    with pytest.raises(ValueError, match="not those of the pool"):
        plan.certify(Y)


def test_an_index_with_repeats_is_checked_unless_batches_were_joined():
    y = pd.Series(Y, np.arange(N) % (N // 2))
    plan = plan_labels(pd.Series(SAID, y.index), ERROR, 600, classes=set(CLASSES))
    labels = y.iloc[plan.rows]
    batches = [labels.iloc[k : k + 200].reset_index(drop=True) for k in (0, 200, 400)]
    assert plan.certify(labels) == plan.certify(pd.concat(batches))
    with pytest.raises(ValueError, match="index of labels"):
        plan.certify(labels.sort_values())


def test_an_unrelated_index_is_no_sign_of_anything():
    for seed in range(20):
        y = pd.Series(Y[:300], np.random.default_rng(seed).permutation(300))
        plan = plan_labels(SAID[:300], ERROR, 300)
        for n in 1, 5, 9, 100:
            assert plan.certify(y.iloc[plan.rows[:n]]).m == n


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": None}, "needs a goal"),
        ({"classes": ["A", "b", "c", "d"]}, "Spell them alike"),
        ({"budget": 0}, "whole number"),
        ({"budget": 0.1}, "whole number"),
        ({"predicted": DOUBT}, "scores, not classes"),
        ({"predicted": []}, "empty"),
        ({"confidence": 100 * DOUBT}, "probabilities"),
        ({"scores": DOUBT}, "one class"),
        ({"scores": DOUBT, "confidence": DOUBT}, "not both"),
        ({"judge": Y == SAID}, "none of the model's classes"),
        ({"goal": Goal("auc", 0.9, "a")}, "only for"),
        ({"goal": Goal("improvement", 0)}, "needs `old`"),
        ({"goal": Goal("improvement", 0), "old": SAID}, "models differ"),
        ({"old": np.where(OLD == "a", None, OLD)}, "no answer in row"),
        ({"old": np.where(OLD == "a", "A", OLD)}, "Spell the classes"),
        ({"goal": Goal("cost", 9), "costs": COSTS}, "what is possible"),
        ({"costs": {("a", "b"): 1}}, "each mistake a cost"),
        ({"costs": {("a", "b"): 1, ("b", "a"): 1}}, "each mistake a cost"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        plan_labels(**{"predicted": SAID, "goal": ERROR, "budget": 100} | options)
