from collections import Counter
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import binomtest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from pbgd_lit import bias_variance, decompose, mcnemar
from pbgd_lit.bagging.comparing import significantly_better, win_tie_loss


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    return rng.normal(size=(60, 3)) + y[:, None], y


def by_definition(votes, label):
    counts = Counter(votes)
    main = max(counts, key=lambda k: (counts[k], k != label))
    variance = np.mean(votes != main)
    error = np.mean(votes != label)
    if main == label:
        return [error, 0, variance, variance, 0]
    return [error, 1, variance, 0, np.mean(votes == label)]


@pytest.mark.parametrize("seed", range(25))
def test_terms_follow_their_definitions_and_add_up(seed):
    rng = np.random.default_rng(seed)
    n_classes, n_models = rng.integers(2, 6), rng.integers(1, 9)
    votes = rng.integers(n_classes, size=(n_models, 30))
    y, mask = rng.integers(n_classes, size=30), rng.random(votes.shape) < 0.6
    mask[0] = True
    d = decompose(votes, y, mask)
    expected = [by_definition(votes[mask[:, i], i], y[i]) for i in range(30)]
    np.testing.assert_allclose(d.per_row, expected, atol=1e-15)
    total = d.bias + d.unbiased_variance - d.biased_variance
    assert d.error == pytest.approx(total, abs=1e-14)


def test_one_right_vote_in_three():
    d = decompose([[-1], [-1], [1]], [1])
    terms = d.error, d.bias, d.unbiased_variance, d.biased_variance
    assert terms == pytest.approx((2 / 3, 1, 0, 1 / 3))
    assert d.noise is None


def test_masked_entries_may_be_anything_and_unscored_rows_are_counted():
    y = pd.Series(["a", "b", "a"], index=[7, 5, 3])
    votes = [["a", None, "b"], [None, None, "b"]]
    with pytest.warns(UserWarning, match="1 of 3 rows"):
        d = decompose(votes, y, pd.notna(np.array(votes)))
    assert d.bias == 0.5
    assert d.per_row.bias[3] == 1
    assert d.per_row.loc[5].isna().all()


def test_labels_match_across_number_types():
    assert decompose([[1.0, 0.0]], [True, False]).error == 0


def test_squared_loss_by_hand():
    d = decompose([[1.0], [3.0]], [5.0], loss="squared", truth=[4.5])
    assert (d.error, d.bias, d.variance, d.noise) == (10, 6.25, 1, 0.25)
    assert decompose([[1.0], [3.0]], [5.0], loss="squared").bias == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 0], [1, 0]), "models, rows"),
        (([[1, 0, 1]], [1, 0]), "models, rows"),
        (([[0.3, 0.9]], [1, 0]), "not scores"),
        (([["1", "0"]], [1, 0]), "mix text and numbers"),
        (([[1, np.nan]], [1, 0]), "missing label"),
        (([[1, 0]], [1, 0], [[2, 0]]), "mask"),
        (([[1, 0]], [1, 0], [[0, 0]]), "No row"),
        (([[1, 0]], [1, 0], None, "hinge"), "loss"),
        (([[1, np.inf]], [1, 0], None, "squared"), "infinity"),
    ],
)
def test_decompose_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        decompose(*arguments)


def test_bootstrap_variance_of_a_mean_has_its_closed_form(rows):
    X, y = rows[0], rows[0][:, 0]
    d = bias_variance(DummyRegressor(), X, y, X, y, 1000, "squared", random_state=0)
    assert d.variance == pytest.approx(y.var() / len(y), rel=0.15)


def test_out_of_bag_rows_are_unseen():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 2)), rng.integers(2, size=400)
    d = bias_variance(KNeighborsClassifier(1), X, y, n_rounds=30, random_state=0)
    assert d.error == pytest.approx(0.5, abs=0.08)


def test_every_form_of_input_gives_one_answer(rows):
    X, y = rows
    index = np.arange(60)[::-1]
    words = pd.Series(np.array(["no", "yes"])[y], index)
    forms = [
        (SVC(kernel="linear"), X, y),
        (SVC(kernel="linear"), sparse.coo_matrix(X), y),
        (SVC(kernel="precomputed"), X @ X.T, y),
        (SVC(kernel="linear"), pd.DataFrame(X, index), words),
    ]
    results = [bias_variance(*form, n_rounds=25, random_state=0) for form in forms]
    for result in results[1:]:
        np.testing.assert_allclose(result.per_row, results[0].per_row)
    assert results[-1].per_row.index.tolist() == index.tolist()


