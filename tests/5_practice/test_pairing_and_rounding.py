"""In Python, no row is lost or paired wrongly, and honest rows get their confidence."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pbgd_lit import (
    PBGD1,
    CertifiedClassifier,
    Goal,
    LobagClassifier,
    SelfCertifiedClassifier,
    WeightedVote,
    certify_holdout,
    certify_improvement,
    certify_predictions,
    certify_threshold,
    load_model,
    mcnemar,
    save_model,
)
from pbgd_lit.checks.known_rows import known_row_doubts

rng, N = np.random.default_rng(0), 400
X = pd.DataFrame(rng.normal(size=(N, 3)), columns=["a", "b", "c"])
y = 1 * (X.a + rng.normal(0, 0.5, N) > 0)
said, site = 1 * (X.a > 0), pd.Series(rng.integers(2, size=N))
BAYES = GaussianNB().fit(X + 0.01, y)


def shuffled(column):
    return column.sample(frac=1, random_state=0)


CALLS = {
    "predicted": lambda change: certify_predictions(y, change(said)),
    "by": lambda change: certify_predictions(y, said, by=change(site)),
    "groups": lambda change: certify_predictions(y, said, groups=change(X.b)),
    "scores": lambda change: certify_threshold(y, change(X.a), Goal("recall", 0.8)),
    "decided": lambda change: certify_predictions(y, said, decided=change(site == 0)),
    "old": lambda change: certify_improvement(y, said, change(site)),
    "holdout": lambda change: certify_holdout(BAYES, X, y, by=change(site)),
    "fit": lambda change: (
        CertifiedClassifier(GaussianNB(), random_state=0).fit(X, change(y)).certificate_
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_indexes_in_another_order_are_refused_and_unrelated_ones_are_not(call):
    with pytest.raises(ValueError, match=r"another order.*to_numpy.*\.loc\["):
        call(shuffled)
    assert call(lambda c: c.set_axis(c.index + 1000)) == call(pd.Series.to_numpy)


def test_indexes_that_nearly_agree_are_refused_too():
    with pytest.raises(ValueError, match="another order"):
        certify_predictions(y, said, by=shuffled(site).rename({5: N}))
    with pytest.raises(ValueError, match="another order"):
        mcnemar(y, said, shuffled(said))
    assert certify_predictions(y, y.set_axis(y.index + 1)).empirical_risk == 0


@pytest.mark.parametrize("form", [lambda s: s, lambda s: s.array, pd.DataFrame])
def test_nullable_columns_keep_their_gaps_and_digits(form):
    codes = 10**17 + y
    answers = codes.astype("Int64").mask(y.index % 10 == 0)
    found = certify_predictions(codes, form(answers), by=form(answers))
    assert found.empirical_risk == 0.1
    assert len({claim.subgroup for claim in found.claims} - {None}) == 3


def test_masked_is_missing():
    hidden = np.arange(N) % 10 == 0
    found = certify_predictions(y, np.ma.array(y, mask=hidden))
    assert found.empirical_risk == 0.1
    with pytest.raises(ValueError, match="no label"):
        certify_predictions(np.ma.array(y, mask=hidden), y)
    with pytest.raises(ValueError, match="scores"):
        certify_threshold(y, np.ma.array(X.a, mask=hidden), Goal("recall", 0.8))


def test_labels_that_differ_only_in_type_are_refused():
    with pytest.raises(ValueError, match="differ only in type"):
        certify_predictions([1, "1", 0, 0], [1, 1, 0, 0])


def test_long_codes_keep_their_digits():
    codes = 10**17 + y
    assert certify_predictions(codes, 10**17 + said).empirical_risk == np.mean(
        y != said
    )
    with pytest.raises(ValueError, match="every digit"):
        certify_predictions(codes.astype(float), 10**17 + said)


def test_scores_for_a_class_without_rows():
    zeros, scores = np.zeros(N, dtype=int), np.full(N, 0.9)
    with pytest.raises(ValueError, match="scores_for"):
        certify_predictions(zeros, zeros, scores=scores)
    found = certify_predictions(zeros, zeros, scores=scores, scores_for=1)
    assert found.claim("brier").figures["mean"] == pytest.approx(0.81)


def test_a_confidence_given_as_delta_is_refused():
    with pytest.raises(ValueError, match=r"0\.05"):
        certify_predictions(y, said, 0.95)
    with pytest.raises(ValueError, match=r"0\.05"):
        PBGD1(delta=0.95).fit(X, y)


@pytest.mark.parametrize(
    "goal", [Goal("decided_error", 1e-300), Goal("precision", 1 - 1e-16)]
)
def test_a_goal_out_of_reach_is_unproven(goal):
    assert certify_threshold(y, BAYES.predict_proba(X)[:, 1], goal).goal_met is False


# Thresholds


@pytest.mark.parametrize("scale", [1e-12, -1e-3, 1.0, 7e4, -3e9])
def test_no_row_is_within_rounding_of_the_threshold(scale):
    scores = scale * (np.sign(scale) * X.a.round() + 4).to_numpy()
    found = certify_threshold(y, scores, Goal("recall", 0.8))
    printed = float(re.search(r"class is at least\s(\S+?)[.,]?\s", str(found))[1])
    assert printed == found.threshold
    for rounded in scores * (1 - 3e-6), scores * (1 + 3e-6), scores.astype("float32"):
        assert np.array_equal(rounded >= printed, scores >= printed)


@pytest.mark.parametrize("seed", range(8))
def test_tied_rows_are_predicted_alone_as_they_were_certified(seed):
    rng = np.random.default_rng(seed)
    kinds, points = rng.integers(12, size=600), np.eye(12, dtype="float32")
    labels = rng.random(600) < np.linspace(0.05, 0.95, 12)[kinds]
    steps = make_pipeline(StandardScaler(), PCA(6), SVC())
    model = CertifiedClassifier(steps, goal=Goal("recall", 0.7), random_state=0)
    model.fit(points[kinds], labels)
    alone = np.concatenate([model.predict(point[None]) for point in points])
    held = model.holdout_rows_
    hits = np.sum(alone[kinds[held]] & labels[held])
    assert hits == model.certificate_.claim("recall").figures["hits"]


def test_a_threshold_parts_float32_scores_as_it_was_certified():
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=3000)
    scores = np.float32([1, 0.99999, 0.1])[kinds]
    labels = rng.random(3000) < np.array([0.99, 0.4, 0.05])[kinds]
    found = certify_threshold(labels, scores, Goal("precision", 0.95))
    assert found.claim("precision").figures["m"] == np.sum(scores >= found.threshold)


def test_scores_too_close_to_part_are_named_as_the_cause():
    found = certify_threshold(y, 1e7 + X.a, Goal("precision", 0.9))
    assert found.goal_met is False and "log-odds" in found.notes[0]
    assert certify_threshold(y, X.a, Goal("precision", 0.9)).goal_met


class Jittery(GaussianNB):
    def predict_proba(self, X):
        return super().predict_proba(X) * (1 - 1e-3 * (len(X) == 1))


def test_ties_that_cross_the_threshold_when_alone_are_doubted(monkeypatch):
    monkeypatch.setattr("pbgd_lit.practice.rules.is_known", lambda _: True)
    model = CertifiedClassifier(Jittery(), goal=Goal("recall", 0.7), random_state=0)
    with pytest.warns(UserWarning, match="one at a time"):
        assert not model.fit(X[["a"]].round(), y).certificate_.goal_met


# Random steps


def test_the_scores_are_in_the_seed_when_all_else_is_the_same():
    groups, labels, drawn = np.arange(N) // 2, np.arange(N) // 2 % 2, set()
    for seed in range(5):
        scores = np.random.default_rng(seed).random(N)
        found = certify_predictions(
            labels, labels, groups=groups, by=np.arange(N) % 2, scores=scores
        )
        drawn.add(found.claim("auc", subgroup=0).figures["m"])
    assert len(drawn) > 2


def test_the_row_drawn_from_a_group_is_not_in_one_place_for_every_table():
    """Each group's first row is missed at a rate of 0.7, and its second at 0.1."""
    groups, firsts = np.arange(60).repeat(2), []
    for seed in range(60):
        missed = np.random.default_rng(seed).random(120) < np.tile([0.7, 0.1], 60)
        with warnings.catch_warnings(action="ignore"):
            found = certify_predictions(
                groups % 2,
                groups % 2 ^ missed,
                groups=groups,
                by=np.tile([0, 1], 60),
                scores=groups % 2,
            )
        firsts.append(found.claim("auc", subgroup=0).figures["m"])
    due = np.random.default_rng(0).binomial(30, 0.5, (10_000, 2)).min(axis=1)
    assert np.mean(firsts) == pytest.approx(due.mean(), abs=1)
    assert np.std(firsts) == pytest.approx(due.std(), rel=0.3)


