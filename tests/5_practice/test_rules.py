"""Rules for a cost, F1, the balanced error and several classes; sets; abstaining."""

import pickle

import numpy as np
import pytest
from scipy.stats import beta, binom
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from pbgd_lit import (
    Certificate,
    CertifiedClassifier,
    Goal,
    certify_holdout,
    certify_predictions,
    certify_threshold,
    load_model,
    save_model,
    watch,
)

pytestmark = pytest.mark.filterwarnings("ignore:Goal not met")
COSTS = {(1, 0): 10, (0, 1): 1}
MANY_COSTS = {(a, b): 8 if a == 1 else 1 for a in range(4) for b in range(4) if a != b}


def rare(n, seed):
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(n) < 0.1)
    return rng.normal(y[:, None], size=(n, 2)), y


def many(n, seed):
    """Draw four classes on a square; the class 1 is rare."""
    rng = np.random.default_rng(seed)
    y = rng.choice(4, n, p=[0.4, 0.07, 0.28, 0.25])
    return rng.normal(2.5 * np.c_[y % 2, y // 2]), y


def fit(data, goal, model=None, frozen=False, costs=None, **columns):
    model, holdout = LogisticRegression() if model is None else model, 0.5
    if frozen:
        model, holdout = FrozenEstimator(model.fit(*data(1000, 9))), 1.0
    costs = costs or (COSTS if data is rare else MANY_COSTS)
    wrapper = CertifiedClassifier(
        model, holdout=holdout, goal=goal, costs=costs, random_state=0
    )
    return wrapper.fit(*data(4000, 0), **columns)


def words(certificate):
    return " ".join(str(certificate).split())


LOSSES = {
    "cost": lambda y, said: np.mean(np.where(y == 1, 10, 1) * (y != said)),
    "f1": lambda y, said: 1 - f1_score(y, said),
    "balanced_error": lambda y, said: 1 - balanced_accuracy_score(y, said),
}


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("measure", LOSSES)
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), LogisticRegression(class_weight={0: 1, 1: 50}), LinearSVC()],
)
def test_the_rule_is_nearly_the_best_there_is(model, measure, frozen):
    X, y = rare(50_000, 1)
    best = min(LOSSES[measure](y, X.sum(axis=1) > t) for t in np.linspace(0.5, 3, 11))
    fitted = fit(rare, Goal(measure, 0.5), model, frozen)
    assert LOSSES[measure](y, fitted.predict(X)) < best + 0.035
    assert fitted.certificate_.verify()


@pytest.mark.parametrize(
    "data, goal",
    [
        (rare, Goal("cost", 0.6)),
        (rare, Goal("f1", 0.3)),
        (many, Goal("cost", 1)),
        (many, Goal("f1", 0.3, 1)),
        (many, Goal("recall", 0.6)),
        (rare, [Goal("cost", 0.6), Goal("recall", 0.3)]),
        (many, [Goal("cost", 1), Goal("recall", 0.3, 2)]),
    ],
)
def test_a_learnt_rule_owes_nothing_to_the_held_out_rows(data, goal):
    model, (X, y) = fit(data, goal), data(4000, 0)
    held = model.holdout_rows_
    free = certify_predictions(
        y[held], model.predict(X[held]), goal=goal, costs=model.costs
    )
    assert model.certificate_.claims == free.claims and free.goal_met

    said, new = model.predict(X), data(4000, 5)
    spoilt_X, spoilt_y = X.copy(), y.copy()
    spoilt_X[held], spoilt_y[held] = 3 * new[0][held], new[1][held][::-1]
    assert np.array_equal(model.fit(spoilt_X, spoilt_y).predict(X), said)


@pytest.mark.parametrize("shift, price", [(0, 2), (100, 2 * 2001)])
def test_a_threshold_on_the_rows_pays_for_both_ways_of_choosing(shift, price):
    X, y = rare(2000, 0)
    p = shift + LogisticRegression().fit(*rare(5000, 1)).predict_proba(X)[:, 1]
    c = certify_threshold(y, p, Goal("cost", 0.7), costs=COSTS)
    wrong = (p >= c.threshold) != y
    if shift:
        wrong = np.delete(wrong, np.where(p >= c.threshold, p, np.inf).argmin())
    due = beta.isf(0.05 / price, wrong.sum() + 1, np.sum(~wrong))
    assert c.risk_bound == pytest.approx(due) and c.goal_met
    assert c.verify() and Certificate.from_json(c.to_json()) == c


