"""Certificates from predictions alone: measures, subgroups, groups and bad input."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import beta

from pbgd_lit import Certificate, Goal, certify_improvement, certify_predictions

rng = np.random.default_rng(0)
N = 900
scores = rng.beta(0.2, 0.3, N)
y = np.where(rng.random(N) < scores, "yes", "no")
predicted = np.where(scores > 0.5, "yes", "no")
old = np.where(scores + rng.normal(0, 0.5, N) > 0.5, "yes", "no")
site, sure = rng.choice(["a", "b", "c"], N), np.abs(scores - 0.5) > 0.4
COSTS = {("yes", "no"): 8, ("no", "yes"): 2, ("yes", "yes"): -2}
wrong = y != predicted
EVERYTHING = {"by": site, "decided": sure, "scores": scores, "costs": COSTS}


def upper(marks, delta=0.05):
    return beta.ppf(1 - delta, marks.sum() + 1, (~marks).sum())


def chernoff(mean, m, delta=0.05):
    def excess(p):
        return rel_entr(mean, p) + rel_entr(1 - mean, 1 - p) + np.log(delta) / m

    return brentq(excess, mean, 1 - 1e-12)


def gaffke(values, high):
    """Sample the quantile of the randomly weighted mean."""
    weights = np.random.default_rng(0).dirichlet(np.ones(len(values) + 1), 20_000)
    return np.quantile(weights @ np.append(values, high), 0.95)


def test_each_measure_has_its_textbook_bound():
    c = certify_predictions(y, predicted, **EVERYTHING)
    jaccard = 1 - upper(wrong[(y == "yes") | (predicted == "yes")])
    paid = np.array([COSTS.get(pair, 0) for pair in zip(y, predicted, strict=True)])
    pairs = scores[y == "yes", None] > scores[y == "no"]
    for claim, due in [
        (c.claim("error"), upper(wrong)),
        (c.claim("error", subgroup="b"), upper(wrong[site == "b"], 0.05 / 3)),
        (
            c.claim("recall", "no", "c"),
            1 - upper(wrong[(site == "c") & (y == "no")], 0.05 / 12),
        ),
        (c.claim("decided_error"), upper(wrong[sure])),
        (c.claim("decided"), 1 - upper(~sure)),
        (c.claim("f1", "yes"), 2 * jaccard / (1 + jaccard)),
        (c.claim("auc"), 1 - chernoff(1 - pairs.mean(), min(pairs.shape))),
    ]:
        assert claim.bound == pytest.approx(due)
    assert c.claim("cost").bound == pytest.approx(gaffke(paid, 8), abs=0.005)
    squares = (scores - (y == "yes")) ** 2
    assert c.claim("brier").bound == pytest.approx(gaffke(squares, 1), abs=0.001)


def test_improvement_is_paired_and_leads():
    c = certify_improvement(y, predicted, old)
    assert c.claims[0] == c.claim("improvement") and c.goal_met is None
    due = -gaffke(1 * wrong - (old != y), 1)
    assert c.claims[0].bound == pytest.approx(due, abs=0.001)
    assert "improvement on the old model is at least" in str(c)
    worse = certify_improvement(y, old, predicted, goal=Goal("improvement", 0))
    assert worse.goal_met is False and worse.claims[0].bound < 0 and worse.verify()


@pytest.mark.parametrize("groups", [None, np.arange(N) // 3])
def test_every_claim_survives_storing_and_none_can_be_tightened(groups):
    goals = [Goal("auc", 0.6), Goal("cost", 3)]
    for c in (
        certify_predictions(y, predicted, groups=groups, goal=goals, **EVERYTHING),
        certify_improvement(y, predicted, old, groups=groups, by=site),
    ):
        assert c.verify() and Certificate.from_json(c.to_json()) == c
        assert max(claim.figures["m"] for claim in c.claims) == (
            N if groups is None else N / 3
        )
        for claim in c.claims:
            from_above = "error", "decided_error", "wrongly_decided", "cost", "brier"
            step = -1e-6 if claim.measure in from_above else 1e-6
            assert not replace(claim, bound=claim.bound + step).verify()


def test_copies_within_a_group_add_no_evidence():
    thrice = np.repeat(np.arange(N), 3)
    given = {
        name: v if name == "costs" else v[thrice] for name, v in EVERYTHING.items()
    }
    grouped = certify_predictions(y[thrice], predicted[thrice], groups=thrice, **given)
    plain = certify_predictions(y, predicted, **EVERYTHING)
    for ours, alone in zip(grouped.claims, plain.claims, strict=True):
        assert ours.figures["m"] == alone.figures["m"]
        assert ours.bound == pytest.approx(alone.bound, abs=0.02)


def test_each_goal_has_the_whole_of_delta_and_leads():
    c = certify_predictions(
        y, predicted, goal=[Goal("recall", 0.7), Goal("error", 0.2)]
    )
    assert c.goal_met is True and str(c).startswith("Goal met.")
    assert c.claim("recall") == c.claim("recall", "yes") == c.claims[0]
    assert c.claim("error").bound == c.risk_bound == pytest.approx(upper(wrong))
    assert replace(c, doubts=("Copies.",)).goal_met is False


def test_a_goal_must_hold_in_every_subgroup():
    spoilt = np.where((site == "c") & (rng.random(N) < 0.3), "no", predicted)
    assert certify_predictions(y, spoilt, goal=Goal("error", 0.22)).goal_met
    c = certify_predictions(y, spoilt, by=site, goal=Goal("error", 0.22))
    assert c.goal_met is False and "error rate in c" in str(c).split(".")[1]
    assert c.claim("error", subgroup="c").bound == pytest.approx(
        upper((y != spoilt)[site == "c"])
    )


def test_a_shortfall_blames_the_model_or_asks_for_enough_rows():
    weak = certify_predictions(y, predicted, goal=Goal("error", wrong.mean() - 0.005))
    assert "too weak" in weak.notes[0]
    hit = np.tile([1] * 19 + [0], 100)  # a recall of 95%

    def recall_on(n):
        return certify_predictions(
            [1] * n + [0], [*hit[:n], 0], goal=Goal("recall", 0.9)
        )

    wanted = int(recall_on(40).notes[0].split("(")[1].split()[0])
    assert "more rows of 1" in recall_on(40).notes[0]
    assert recall_on(wanted + 20).goal_met and not recall_on(wanted - 30).goal_met


def test_missing_and_stray_predictions_are_errors_and_no_classes():
    answers = predicted.astype(object)
    answers[::9] = [f"Well, {k}" for k in range(100)]
    answers[1], answers[2], answers[3], answers[4] = None, np.nan, pd.NA, ["yes"]
    spoilt = wrong | (np.arange(N) % 9 == 0) | np.isin(np.arange(N), [1, 2, 3, 4])
    c = certify_predictions(y, answers, costs=COSTS)
    assert c.m == N and c.risk_bound == pytest.approx(upper(spoilt))
    assert {claim.label for claim in c.claims} == {None, "no", "yes"} and c.verify()
    assert str(c).count("Counted as errors: 104 ") == 1 and "3 missing" in c.notes[0]
    assert c.claim("precision", "yes").figures["delta"] == pytest.approx(0.05 / 6)
    silent = certify_predictions(y, [None] * N, costs=COSTS)
    assert silent.risk_bound == 1
    assert silent.claim("cost").figures["mean"] == pytest.approx(
        np.where(y == "yes", 8, 2).mean()
    )


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pl.Series,
        pd.Categorical,
        lambda v: pd.Series(v).convert_dtypes(),
        lambda v: v[:, None],
    ],
)
@pytest.mark.parametrize(
    "code", [lambda v: v, lambda v: v == "yes", lambda v: 1 * (v == "yes")]
)
def test_any_kind_of_column_gives_the_same_certificate(form, code):
    found = certify_predictions(form(code(y)), form(code(predicted)), by=form(site))
    assert found == certify_predictions(code(y), code(predicted), by=site)


def test_an_empty_subgroup_is_plainly_empty_and_a_gap_is_a_subgroup():
    by = pd.Categorical(np.where(site == "c", None, site), ["a", "b", "new"])
    c = certify_predictions(y, predicted, by=by, goal=Goal("error", 0.3))
    assert c.claim("error", subgroup="new").bound == 1 and c.verify()
    assert c.claim("error", subgroup="(missing)").figures["m"] == np.sum(site == "c")
    assert c.goal_met is False and "no rows in new" in c.notes[0]


def test_groups_and_subgroups_that_seem_swapped_are_named():
    with pytest.warns(UserWarning, match="counts only 3 groups"):
        certify_predictions(y, predicted, groups=site)
    with pytest.warns(UserWarning, match="only 9 rows on average"):
        certify_predictions(y, predicted, by=np.arange(N) % 100)


def test_drift_is_doubted_and_sorting_is_not():
    late = np.where(np.arange(N) > 800, old[::-1], predicted)
    with pytest.warns(UserWarning, match="drift"):
        assert certify_predictions(y, late, goal=Goal("error", 0.5)).goal_met is False
    for key in y, wrong, predicted, scores:
        rows = np.argsort(key, kind="stable")
        assert not certify_predictions(
            y[rows], predicted[rows], scores=scores[rows]
        ).doubts


def test_a_file_cannot_claim_a_goal_that_its_claims_miss():
    record = json.loads(
        certify_predictions(y, predicted, goal=Goal("error", 0.1)).to_json()
    )
    assert record["goal_met"] is False
    with pytest.raises(ValueError, match="its claims do not"):
        Certificate.from_json(json.dumps(record | {"goal_met": True}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(
            ({name: np.ones(5)}, f"y and {name} differ")
            for name in ("predicted", "by", "scores", "decided")
        ),
        ({"groups": [1, 2]}, "one group for each"),
        ({"y": [], "predicted": []}, "y is empty"),
        ({"y": np.where(sure, y, None)}, "has no label"),
        ({"predicted": None}, "one value for each row"),
        ({"predicted": scores}, "holds scores"),
        ({"predicted": 1 * (predicted == "yes")}, "same form"),
        ({"scores": np.where(sure, scores, np.nan)}, "NaN"),
        ({"scores": np.c_[scores, scores]}, "shape"),
        ({"decided": scores}, "True or False"),
        ({"by": [None] * N}, "no values"),
        ({"by": np.arange(N)}, "`groups` names"),
        ({"goal": Goal("recall", 0.9, "Yes")}, r"'Yes'.*'no', 'yes'"),
        ({"goal": Goal("precision", 0.9), "y": site}, "must name its class"),
        ({"goal": ("recall", 0.9)}, "must be a Goal"),
        ({"goal": Goal("auc", 0.9)}, "needs scores"),
        ({"goal": Goal("brier", 0.1), "scores": 5 * scores}, "probabilities"),
        ({"goal": Goal("cost", 1)}, "needs `costs`"),
        ({"goal": Goal("decided_error", 0.1)}, "give `decided`"),
        ({"goal": Goal("improvement", 0)}, "certify_improvement"),
        ({"costs": {("yes", "no"): 5}}, r"none for \('no', 'yes'\)"),
        ({"costs": {"yes": 5}}, "must map"),
        ({"costs": COSTS | {("no", "no"): np.inf}}, "finite"),
        ({"delta": 95}, "delta"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        certify_predictions(**{"y": y, "predicted": predicted} | change)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("accuracy", 0.9), "must be one of"),
        (("recall", 90), "as 0.9"),
        (("recall", 1), "perfection"),
        (("cost", np.nan), "must be a number"),
        (("error", 0.1, "yes"), "takes no label"),
    ],
)
def test_a_goal_that_cannot_be_meant_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Goal(*arguments)


def test_a_cost_does_not_depend_on_which_classes_occur():
    costs = {(0, 1): 1, (1, 0): 5, (0, "refer"): 3}
    c = certify_predictions([0] * 5, [0, 1, "refer", "what?", None], costs=costs)
    assert c.claim("cost").figures["mean"] == (0 + 1 + 3 + 3 + 3) / 5


@pytest.mark.parametrize(
    "broken", [np.char.upper(old), np.where(old == "yes", "Y", old), [None] * N]
)
def test_an_old_model_that_spells_the_classes_otherwise_is_refused(broken):
    with pytest.raises(ValueError, match="never gives"):
        certify_improvement(y, predicted, broken)


def test_a_subgroup_cannot_be_excused_from_the_goal():
    c = certify_predictions(y, predicted, by=site, goal=Goal("error", 0.1))
    claims = [replace(k, target=None) if k.subgroup else k for k in c.further_claims]
    assert c.verify() and not replace(c, further_claims=tuple(claims)).verify()