def test_the_same_call_gives_the_same_certificate():
    groups = np.arange(N) // 2
    first, again, other = (
        certify_holdout(
            BAYES, X, y, groups=groups, goal=Goal("auc", 0.6), random_state=seed
        )
        for seed in (0, 0, 1)
    )
    assert first == again != other


# Rows that a model has seen

LEARNERS = {
    "default": CertifiedClassifier(random_state=0),
    "tuned": CertifiedClassifier(GaussianNB(), goal=Goal("recall", 0.7)),
    "pbgd": PBGD1(kernel="linear", random_state=0),
    "draw": SelfCertifiedClassifier(random_state=0),
    "lobag": LobagClassifier(GaussianNB(), {}, n_estimators=25, random_state=0),
    "vote": WeightedVote(random_state=0),
    "svm": make_pipeline(StandardScaler(), SVC()),
}


@pytest.mark.parametrize("model", LEARNERS.values(), ids=LEARNERS)
def test_a_model_knows_its_rows(model, tmp_path):
    save_model(model.fit(X[:200], y[:200]), tmp_path / "model")
    model = load_model(tmp_path / "model")
    for rows in shuffled(y[:201]).index, y[150:].index:
        with pytest.warns(UserWarning, match="has seen"):
            assert certify_holdout(model, X.loc[rows], y[rows]).doubts
    assert not certify_holdout(model, X[200:], y[200:]).doubts


