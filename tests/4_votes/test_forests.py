from dataclasses import replace
from itertools import product

import mpmath
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler, scale
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from pbgd_lit import Certificate, certify, write_report
from pbgd_lit.votes.forests import class_shares, ignores_weightless_rows, read_forest

X, Y = make_classification(300, 6, n_informative=4, class_sep=2, random_state=0)
X3, Y3 = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
METHODS = "first-order", "tandem", "c-bound"


def forest(**options):
    return RandomForestClassifier(**{"n_estimators": 6, "random_state": 0} | options)


def bag(learner=None, **options):
    return BaggingClassifier(learner, 4, random_state=0, **options)


def root(q, budget, end):
    """Invert kl by bisection at 30 digits, towards 0 or 1."""
    q, inside, outside = mpmath.mpf(q), mpmath.mpf(q), mpmath.mpf(end)
    for _ in range(80):
        p = (inside + outside) / 2
        kl = q * mpmath.log(q / p) + (1 - q) * mpmath.log((1 - q) / (1 - p))
        inside, outside = (p, outside) if kl <= budget else (inside, p)
    return float(inside)


@pytest.mark.parametrize("method", METHODS)
def test_bounds_are_their_formulas_pair_by_pair(method):
    rows, y = make_classification(2000, 6, class_sep=2, random_state=1)
    model = forest(min_samples_leaf=5).fit(rows, y)
    losses = [1 - t.predict_proba(rows)[np.arange(2000), y] for t in model.estimators_]
    missed = [np.setdiff1d(np.arange(2000), d) for d in model.estimators_samples_]
    T, d, sizes = [], [], []
    for i, j in product(range(6), repeat=2):
        both = np.intersect1d(missed[i], missed[j])
        a, b = losses[i][both], losses[j][both]
        T.append(np.mean(a * b))
        d.append(np.mean(a * (1 - b) + b * (1 - a)))
        sizes.append(len(both))
    G = np.mean([loss[own].mean() for loss, own in zip(losses, missed, strict=True)])
    n = min(map(len, missed))

    def limit(q, n, delta, end=1):
        return root(q, np.log(2 * n**0.5 / delta) / n, end)

    with mpmath.workdps(30):
        expected = {
            "first-order": 2 * limit(G, n, 0.1),
            "tandem": 4 * limit(np.mean(T), min(sizes), 0.1),
            "c-bound": 1
            - (1 - 2 * limit(G, n, 0.05)) ** 2
            / (1 - 2 * limit(np.mean(d), min(sizes), 0.05, end=0)),
        }[method]
    found = certify(model, rows, y, 0.1, method=method)
    assert found.method == method and not found.vacuous
    assert found.risk_bound == pytest.approx(expected, rel=1e-9)
    assert Certificate.from_json(found.to_json()) == found and found.verify()
    assert not replace(found, risk_bound=0.99 * expected).verify()


def test_every_choice_is_paid_for(tmp_path):
    model = forest().fit(X, Y)
    halves = [certify(model, X, Y, 0.025, method=m).risk_bound for m in METHODS[:2]]
    assert certify(model, X, Y).risk_bound == pytest.approx(min(halves))
    for method in METHODS:
        declared = certify(model, X, Y, n_candidates=5, method=method)
        alone = certify(model, X, Y, 0.01, method=method)
        assert declared.risk_bound == pytest.approx(alone.risk_bound)
        assert "At most 5 models" in declared.assumptions[-1]
        write_report(declared, tmp_path / "report.html")
    assert "smallest overlap" in (tmp_path / "report.html").read_text("utf-8")
    assert certify(model, X, Y, bound_on="gibbs") == certify(
        model, X, Y, method="first-order"
    )