def test_a_cost_picks_among_the_thresholds_that_meet_a_recall():
    X, y = rare(4000, 0)
    goals = [Goal("recall", 0.2), Goal("cost", 0.65)]
    c = certify_threshold(y, X.sum(axis=1), goals, costs=COSTS)
    alone = certify_threshold(y, X.sum(axis=1), goals[0], costs=COSTS)
    assert c.goal_met and alone.claim("cost").bound > 0.65
    # The other class's rows now have a say, so its recall must pay.
    assert c.claim("recall", 0).figures["delta"] < 0.05 / 4000


def test_only_a_model_whose_rule_was_chosen_is_called_weak():
    X, y = rare(300, 0)
    said, scores = 1 * (X.sum(axis=1) > 3), X.sum(axis=1)
    for goal in Goal("cost", 0.7), Goal("f1", 0.4), Goal("balanced_error", 0.35):
        text = words(certify_predictions(y, said, goal=goal, costs=COSTS))
        assert "too weak" not in text and "Another threshold" in text
    assert "too weak" in words(
        certify_threshold(y, scores, Goal("cost", 0.1), costs=COSTS)
    )
    both = certify_threshold(y, scores, [Goal("recall", 0.9), Goal("error", 0.15)])
    assert "too weak" not in words(both) and not both.goal_met


def test_an_unlucky_or_shifted_threshold_is_not_called_weak():
    weighted = fit(
        rare, Goal("error", 0.26), LogisticRegression(class_weight="balanced")
    )
    unlucky = CertifiedClassifier(
        LogisticRegression(), goal=Goal("f1", 0.5), random_state=0
    )
    for model in weighted, unlucky.fit(*rare(600, 0)):
        text = words(model.certificate_)
        assert "falls short" in text and "too weak" not in text


def test_a_recall_that_needs_every_row_is_left_to_the_held_out_rows():
    c = fit(rare, [Goal("cost", 0.95), Goal("recall", 0.98)]).certificate_
    assert (
        c.claim("recall").bound > 0.98 and c.claim("recall").method == "order-statistic"
    )


def test_one_column_of_scores_cannot_serve_a_measure_of_many_classes():
    X, y = many(500, 0)
    for others in [], [Goal("recall", 0.7, 1)], [Goal("f1", 0.2, 1)]:
        goals = [*others, Goal("balanced_error", 0.3)]
        with pytest.raises(ValueError, match="one class's scores cannot"):
            certify_threshold(y, X[:, 0], goals, scores_for=1)
    assert "from the rest" in words(certify_threshold(y, X[:, 0], Goal("f1", 0.3, 1)))


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("frozen", [False, True])
def test_scores_for_pairs_of_classes_get_no_rule(n_classes, frozen):
    def data(n, seed):
        X, y = many(n // 4, seed)
        return X[y < n_classes], y[y < n_classes]

    svm = make_pipeline(GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}))
    assert fit(data, Goal("f1", 0.1, 0), svm, frozen).cut_ is None
    with pytest.raises(ValueError, match="ovr"):
        fit(data, Goal("coverage", 0.9), svm, frozen)


def test_tied_expected_costs_fall_the_same_way_in_any_batch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 2)), rng.integers(6, size=900)
    costs = {(a, b): abs(a - b) for a in range(6) for b in range(6) if a != b}
    frozen = FrozenEstimator(KNeighborsClassifier(10).fit(X[:600], y[:600]))
    model = CertifiedClassifier(frozen, holdout=1.0, goal=Goal("cost", 3), costs=costs)
    together = model.fit(X[600:], y[600:]).predict(X[600:])
    assert together.tolist() == [model.predict([row])[0] for row in X[600:]]


def test_a_class_that_is_only_held_out_leaves_the_rule_alone():
    goals = [Goal("recall", 0.6), Goal("balanced_error", 0.4)]
    model, (X, y) = (
        CertifiedClassifier(LogisticRegression(), goal=goals, random_state=0),
        rare(4000, 0),
    )
    before = model.fit(X, y).cut_
    y[model.holdout_rows_[0]] = 9
    assert model.fit(X, y).cut_ == before


def test_a_search_with_listed_folds_still_fits():
    folds = [(np.arange(1000), np.arange(1000, 2000))]
    search = GridSearchCV(LogisticRegression(), {}, cv=folds)
    assert fit(rare, Goal("f1", 0.2), search).certificate_.goal_met


