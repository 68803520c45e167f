import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from pbgd_lit import CertifiedClassifier, certify_holdout
from pbgd_lit.tables.preprocessing import FROZEN_PART

X, y = make_classification(120, 5, random_state=0)


def fit(X=X, y=y, groups=None, **options):
    return CertifiedClassifier(**{"random_state": 0} | options).fit(X, y, groups)


# The checks standardise their data before they call fit.
@pytest.mark.filterwarnings("ignore:X seems to have been scaled")
@parametrize_with_checks(
    [CertifiedClassifier(), CertifiedClassifier(LogisticRegression())],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "copies change the split"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("groups", [None, np.arange(120) // 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_held_out_rows_have_no_part_in_the_model(groups, class_weight):
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(X[:, 0] > 0, "a", "b"))
    model = fit(table, y, groups, class_weight=class_weight)
    other, labels, held = table.copy(), y.copy(), model.holdout_rows_
    other.iloc[held, :5], other.iloc[held, 5], labels[held] = 1e6, "new", 1
    again = fit(other, labels, groups, class_weight=class_weight)
    assert np.array_equal(again.holdout_rows_, held)
    assert np.array_equal(
        again.decision_function(table), model.decision_function(table)
    )


def test_a_class_seen_only_in_held_out_rows_changes_no_prediction():
    model, labels = fit(), y + 1
    labels[model.holdout_rows_[:5]] = 0
    again = fit(y=labels)
    assert np.array_equal(again.predict(X), model.predict(X) + 1)
    assert np.array_equal(
        again.predict_proba(X), np.c_[np.zeros(120), model.predict_proba(X)]
    )
    assert np.array_equal(again.decision_function(X).argmax(axis=1), again.predict(X))
    assert "without any row of '0'" in again.certificate_.notes[1]


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 5}])
def test_the_certificate_is_that_of_predict_on_unweighted_rows(class_weight):
    model = fit(class_weight=class_weight, delta=0.1)
    held = model.holdout_rows_
    assert sorted([*held, *model.train_rows_]) == list(range(120))
    again = certify_holdout(model, X[held], y[held], 0.1)
    assert replace(model.certificate_, notes=()) == again
    assert pickle.loads(pickle.dumps(model)).certificate_.verify()


@pytest.mark.parametrize("names", [(-1, 1), (False, True), (2.0, 7.0), ("no", "yes")])
def test_the_form_of_the_labels_does_not_matter(names):
    model, plain = fit(y=np.array(names)[y]), fit()
    assert np.array_equal(model.predict(X), np.array(names)[plain.predict(X)])
    assert model.certificate_.risk_bound == plain.certificate_.risk_bound


def test_a_raw_table_with_text_gaps_and_a_shuffled_index():
    table = pd.DataFrame(
        {"size": X[:, 0], "colour": np.where(y, "red", "blue"), "same": 1}
    )
    table.loc[::7, "size"], table.loc[::11, "colour"] = np.nan, None
    table.index = np.random.default_rng(0).permutation(120)
    model = fit(table, pd.Series(y, table.index))
    assert model.certificate_.risk_bound < 0.2
    assert model.predict(table.assign(colour="green")).shape == (120,)


@pytest.mark.parametrize(
    "table",
    [np.zeros((120, 2)), np.repeat(X[:3], 40, axis=0), sparse.csr_array((120, 4))],
)
@pytest.mark.filterwarnings("error")
def test_useless_columns_give_a_certificate_that_says_so(table):
    model = fit(table)
    assert model.certificate_.vacuous
    assert np.isfinite(model.predict_proba(table)).all()


@pytest.mark.parametrize("estimator", [None, SVC()])
def test_a_training_part_with_one_class_gives_a_constant(estimator):
    labels = np.array(["usual"] * 120)
    labels[fit().holdout_rows_[0]] = "rare"
    model = fit(y=labels, estimator=estimator)
    assert set(model.predict(X)) == {"usual"}
    assert (model.decision_function(X) > 0).all()
    assert "never predicts 'rare'" in model.certificate_.notes[0]
    assert hasattr(model, "predict_proba") == (estimator is None)


def test_four_rows_promise_nothing():
    assert fit(X[:4], [0, 1, 0, 1]).certificate_.vacuous