ACCEPTED = [
    forest(),
    forest(class_weight="balanced_subsample", max_depth=3),
    forest(max_samples=0.4, ccp_alpha=0.01, oob_score=True, n_estimators=20),
    ExtraTreesClassifier(6, bootstrap=True, max_leaf_nodes=9, random_state=0),
    bag(max_features=3, bootstrap_features=True),
    bag(bootstrap=False, max_samples=0.5),
    bag(DecisionTreeClassifier(class_weight={0: 3, 1: 1, 2: 1}, max_depth=2)),
    bag(KNeighborsClassifier(), max_features=0.5),
    bag(SVC(gamma=0.1)),
    bag(LogisticRegression()),
    bag(make_pipeline(StandardScaler(), SVC())),
]


@pytest.mark.parametrize("model", ACCEPTED, ids=lambda m: " ".join(str(m).split()))
def test_the_losses_are_those_of_the_vote_that_predict_runs(model):
    model = clone(model).fit(X3, Y3)
    before = dict(vars(model)), list(model.estimators_)
    assert certify(model, X3, Y3).verify() and all(
        vars(model)[name] is value for name, value in before[0].items()
    )
    assert model.estimators_ == before[1]
    W = read_forest(model, X3, Y3)[0].mean(axis=0)
    np.testing.assert_allclose(
        1 - W, model.predict_proba(X3)[range(300), Y3], atol=1e-9
    )
    assert (W[model.predict(X3) != Y3] >= 0.5 - 1e-12).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ACCEPTED, ids=lambda m: " ".join(str(m).split()))
def test_a_voter_owes_nothing_to_its_out_of_bag_rows(model):
    first = clone(model).fit(X3, Y3)
    missed = np.setdiff1d(np.arange(300), first.estimators_samples_[0])
    rows, y = X3.copy(), Y3.copy()
    rows[missed], y[missed] = 9 * X[missed], 0
    second = clone(model).fit(rows, y)
    columns = getattr(first, "estimators_features_", [slice(None)])[0]
    answers = [
        class_shares(m.estimators_[0], X[:, columns], 3)
        if isinstance(m, BaggingClassifier)
        else m.estimators_[0].predict_proba(X)
        for m in (first, second)
    ]
    np.testing.assert_allclose(*answers, atol=1e-9)


