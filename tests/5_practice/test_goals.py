"""Thresholds that are chosen for a goal, from scores and inside a classifier."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from pbgd_lit import (
    Certificate,
    CertifiedClassifier,
    Goal,
    certify_holdout,
    certify_threshold,
    load_model,
    save_model,
)

rng = np.random.default_rng(0)
N = 1200
y = 1 * (rng.random(N) < 0.3)
scores = rng.normal(2.5 * y)
chances = 1 / (1 + np.exp(-2.5 * (scores - 1.6)))
site = rng.integers(3, size=N)
RECALL, PRECISION, ABSTAIN = (
    Goal("recall", 0.9),
    Goal("precision", 0.8),
    Goal("decided_error", 0.05),
)


def upper(marks, delta):
    return beta.ppf(1 - delta, marks.sum() + 1, (~marks).sum())


def test_the_other_claims_pay_for_the_threshold_unless_it_cannot_affect_them():
    c = certify_threshold(y, scores, RECALL)
    rest = scores != scores[scores >= c.threshold].min()
    flagged, ill = scores[rest] >= c.threshold, y[rest] == 1
    assert c.risk_bound == pytest.approx(upper(flagged != ill, 0.05 / (N + 1)))
    assert c.claim("precision", 1).bound == pytest.approx(
        1 - upper(~ill[flagged], 0.0125 / (N + 1))
    )
    assert c.claim("recall", 0).bound == pytest.approx(1 - upper(flagged[~ill], 0.0125))
    assert c.claim("auc").figures["delta"] == 0.05
    for goal, by in (PRECISION, None), ([RECALL, PRECISION], None), (RECALL, site):
        paid = certify_threshold(y, scores, goal, by=by).claim("recall", 0)
        assert paid.figures["delta"] == pytest.approx(0.0125 / (N + 1))


def test_a_threshold_for_recall_never_looks_at_the_other_class():
    other = np.where(y == 1, scores, rng.normal(size=N))
    assert (
        certify_threshold(y, other, RECALL).threshold
        == certify_threshold(y, scores, RECALL).threshold
    )


def test_abstaining_costs_the_error_rate_nothing():
    c = certify_threshold(y, chances, ABSTAIN)
    wrong, alone = (
        (chances >= 0.5) != y,
        np.maximum(chances, 1 - chances) >= c.threshold,
    )
    assert c.goal_met and c.risk_bound == pytest.approx(upper(wrong, 0.05))
    assert c.claim("decided_error").figures["misses"] == wrong[alone].sum()
    assert c.claim("decided").figures == {
        "hits": alone.sum() - 1,
        "m": N - 1,
        "delta": 0.05 / (N + 1),
        "m_in_all": N,
        "seen_in_all": alone.mean(),
    }
    confidence = 100 * np.maximum(chances, 1 - chances)
    given = certify_threshold(y, confidence, ABSTAIN, predicted=1 * (chances >= 0.5))
    assert given.threshold == pytest.approx(100 * c.threshold)


@pytest.mark.parametrize("digits", [0, 1, 9])
@pytest.mark.parametrize("options", [{}, {"by": site}, {"groups": np.arange(N) // 2}])
@pytest.mark.parametrize(
    "goal",
    [RECALL, PRECISION, ABSTAIN, [RECALL, Goal("recall", 0.5, 0), Goal("f1", 0.5)]],
)
def test_the_certificate_is_whole_with_ties_groups_and_subgroups(goal, options, digits):
    c = certify_threshold(y, chances.round(digits), goal, **options)
    assert c.verify() and Certificate.from_json(c.to_json()) == c
    assert c.goal_met or any("too " in note or "conflict" in note for note in c.notes)


def test_each_site_meets_the_goal_at_one_threshold():
    weaker = scores - (site == 2) * y
    c = certify_threshold(y, weaker, RECALL, by=site)
    assert c.goal_met and c.threshold < certify_threshold(y, weaker, RECALL).threshold
    for s in range(3):
        found = weaker[(site == s) & (y == 1)] >= c.threshold
        assert 0.9 <= c.claim("recall", 1, s).bound <= 1 - upper(~found, 0.025) + 1e-9


def test_scores_are_for_the_class_that_the_goal_names():
    three = np.where(y == 1, "a", np.where(site == 0, "b", "c"))
    c = certify_threshold(three, scores, Goal("recall", 0.9, "a"))
    assert c.threshold == certify_threshold(y, scores, RECALL).threshold
    assert {claim.label for claim in c.claims} == {None, "a", "not a"}
    backwards = certify_threshold(y, scores, Goal("recall", 0.9, 0))
    assert any("another class" in note for note in backwards.notes)


def test_a_goal_that_is_not_met_says_why():
    few = certify_threshold([1] * 20 + [0] * 20, np.arange(40)[::-1], RECALL)
    assert few.goal_met is False and "takes 29 rows of 1" in few.notes[0]
    assert 19.999 < few.threshold < 20
    assert few.claim("recall").bound == pytest.approx(0.05 ** (1 / 20))
    assert "too weak" in certify_threshold(y, rng.random(N), PRECISION).notes[0]
    assert (
        "more rows predicted"
        in certify_threshold(y[:60], scores[:60] + 9 * y[:60], PRECISION).notes[0]
    )
    both = certify_threshold(y, scores, [Goal("recall", 0.97), Goal("precision", 0.9)])
    assert "conflict" in both.notes[0] and both.claim("recall").bound >= 0.97
    never = certify_threshold(y, rng.random(N), ABSTAIN)
    assert never.threshold == np.inf and "never decides" in str(never)
    assert Certificate.from_json(never.to_json()) == never and never.verify()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": scores[1:]}, "differ in length"),
        ({"scores": np.where(site, scores, np.nan)}, "NaN"),
        ({"goal": Goal("recall", 0.9, 2)}, "names the class 2"),
        ({"goal": Goal("auc", 0.5)}, "certify_predictions"),
        ({"goal": None}, "is chosen for a goal"),
        ({"goal": [Goal("precision", 0.8), ABSTAIN]}, "cannot both"),
        ({"goal": ABSTAIN}, "probabilities"),
        ({"predicted": y}, "only for a goal of decided_error"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        certify_threshold(**{"y": y, "scores": scores, "goal": RECALL} | change)


X, codes = make_classification(
    1000,
    6,
    n_informative=4,
    n_classes=3,
    n_clusters_per_class=1,
    class_sep=1.5,
    random_state=0,
)
THREE = np.array(["a", "bb", "ccc"])[codes]
TWO = codes == 1


def fit(labels, estimator=None, goal=None, rows=X, options=(), **extras):
    model = CertifiedClassifier(estimator, goal=goal, random_state=0, **dict(options))
    return model.fit(rows, labels, **extras)


@pytest.mark.parametrize(
    "estimator",
    [None, LogisticRegression(), LinearSVC(), DecisionTreeClassifier(max_depth=4)],
)
@pytest.mark.parametrize(("labels", "label"), [(TWO, False), (THREE, "bb")])
@pytest.mark.parametrize("measure", ["recall", "precision", "decided_error"])
def test_the_classifier_runs_the_rule_that_was_certified(
    measure, labels, label, estimator, tmp_path
):
    abstains = measure == "decided_error"
    goal = Goal(measure, 0.1) if abstains else Goal(measure, 0.8, label)
    model = fit(labels, estimator, goal)
    c, rows = model.certificate_, model.holdout_rows_
    said, alone, truth = model.predict(X[rows]), model.decides(X[rows]), labels[rows]
    assert c.goal_met and said.dtype == labels.dtype and (abstains or alone.all())
    figures = c.claims[0].figures
    if abstains:
        assert (figures["misses"], figures["m"]) == (
            np.sum((said != truth)[alone]),
            alone.sum(),
        )
    else:
        among = (truth if measure == "recall" else said) == label
        assert (figures["hits"], figures["m"]) == (
            np.sum((said == truth)[among]),
            among.sum(),
        )
    assert 0 <= np.sum(said != truth) - round(c.empirical_risk * c.m) <= 1
    trusted = ["sklearn.tree._tree.Tree"]
    save_model(model, tmp_path / "m", trusted=trusted)
    again = load_model(tmp_path / "m", trusted=trusted)
    assert again.certificate_ == c and again.goal == goal
    assert np.array_equal(again.predict(X[rows]), said)
    assert np.array_equal(again.decides(X[rows]), alone)


def test_costs_survive_saving(tmp_path):
    labels = np.where(TWO, "ill", "well")
    ill, well = np.unique(labels)  # NumPy's own strings
    costs, goals = {(ill, well): np.int64(5), (well, ill): 1}, [Goal("f1", 0.5, ill)]
    model = fit(labels, LogisticRegression(), goals, options={"costs": costs})
    save_model(model, tmp_path / "m")
    again = load_model(tmp_path / "m")
    assert (
        again.costs == costs
        and clone(again).fit(X, labels).certificate_ == model.certificate_
    )


def test_tied_rows_stay_on_their_side_whatever_the_batch():
    coarse = X.round()[:, :2]
    model = fit(TWO, LogisticRegression(), Goal("recall", 0.8), coarse)
    nudged = model.predict_proba(coarse)[:, 1] * (1 - 1e-14)
    assert np.array_equal(nudged >= model.certificate_.threshold, model.predict(coarse))


def test_other_goals_are_only_checked_and_a_miss_warns():
    plain = fit(TWO, LogisticRegression())
    with pytest.warns(UserWarning, match="Goal not met"):
        checked = fit(
            TWO, LogisticRegression(), [Goal("auc", 0.999), Goal("brier", 0.2)]
        )
    assert checked.certificate_.threshold is None
    assert checked.certificate_.risk_bound == plain.certificate_.risk_bound
    with pytest.warns(UserWarning, match="Goal not met"):
        assert (
            not fit(TWO, LogisticRegression(), Goal("decided_error", 0.001))
            .decides(X)
            .any()
        )


def test_a_frozen_model_counts_every_row():
    frozen = LogisticRegression().fit(X[:300], TWO[:300])
    model = fit(TWO[300:], FrozenEstimator(frozen), RECALL, X[300:], {"holdout": 1.0})
    direct = certify_threshold(TWO[300:], frozen.predict_proba(X[300:])[:, 1], RECALL)
    assert (
        len(model.holdout_rows_) == 700
        and model.certificate_.risk_bound == direct.risk_bound
    )
    assert model.certificate_.threshold == pytest.approx(direct.threshold)
    before = model.predict(X)
    frozen.fit(X, ~TWO)
    assert np.array_equal(model.predict(X), before)


def test_a_model_that_abstains_is_certified_again_as_it_abstains():
    model = fit(TWO[:600], LogisticRegression(), ABSTAIN, X[:600])
    c = certify_holdout(model, X[600:], TWO[600:], goal=Goal("decided_error", 0.1))
    assert c.claim("decided_error").figures["m"] == model.decides(X[600:]).sum() < 400


def test_weights_and_subgroups_of_held_out_rows_leave_the_model_alone():
    weights, by = (
        rng.random(1000) * (codes != 2) + (codes == 2) * (np.arange(1000) % 2),
        rng.integers(2, size=1000),
    )
    model = fit(THREE, sample_weight=weights, by=by)
    other = weights.copy()
    other[model.holdout_rows_] = 7
    again = fit(THREE, sample_weight=other, by=by)
    assert again.certificate_ == model.certificate_
    assert np.array_equal(again.decision_function(X), model.decision_function(X))
    assert not np.allclose(fit(THREE).decision_function(X), model.decision_function(X))
    assert (
        model.certificate_.claim("error", subgroup=1).figures["m"]
        == by[model.holdout_rows_].sum()
    )


def test_a_class_that_one_part_lacks_is_an_unmet_goal():
    held = fit(TWO, LogisticRegression()).holdout_rows_
    for row in held[0], np.setdiff1d(np.arange(1000), held)[0]:
        for labels in (
            1 * (np.arange(1000) == row),
            np.where(np.arange(1000) == row, 1, 2 * TWO),
        ):
            for goal in Goal("recall", 0.9, 1), Goal("precision", 0.9, 1):
                with pytest.warns(UserWarning, match="Goal not met"):
                    model = fit(labels, LogisticRegression(), goal)
                assert model.certificate_.verify() and set(model.predict(X)) <= {
                    0,
                    1,
                    2,
                }


class RanksItsBatch(LogisticRegression):
    def predict_proba(self, X):
        ranks = pd.Series(self.decision_function(X)).rank(pct=True)
        return np.c_[1 - ranks, ranks]


@pytest.mark.parametrize("goal", [RECALL, ABSTAIN, Goal("auc", 0.8)])
def test_scores_that_depend_on_their_batch_are_refused(goal):
    with pytest.raises(ValueError, match="batch"):
        fit(TWO, RanksItsBatch(), goal)


def test_a_threshold_needs_scores():
    with pytest.raises(ValueError, match="needs scores"):
        fit(THREE, OutputCodeClassifier(LinearSVC()), Goal("recall", 0.9, "a"))


def test_the_class_of_the_scores_does_not_depend_on_the_order_of_the_goals():
    goals = [Goal("recall", 0.6, 0), RECALL]
    for listed in goals, goals[::-1]:
        c = certify_threshold(y, scores, listed)
        assert c.goal_met and c.threshold_label == "1"
    specific = certify_threshold(y, scores, Goal("recall", 0.9, 0), scores_for=1)
    cleared = scores[y == 0] < specific.threshold
    assert specific.claim("recall").bound == pytest.approx(1 - upper(~cleared, 0.05))
    assert specific.sweep[0][1] == y.sum()
    flipped = certify_threshold(y, 1 - chances, ABSTAIN, scores_for=0)
    assert flipped.risk_bound == certify_threshold(y, chances, [ABSTAIN]).risk_bound
    with_f1 = certify_threshold(y, chances, [ABSTAIN, Goal("f1", 0.5, 0)])
    assert with_f1.risk_bound == flipped.risk_bound


def test_abstaining_holds_in_the_precision_of_the_scores():
    p = rng.choice([0, 0.1, 0.9, 1], N).astype(np.float32)
    wrong = rng.random(N) < np.where(p == np.float32(0.9), 0.4, 0.01)
    c = certify_threshold((p > 0.5) != wrong, p, ABSTAIN)
    alone = np.maximum(p, 1 - p) >= c.threshold
    assert c.goal_met and c.claim("decided_error").figures["m"] == alone.sum()
