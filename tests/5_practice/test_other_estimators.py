"""Every classifier of scikit-learn, and XGBoost, inside our estimators."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import all_estimators
from xgboost import XGBClassifier

import pbgd_lit
from pbgd_lit import (
    CertifiedClassifier,
    LobagClassifier,
    binomial_bound,
    load_model,
    save_model,
)

rng = np.random.default_rng(0)
CODES = rng.integers(2, size=120)
X = (rng.integers(3, size=(120, 4)) + CODES[:, None]).astype(float)
X[-1] = X.max()
Y = np.array(["no", "yes"], dtype=object)[CODES]
MEMBERS = [("a", LogisticRegression()), ("b", GaussianNB())]
SMALL = {"n_estimators": 5, "max_iter": 30, "Cs": 2, "min_categories": 5, "radius": 9.0}
FOR_SEVERAL_OUTPUTS = ("ClassifierChain", "MultiOutputClassifier")


def make(kind):
    parameters = inspect.signature(kind).parameters
    options = {name: value for name, value in SMALL.items() if name in parameters}
    if "estimators" in parameters:
        options["estimators"] = MEMBERS
    inner = parameters.get("estimator")
    if inner and (inner.default is inner.empty or "SelfTraining" in kind.__name__):
        options["estimator"] = LogisticRegression()
    elif (older := parameters.get("base_estimator")) and older.default is older.empty:
        options["base_estimator"] = LogisticRegression()
    return kind(**options)


def fit(estimator, X=X, y=Y, groups=None, **options):
    return CertifiedClassifier(estimator, random_state=0, **options).fit(X, y, groups)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    "kind",
    [k for name, k in all_estimators("classifier") if name not in FOR_SEVERAL_OUTPUTS],
)
def test_every_classifier_is_certified_or_says_what_to_change(
    kind, class_weight, routing
):
    with config_context(enable_metadata_routing=routing):
        try:
            model = fit(make(kind), class_weight=class_weight)
        except ValueError as error:
            assert class_weight and "set class_weight on the classifier" in str(error)
            assert "sample_weight" not in inspect.signature(kind.fit).parameters
            return
    held = model.holdout_rows_
    # Row by row, since scikit-learn's own estimators are trusted without a probe.
    errors = sum(model.predict(X[[row]])[0] != Y[row] for row in held[:6])
    errors += np.sum(model.predict(X[held[6:]]) != Y[held[6:]])
    assert model.certificate_.risk_bound == pytest.approx(binomial_bound(errors, 60))


@pytest.mark.parametrize("name", FOR_SEVERAL_OUTPUTS)
def test_a_classifier_of_several_outputs_is_refused(name):
    with pytest.raises((ValueError, TypeError), match="one label"):
        fit(make(dict(all_estimators("classifier"))[name]))


def test_every_regressor_is_refused():
    for _, kind in all_estimators("regressor"):
        for estimator in make(kind), make_pipeline(StandardScaler(), make(kind)):
            with pytest.raises(ValueError, match="must be a classifier"):
                fit(estimator, y=CODES)
            with pytest.raises(ValueError, match="must be a classifier"):
                LobagClassifier(estimator).fit(X, CODES)


RARE = (rng.random(600) < 0.1).astype(int)
ROWS = rng.normal(size=(600, 2)) + 0.8 * RARE[:, None]
SCALED = make_pipeline(StandardScaler(), LogisticRegression())
WRAPPERS = [
    SCALED,
    VotingClassifier(MEMBERS),
    VotingClassifier([("a", SCALED), ("b", GaussianNB())], voting="soft"),
    StackingClassifier(MEMBERS),
    StackingClassifier([("a", SCALED)]),
    CalibratedClassifierCV(LogisticRegression()),
    CalibratedClassifierCV(SCALED),
    FixedThresholdClassifier(LogisticRegression()),
    FixedThresholdClassifier(SCALED),
    GridSearchCV(SCALED, {"logisticregression__C": [1, 2]}, scoring="recall"),
    GridSearchCV(VotingClassifier(MEMBERS), {}),
    make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=5)),
    XGBClassifier(n_estimators=5, max_depth=1),
]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("estimator", WRAPPERS, ids=lambda e: type(e).__name__)
def test_weights_reach_the_classifier_inside(estimator, routing):
    with config_context(enable_metadata_routing=routing):
        plain, balanced = (
            fit(estimator, ROWS, RARE, class_weight=w).predict(ROWS[RARE == 1]).mean()
            for w in (None, "balanced")
        )
    assert balanced > plain + 0.25


def test_weights_under_a_tuned_threshold_and_where_they_cannot_go():
    tuned = fit(TunedThresholdClassifierCV(SCALED), ROWS, RARE, class_weight="balanced")
    assert tuned.predict_proba(ROWS)[:, 1].mean() > 0.3
    vote = VotingClassifier(
        [("a", KNeighborsClassifier()), ("b", KNeighborsClassifier(3))]
    )
    with pytest.raises(ValueError, match="set class_weight on the classifier"):
        fit(vote, class_weight="balanced")


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        SCALED,
        AdaBoostClassifier(n_estimators=5),
        GridSearchCV(SCALED, {}, cv=GroupKFold(2)),
        TunedThresholdClassifierCV(SCALED, cv=GroupKFold(2)),
        CalibratedClassifierCV(LogisticRegression(), cv=GroupKFold(2)),
        make_pipeline(StandardScaler(), GridSearchCV(SVC(), {}, cv=GroupKFold(2))),
    ],
)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_groups_with_routing_on(estimator, class_weight):
    groups = np.arange(120) // 2
    expected = fit(estimator, groups=groups, class_weight=class_weight).certificate_
    with config_context(enable_metadata_routing=True):
        model = fit(estimator, groups=groups, class_weight=class_weight)
        asking = clone(model).set_fit_request(groups=True)
        folds = cross_validate(
            asking, X, Y, params={"groups": groups}, cv=2, return_estimator=True
        )
    assert model.certificate_ == expected
    assert folds["estimator"][0].certificate_.method == "group-gaffke"


def test_a_search_over_a_pipeline_is_scored_when_weights_are_routed():
    grid = {"logisticregression__C": [1e-9, 1]}
    search = GridSearchCV(SCALED, grid, error_score="raise")
    with config_context(enable_metadata_routing=True):
        routed = fit(search, class_weight="balanced").estimator_.cv_results_
    plain = fit(search, class_weight="balanced").estimator_.cv_results_
    assert np.allclose(routed["mean_test_score"], plain["mean_test_score"])


def test_a_user_s_own_request_is_kept():
    with config_context(enable_metadata_routing=True):
        members = [
            ("a", LogisticRegression().set_fit_request(sample_weight=False)),
            MEMBERS[1],
        ]
        model = fit(VotingClassifier(members), ROWS, RARE, class_weight="balanced")
    unweighted, weighted = model.estimator_.estimators_
    assert unweighted.predict(ROWS).mean() < 0.1 < 0.3 < weighted.predict(ROWS).mean()


@pytest.mark.parametrize("names", [(0, 1, 2), ("a", "b", "c")])
@pytest.mark.parametrize("searched", [False, True])
def test_xgboost_with_a_class_that_the_training_part_lacks(names, searched):
    booster, codes = XGBClassifier(n_estimators=5), 2 * CODES
    codes[fit(None).holdout_rows_[:2]] = 1
    y = np.array(names)[codes]
    model = fit(GridSearchCV(booster, {}, cv=2) if searched else booster, y=y)
    assert set(model.predict(X)) == {names[0], names[2]} and model.score(X, y) > 0.7
    assert not model.predict_proba(X)[:, 1].any()
    assert f"without any row of '{names[1]}'" in model.certificate_.notes[1]
    lobag = LobagClassifier(booster, n_estimators=20, random_state=0).fit(X, y)
    assert lobag.score(X, y) > 0.7


def test_a_stack_is_bagged_and_a_routed_model_is_saved(tmp_path):
    stack = StackingClassifier(MEMBERS[1:], cv=2)
    assert (
        LobagClassifier(stack, n_estimators=20, random_state=0).fit(X, Y).score(X, Y)
        > 0.7
    )
    model = fit(FixedThresholdClassifier(SCALED), class_weight="balanced")
    save_model(model, tmp_path / "m")
    assert np.array_equal(load_model(tmp_path / "m").predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [k for _, k in all_estimators("transformer")])
def test_the_probe_accuses_no_transformer_of_scikit_learn(kind):
    try:
        steps = make(kind), FunctionTransformer(lambda X: X), LogisticRegression()
        pipeline = make_pipeline(*steps)
        clone(pipeline).fit(X[:60] + 1, CODES[:60]).predict(X[60:] + 1)
    except Exception:
        return pytest.skip("it does not take this table")
    assert fit(pipeline, X + 1, CODES).certificate_.verify()


@pytest.mark.parametrize("gamma", [1e-8, 1e-6, "auto"])
def test_lobag_ends_on_a_huge_kernel_with_three_classes(gamma):
    rows, labels = ROWS[:60] + np.array([1e5, 0]), np.arange(60) % 3
    svm = SVC(kernel="poly", degree=8, gamma=gamma)
    model = LobagClassifier(svm, n_estimators=20, preprocessor=None, random_state=0)
    with pytest.warns(ConvergenceWarning):
        assert model.fit(rows, labels).certificate_.verify()


def test_the_package_uses_no_private_name_of_another_library():
    nodes = [
        node
        for path in Path(pbgd_lit.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
    ]
    imported = [
        part
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for part in [*(node.module or "").split("."), *(a.name for a in node.names)]
    ]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    ours = {a.attr for a in attributes if getattr(a.value, "id", "") == "self"}
    used = {*imported, *(a.attr for a in attributes)} - ours - {"_replace", "_asdict"}
    assert [n for n in used if n.startswith("_") and not n.startswith("__")] == []