LEARNERS = [
    *(LogisticRegression(solver=s) for s in ("lbfgs", "liblinear", "newton-cg", "sag")),
    *(RidgeClassifier(solver=s) for s in ("auto", "svd", "lsqr", "sparse_cg", "sag")),
    *(SVC(kernel=k, gamma=g) for k in ("linear", "rbf") for g in ("auto", "scale")),
    *(kind() for kind in (BernoulliNB, ComplementNB, MultinomialNB, GaussianNB)),
    *(kind() for kind in (LinearSVC, DecisionTreeClassifier, ExtraTreeClassifier)),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_learners_are_trusted_just_if_weightless_rows_do_not_move_them(learner):
    rows, counts = np.abs(X), np.arange(300) % 3
    other = np.where(counts[:, None] > 0, rows, 300 * np.abs(X3))
    if "random_state" in learner.get_params():
        learner.set_params(random_state=0)
    fits = [
        clone(learner).fit(*data, sample_weight=counts)
        for data in ((rows, Y), (other, np.where(counts > 0, Y, 1)))
    ]
    method = "decision_function" if hasattr(learner, "decision_function") else None
    scores = [getattr(f, method or "predict_proba")(rows) for f in fits]
    assert np.allclose(*scores, 0, 1e-8) == ignores_weightless_rows(learner)


@pytest.mark.parametrize("model", [forest(), ACCEPTED[3], bag()], ids=type)
def test_frames_sparse_rows_and_named_classes(model):
    names = np.array(["b", "a", "c"])[Y3]
    frame = pd.DataFrame(X3).add_prefix("x")
    fitted = clone(model).fit(frame, names)
    found = certify(fitted, frame, pd.Series(names, dtype="category"))
    assert found == certify(fitted, frame.iloc[:, ::-1], names) and found.m > 80
    thin = sparse.csc_array(np.maximum(X3, 0))
    fitted = clone(model).fit(thin, names)
    assert certify(fitted, thin, names) == certify(fitted, thin.toarray(), names)


def test_constraints_warm_starts_and_fixed_steps_are_taken():
    grown = forest(warm_start=True).fit(X, Y).set_params(n_estimators=9).fit(X, Y)
    assert certify(grown, X, Y) == certify(forest(n_estimators=9).fit(X, Y), X, Y)
    rising = forest(monotonic_cst=[1, -1, 0, 0, 0, 0]).fit(X, Y)
    assert certify(rising, X, Y).verify()
    with pytest.raises(ValueError, match="not the rows"):
        certify(rising, X, 1 - Y)
    steps = make_pipeline(Normalizer(), forest()).fit(X, Y)
    assert certify(steps, X, Y) == certify(steps[1], steps[0].transform(X), Y)


SHUFFLE = np.random.default_rng(0).permutation(300)
WITHIN_CLASS = np.arange(300)
WITHIN_CLASS[Y == 1] = np.flatnonzero(Y == 1)[::-1]


@pytest.mark.parametrize(
    "model", [forest(), bag(), bag(KNeighborsClassifier())], ids=str
)
@pytest.mark.parametrize(
    "rows",
    [
        (X[SHUFFLE], Y[SHUFFLE]),
        (X[WITHIN_CLASS], Y),
        (X, 1 - Y),
        (X3, Y),
        (X[:200], Y[:200]),
        (np.r_[X, X3], np.r_[Y, Y]),
    ],
    ids=["shuffled", "within a class", "flipped", "others", "fewer", "more"],
)
def test_other_rows_are_refused(model, rows):
    with pytest.raises(ValueError, match="very rows and labels"):
        certify(clone(model).fit(X, Y), *rows)


class Balanced(RandomForestClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (forest(bootstrap=False), "every voter has seen every row"),
        (ExtraTreesClassifier(3), "bootstrap=True"),
        (bag(bootstrap=False), "every voter has seen every row"),
        (forest(class_weight="balanced"), "balanced_subsample"),
        (forest(class_weight={0: 1, 1: 5}), "balanced_subsample"),
        (bag(SVC()), "make_pipeline\\(SVC"),
        (bag(GaussianNB()), "weight zero"),
        (bag(SVC(kernel=rbf_kernel, gamma="auto")), "weight zero"),
        (bag(DecisionTreeClassifier(class_weight="balanced")), "weight zero"),
        (bag(forest()), "weight zero"),
        (bag(FrozenEstimator(forest().fit(X, Y))), "fitted beforehand"),
        (bag(make_pipeline(FunctionTransformer(scale), GaussianNB())), "row alone"),
        (Balanced(3), "not scikit-learn's own"),
        (make_pipeline(StandardScaler(), forest()), "StandardScaler"),
    ],
)
def test_voters_that_may_have_seen_their_rows_are_refused(model, message):
    with pytest.raises(ValueError, match=f"{message}.*certify_holdout"):
        certify(model.fit(X, Y), X, Y)


@pytest.mark.parametrize("model", [forest(), bag(), bag(SVC(gamma=0.1))], ids=str)
def test_weighted_fits_are_refused(model):
    with pytest.raises(ValueError, match="without sample_weight"):
        certify(clone(model).fit(X, Y, sample_weight=1.0 + Y), X, Y)


def test_weights_that_are_routed_into_a_pipeline_are_refused():
    with config_context(enable_metadata_routing=True):
        stump = DecisionTreeClassifier(max_depth=1).set_fit_request(sample_weight=True)
        model = bag(make_pipeline(SelectKBest(k=1), stump)).fit(X, Y)
    with pytest.raises(ValueError, match="weight zero"):
        certify(model, X, Y)


def test_under_routing_a_tree_may_lack_a_class():
    y = np.r_[0, 1 + Y[1:]]
    with config_context(enable_metadata_routing=True):
        model = BaggingClassifier(random_state=0).fit(X, y)
        assert min(len(tree.classes_) for tree in model.estimators_) == 2
        assert certify(model, X, y).risk_bound < 0.7