def test_sets_are_doubted_if_rounding_moves_tied_rows():
    class Jittery(LogisticRegression):
        def predict_proba(self, X):
            return super().predict_proba(X) * (0.9999 if len(X) == 1 else 1)

    def tied(n, seed):
        X, y = many(n, seed)
        return (X / 2).round(), y

    Jittery.__module__ = "sklearn"  # so that it is trusted to go row by row
    with pytest.warns(UserWarning, match="withdrawn"):
        c = fit(tied, Goal("coverage", 0.8), Jittery()).certificate_
    assert any("Rounding moves" in doubt for doubt in c.doubts)


def test_a_goal_for_every_class_needs_each_class_that_the_judge_names():
    _, y = many(5000, 0)
    labels = np.where((np.arange(5000) < 300) & (y != 1), y, np.nan)
    with pytest.raises(ValueError, match="labels of every class"):
        certify_predictions(labels, y, judge=y, goal=Goal("recall", 0.8))


def test_a_model_without_scores_is_checked_as_it_is():
    class Bare(LogisticRegression):
        predict_proba = decision_function = property()

        def predict(self, X):
            return 1 * (X.sum(axis=1) > 1)

    model = fit(rare, Goal("cost", 0.7), Bare())
    assert model.cut_ is None and model.certificate_.goal_met