def test_it_knows_them_frozen_rounded_or_as_float32():
    model = CertifiedClassifier(GaussianNB(), random_state=0).fit(X, y)
    for rows in X.astype("float32"), X.round(6):
        with pytest.warns(UserWarning, match="has seen"):
            certify_holdout(model, rows, y)
    with pytest.warns(UserWarning, match="has seen"):
        CertifiedClassifier(FrozenEstimator(model), holdout=1.0).fit(
            X[["c", "b", "a"]], y
        )


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(PBGD1(kernel="linear")),
        VotingClassifier([("ours", CertifiedClassifier(GaussianNB()))]),
        CalibratedClassifierCV(SVC(gamma=10), ensemble=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_knows_them_inside_a_wrapper(model):
    with pytest.warns(UserWarning, match="has seen"):
        certify_holdout(model.fit(X, y), X, y)


def test_support_vectors_that_are_common_rows_accuse_nobody():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rows = rng.poisson(np.exp(rng.normal(1.5, 1.5, (2000, 1))), (2000, 3))
        labels = rows.sum(axis=1) + rng.normal(size=2000) > 4
        model = SVC().fit(np.log1p(rows[:1000]), labels[:1000])
        assert not known_row_doubts(model, np.log1p(rows[1000:]))


def test_what_it_keeps_of_them_is_small():
    many = np.random.default_rng(0).normal(size=(100_000, 3))
    model = CertifiedClassifier(GaussianNB()).fit(many, many[:, 0] > 0)
    assert model.row_digests_.nbytes <= 2**16


@pytest.mark.parametrize("n_values", [2, 4, 10])
def test_rows_that_are_equal_by_chance_are_not_doubted(n_values):
    doubted = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = rng.binomial(n_values - 1, 0.3, size=(600, 4))
        labels = rows[:, 0] + rng.normal(size=600) > 0.3 * n_values
        with warnings.catch_warnings(action="ignore"):
            model = CertifiedClassifier(GaussianNB(), random_state=0)
            model.fit(rows[:300], labels[:300])
            doubts = certify_holdout(model, rows[300:], labels[300:]).doubts
        doubted += any("has seen" in doubt for doubt in doubts)
    assert doubted == 0