def test_pipelines_get_their_raw_rows():
    y = np.arange(30) % 3
    words = np.array(["red", "green", "blue"])[y].tolist()
    encode = make_column_transformer((OneHotEncoder(), ["colour"]))
    for model, X in [
        (
            make_pipeline(encode, DecisionTreeClassifier()),
            pd.DataFrame({"colour": words}),
        ),
        (make_pipeline(CountVectorizer(), MultinomialNB()), words),
    ]:
        assert bias_variance(model, X, y, X, y, 5, random_state=0).bias == 0


def test_three_bags_on_thirty_rows(rows):
    X, y = rows[0][:30], rows[1][:30]
    with pytest.warns(UserWarning, match="of 30 rows are left out") as caught:
        d = bias_variance(LogisticRegression(), X, y, n_rounds=3, random_state=0)
    assert str(caught[0].message).startswith(f"{d.per_row.bias.isna().sum()} of")


def test_one_class_bootstraps_vote_for_their_class(rows):
    y = np.arange(20) == 0
    d = bias_variance(SVC(), rows[0][:20], y, n_rounds=30, random_state=0)
    assert d.per_row.error[0] == 1


def test_a_random_learner_repeats_with_any_n_jobs(rows):
    a, b = (
        bias_variance(
            ExtraTreeClassifier(), *rows, n_rounds=25, random_state=0, n_jobs=n
        )
        for n in (1, 2)
    )
    pd.testing.assert_frame_equal(a.per_row, b.per_row)


def test_bias_variance_refuses(rows):
    X, y = rows
    for arguments, message in [
        ((SVC(), X, y, X), "both X_test and y_test"),
        ((LinearRegression(), X, y), "loss='squared'"),
        ((SVC(), X, X[:, 0]), "Unknown label type"),
        ((SVC(), X, y[1:]), "inconsistent"),
        ((SVC(), X, y, None, None, 1), "n_rounds"),
    ]:
        with pytest.raises(ValueError, match=message):
            bias_variance(*arguments)


def disagreeing(a, b):
    """Labels and two predictions; only A errs on a rows, only B on b, both on one."""
    return [0] * (a + b + 2), [1] * a + [0] * b + [1, 0], [0] * a + [1] * b + [2, 0]


@pytest.mark.parametrize(("a", "b"), [(0, 6), (3, 3), (4, 3), (17, 5), (400, 470)])
def test_exact_mcnemar_is_a_binomial_test(a, b):
    result = mcnemar(*disagreeing(a, b))
    assert (result.only_a_wrong, result.only_b_wrong) == (a, b)
    assert result.statistic == min(a, b)
    assert result.pvalue == pytest.approx(binomtest(a, a + b).pvalue)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("count", [0, 3])
def test_no_difference_gives_p_one(count, exact):
    assert mcnemar(*disagreeing(count, count), exact=exact).pvalue == 1


def test_chi_squared_mcnemar_matches_agrestis_approval_table():
    result = mcnemar(*disagreeing(150, 86), exact=False)
    assert result.statistic == pytest.approx(16.818, abs=1e-3)
    assert result.pvalue == pytest.approx(4.115e-5, rel=1e-3)


def test_mcnemar_refuses_unequal_lengths():
    with pytest.raises(ValueError, match="shapes"):
        mcnemar([0, 1], [0, 1], [0])


def test_tail_inversion_is_disjoint_exact_intervals():
    intervals = np.array([binomtest(k, 40).proportion_ci() for k in range(41)])
    errors = np.arange(41)
    expected = intervals[:, 1, None] < intervals[:, 0]
    assert (significantly_better(errors[:, None], errors, 40) == expected).all()


def test_wins_depend_on_the_level():
    pvalue = 2 * (comb(8, 0) + comb(8, 1)) / 2**8
    table = pd.DataFrame(
        {"pair": "x", "only_a_wrong": [1, 7, 1], "only_b_wrong": [7, 1, 7]}
    )
    assert win_tie_loss(table, "pair", pvalue + 0.01).loc["x"].tolist() == [2, 0, 1]
    assert win_tie_loss(table, "pair", pvalue - 0.01).loc["x"].tolist() == [0, 3, 0]