def test_a_rule_is_learnt_with_groups_a_kernel_or_too_few_rows():
    X, y = rare(600, 0)
    goal = Goal("f1", 0.2)
    kernel = CertifiedClassifier(SVC(kernel="precomputed"), goal=goal, random_state=0)
    plain = CertifiedClassifier(SVC(kernel="linear"), goal=goal, random_state=0)
    assert (
        kernel.fit(X @ X.T, y).certificate_.goal_met
        == plain.fit(X, y).certificate_.goal_met
    )
    assert np.mean(kernel.predict(X @ X.T) == plain.predict(X)) > 0.9
    assert fit(rare, goal, groups=np.arange(4000) // 2).certificate_.goal_met
    tiny = CertifiedClassifier(KNeighborsClassifier(6), goal=goal, random_state=0)
    assert tiny.fit(X[:12], np.arange(12) % 2).certificate_.verify()


@pytest.mark.parametrize("frozen", [False, True])
def test_many_classes_get_a_cheaper_rule(frozen):
    cost = [
        fit(many, goal, frozen=frozen).certificate_.claim("cost").bound
        for goal in (None, Goal("cost", 1))
    ]
    assert cost[1] < 0.9 * cost[0]


def test_a_recall_with_no_class_is_for_every_class():
    X, y = many(50_000, 1)
    plain, fair = fit(many, None), fit(many, Goal("recall", 0.62))
    assert recall_score(y, plain.predict(X), average=None).min() < 0.62
    assert recall_score(y, fair.predict(X), average=None).min() > 0.62
    goals = [claim.label for claim in fair.certificate_.claims if claim.target]
    assert goals == [*"0123"] and "each of 4 classes" in words(fair.certificate_)


def test_goals_for_several_classes_that_cannot_be_met_say_so():
    X, y = many(500, 0)
    for model in (
        fit(many, Goal("recall", 0.9)),
        fit(many, Goal("recall", 0.7), frozen=True),
    ):
        assert not model.certificate_.goal_met
        assert "one threshold" in words(model.certificate_).lower()
    with pytest.raises(ValueError, match="One threshold"):
        certify_threshold(y, X[:, 0], Goal("recall", 0.9))
    with pytest.raises(ValueError, match="must name its class"):
        watch(y, y, Goal("recall", 0.9))


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_sets_miss_as_many_rows_as_the_binomial_allows(model):
    fitted, (X, y) = fit(many, Goal("coverage", 0.95), model), many(4000, 0)
    held, c = fitted.holdout_rows_, fitted.certificate_
    sets = fitted.predict_set(X[held])
    missed = np.sum(~sets[np.arange(2000), y[held]])
    assert binom.cdf(missed, 2000, 0.05) <= 0.05 < binom.cdf(missed + 1, 2000, 0.05)
    size = c.claim("set_size")
    assert sets.sum(axis=1).mean() < size.bound and size.figures["delta"] == 0.05 / 2001
    assert c.goal_met and c.verify() and Certificate.from_json(c.to_json()) == c
    assert np.array_equal(fitted.predict(X), fit(many, None, model).predict(X))


def test_sets_can_cover_each_class_and_are_certified_again_on_new_rows():
    model = fit(many, Goal("coverage", 0.9), by=many(4000, 0)[1])
    X, y = many(20_000, 1)
    covered = model.predict_set(X)[np.arange(20_000), y]
    assert (
        model.certificate_.verify()
        and min(covered[y == c].mean() for c in range(4)) > 0.9
    )
    again = certify_holdout(model, X, y, goal=Goal("coverage", 0.9))
    due = beta.ppf(0.05, covered.sum(), np.sum(~covered) + 1)
    assert again.claim("coverage").bound == pytest.approx(due)


def test_a_class_that_the_model_lacks_is_never_covered():
    X, y = many(2000, 0)
    frozen = FrozenEstimator(LogisticRegression().fit(X[y != 1][:500], y[y != 1][:500]))
    model = CertifiedClassifier(frozen, holdout=1.0, goal=Goal("coverage", 0.98))
    assert not model.fit(X[1000:], y[1000:]).predict_set(X)[:, 1].any()
    assert not model.certificate_.goal_met and "not trained on" in words(
        model.certificate_
    )
    with pytest.raises(ValueError, match="goal for coverage"):
        fit(many, None).predict_set(X)


def test_abstaining_shows_and_limits_who_bears_the_errors():
    X, y = rare(100_000, 1)
    goals = [Goal("decided_error", 0.06), Goal("recall", 0.9, 1)]
    lost = {}
    for n_goals in 1, 2:
        model = fit(rare, goals[:n_goals])
        lost[n_goals] = np.mean((model.decides(X) & (model.predict(X) != y))[y == 1])
        c = model.certificate_
        assert c.goal_met and c.verify()
        assert lost[n_goals] < c.claim("wrongly_decided", 1).bound < lost[n_goals] + 0.2
    assert lost[2] < 0.1 < 0.2 < lost[1]
    assert c.claim(
        "wrongly_decided", 1
    ).target == 0.1 and "passed on as found" in words(c)


def test_abstaining_decides_nothing_if_a_class_has_too_few_rows():
    X, y = rare(200, 0)
    p = LogisticRegression().fit(*rare(1000, 1)).predict_proba(X)[:, 1]
    c = certify_threshold(y, p, [Goal("decided_error", 0.3), Goal("recall", 0.99)])
    assert c.threshold == np.inf and not c.goal_met and "too few rows" in words(c)


def test_a_cost_beside_a_goal_to_abstain_is_told_that_it_chose_no_rule():
    c = fit(rare, [Goal("cost", 0.9), Goal("decided_error", 0.05)]).certificate_
    assert c.verdict == "unproven" and "with other goals in view" in words(c)


def test_a_recall_of_fixed_decisions_keeps_its_meaning():
    X, y = rare(2000, 0)
    goals = [Goal("decided_error", 0.1), Goal("recall", 0.8)]
    c = certify_predictions(y, 0 * y, decided=X.sum(axis=1) < 0, goal=goals)
    assert c.verdict == "refuted" and "wrongly_decided" in words(c)


@pytest.mark.parametrize(
    "goal",
    [
        Goal("cost", 1),
        Goal("f1", 0.3, 1),
        [Goal("recall", 0.7), Goal("coverage", 0.9)],
        [Goal("recall", 0.9, 1), Goal("coverage", 0.9)],
        [Goal("decided_error", 0.1), Goal("recall", 0.7)],
    ],
)
def test_each_rule_survives_saving(goal, tmp_path):
    model, (X, _) = fit(many, goal), many(500, 1)
    save_model(model, tmp_path / "model")
    methods = ["predict", "decides", *(["predict_set"] if model.set_cut_ else [])]
    for copy in load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.certificate_ == model.certificate_ and copy.certificate_.verify()
        for name in methods:
            assert np.array_equal(getattr(copy, name)(X), getattr(model, name)(X))


def test_other_goals_leave_the_predictions_alone():
    forest, (X, _) = RandomForestClassifier(5), rare(500, 1)
    plain, checked = (fit(rare, goal, forest) for goal in (None, Goal("error", 0.2)))
    assert np.array_equal(checked.predict(X), plain.estimator_.predict(X))