@pytest.mark.parametrize(
    ("holdout", "rows"), [(0.25, 30), (17, 17), (1e-9, 1), (0.9999, 119)]
)
def test_holdout_is_a_share_or_a_count(holdout, rows):
    assert fit(holdout=holdout).certificate_.m == rows


def test_groups_stay_whole_and_reach_a_search_that_wants_them():
    groups = np.array([f"patient {i % 30}" for i in range(120)])
    search = GridSearchCV(SVC(), {"C": [1, 10]}, cv=GroupKFold(3))
    model = fit(groups=groups, estimator=search)
    assert not set(groups[model.train_rows_]) & set(groups[model.holdout_rows_])
    assert (model.certificate_.method, model.certificate_.m) == ("group-gaffke", 15)


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        GridSearchCV(
            make_pipeline(StandardScaler(), LogisticRegression()),
            {"logisticregression__C": [0.1]},
        ),
    ],
)
def test_balanced_weights_raise_the_rare_class_s_recall(estimator):
    rng = np.random.default_rng(0)
    rare = (rng.random(600) < 0.08).astype(int)
    rows = rng.normal(size=(600, 2)) + rare[:, None]
    plain, balanced = (
        fit(rows, rare, estimator=estimator, class_weight=w)
        .predict(rows)[rare == 1]
        .mean()
        for w in (None, "balanced")
    )
    assert balanced > plain + 0.3


def test_a_list_of_texts():
    texts = [
        ["awful dull", "fine great"][label] + f" film{i}" for i, label in enumerate(y)
    ]
    model = fit(texts, estimator=make_pipeline(CountVectorizer(), LogisticRegression()))
    assert model.certificate_.empirical_risk == 0
    assert list(model.predict(["great", "dull"])) == [1, 0]


def test_a_precomputed_kernel_gives_the_same_model():
    given, linear = (
        fit(X @ X.T, estimator=SVC(kernel="precomputed")),
        fit(estimator=SVC(kernel="linear")),
    )
    assert given.decision_function(X[:9] @ X.T) == pytest.approx(
        linear.decision_function(X[:9])
    )


def test_one_seed_fixes_everything():
    first, second = (fit(estimator=ExtraTreeClassifier()) for _ in range(2))
    assert np.array_equal(first.predict(X + 0.3), second.predict(X + 0.3))
    assert fit(n_jobs=2).decision_function(X) == pytest.approx(
        fit().decision_function(X)
    )


def test_scaling_before_the_split_is_warned_of():
    with pytest.warns(UserWarning, match="scaled on all its rows"):
        assert "voids" in fit(scale(X)).certificate_.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"holdout": bad}, "holdout must be")
            for bad in (0, 1.0, -3, True, "half", np.nan)
        ),
        ({"holdout": 120}, "at least 121 rows"),
        ({"groups": np.zeros(120)}, "at least 2 groups"),
        ({"delta": 2}, "delta"),
        ({"y": np.zeros(120)}, "one class"),
        ({"y": X[:, 0]}, "Unknown label type"),
        ({"X": np.where(X > 2, np.inf, X)}, "infinity"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"class_weight": {"1": 2}}, "among"),
        ({"class_weight": {1: -2}}, "positive"),
        (
            {"class_weight": "balanced", "estimator": KNeighborsClassifier()},
            "sample_weight",
        ),
        ({"estimator": SVC}, "must be a classifier"),
        ({"estimator": LinearRegression()}, "Only a classifier"),
        ({"estimator": FrozenEstimator(SVC().fit(X, y))}, "certify_holdout"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(**options)


def test_a_frozen_part_is_named_and_copied():
    scaler = StandardScaler().fit(X + 1)
    model = fit(estimator=make_pipeline(FrozenEstimator(scaler), SVC()))
    assert FROZEN_PART in model.certificate_.notes
    before = model.decision_function(X)
    scaler.fit(X * 100)
    assert np.array_equal(model.decision_function(X), before)


def test_a_weight_may_name_a_class_that_the_training_part_lacks():
    labels = y.copy()
    labels[fit().holdout_rows_[0]] = 2
    model = fit(y=labels, class_weight={2: 9})
    assert np.array_equal(model.predict(X), fit().predict(X))


def test_a_failed_refit_keeps_the_certified_model():
    model = fit()
    before = model.certificate_, model.predict(X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((120, 2), np.inf), y)
    assert model.certificate_ == before[0]
    assert np.array_equal(model.predict(X), before[1])