def test_the_voters_are_checked_and_not_their_template():
    model = bag(SVC()).fit(X, Y).set_params(estimator__gamma=0.1)
    with pytest.raises(ValueError, match="weight zero"):
        certify(model, X, Y)


def test_single_precision_and_learners_that_cannot_route_are_taken():
    rows, y = load_breast_cancer(return_X_y=True)
    rows = rows.astype(np.float32)
    for learner in GaussianNB(), AdaBoostClassifier(n_estimators=2):
        assert certify(bag(make_pipeline(learner)).fit(rows, y), rows, y).m > 150


def test_small_bags_are_refitted_until_the_rows_are_covered():
    model = BaggingClassifier(RidgeClassifier(), 20, max_samples=0.1, random_state=0)
    draws = model.fit(X, Y).estimators_samples_
    y, row = Y.copy(), np.setdiff1d(draws[8], np.concatenate(draws[:8]))[0]
    y[row] = 1 - y[row]
    with pytest.raises(ValueError, match="voter 8 is not"):
        certify(model, X, y)


@pytest.mark.parametrize("model", [forest(), ACCEPTED[3], bag()], ids=type)
def test_gaps_need_a_recent_scikit_learn(model, monkeypatch):
    rows = np.where(np.abs(X) > 2.5, np.nan, X3)
    fitted = clone(model).fit(rows, Y3)
    if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 9):
        assert certify(fitted, rows, Y3).m > 80
    monkeypatch.setattr(sklearn, "__version__", "1.8.0")
    with pytest.raises(ValueError, match="Upgrade"):
        certify(fitted, rows, Y3)


def test_ensembles_that_were_changed_after_their_fit_are_refused():
    pruned = forest().fit(X, Y)
    pruned.estimators_ = pruned.estimators_[3:]
    for stated in 6, 3:
        with pytest.raises(ValueError, match="changed after its fit"):
            certify(pruned.set_params(n_estimators=stated), X, Y)
    staged = forest(warm_start=True).fit(X3, Y).set_params(n_estimators=9).fit(X, Y)
    with pytest.raises(ValueError, match="not the rows"):
        certify(staged, X, Y)
    staged = bag(warm_start=True).fit(X, Y).set_params(n_estimators=9).fit(X, Y)
    with pytest.raises(ValueError, match="warm start"):
        certify(staged, X, Y)


def test_bad_arguments():
    model = forest().fit(X, Y)
    for call, message in [
        (lambda: certify(model, X, Y, method="second"), "method must be one of"),
        (lambda: certify(model, X, Y, bound_on="gibbs", method="tandem"), "gibbs"),
        (lambda: certify(model, X, Y + 1), "the label 2"),
        (lambda: certify(model, X[:, :5], Y), "features"),
        (lambda: certify(forest().fit(X3, Y3), X3, Y3, method="c-bound"), "3 classes"),
        (lambda: certify(forest().fit(X, np.c_[Y, Y]), X, Y), "several targets"),
        (lambda: certify(LinearSVC().fit(X, Y), X, Y, method="tandem"), "for forests"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_with_no_overlap_the_tandem_bound_promises_nothing():
    model = forest(n_estimators=30).fit(X[:12], Y[:12])
    found = certify(model, X[:12], Y[:12], method="tandem")
    assert (found.m, found.risk_bound) == (0, 1) and found.verify()


def test_copied_rows_withdraw_the_certificate():
    rows, y = np.repeat(X3, 3, axis=0), np.repeat(Y3, 3)
    with pytest.warns(UserWarning, match="withdrawn"):
        assert certify(forest().fit(rows, y), rows, y).doubts


def test_a_report_does_not_call_the_tandem_loss_errors(tmp_path):
    figures = {"empirical_risk": 0.02, "m": 300, "delta": 0.05}
    certificate = Certificate.issue("tandem", **figures)
    write_report(certificate, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "two voters both get wrong" in page and "Errors seen" not in page
