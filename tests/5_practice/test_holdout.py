from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import confusion_matrix

from pbgd_lit import Certificate, binomial_bound, certify_holdout
from pbgd_lit.checks.doubts import one_row_each
from pbgd_lit.practice.planning import rows_needed


def echo(classes=None):
    """A model that predicts whatever it is given."""
    known = {} if classes is None else {"classes_": np.array(classes)}
    return SimpleNamespace(predict=np.asarray, **known)


def test_bounds_are_clopper_pearson_limits_of_the_confusion_matrix():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    predicted = np.where(rng.random(300) < 0.7, y, rng.integers(3, size=300))
    certificate = certify_holdout(echo([0, 1, 2]), predicted, y, 0.1)
    table = confusion_matrix(y, predicted)
    errors = 300 - table.trace()
    assert certificate.risk_bound == pytest.approx(
        beta.ppf(0.9, errors + 1, 300 - errors)
    )
    assert certificate.baseline_error == pytest.approx(1 - table.sum(1).max() / 300)
    assert len(certificate.class_bounds) == 6
    for bound in certificate.class_bounds:
        c = int(bound.label)
        hits, m = table[c, c], table.sum(int(bound.measure == "recall"))[c]
        assert (bound.hits, bound.m) == (hits, m)
        assert bound.lower_bound == pytest.approx(beta.ppf(0.1 / 6, hits, m - hits + 1))
    assert Certificate.from_json(certificate.to_json()).verify()


def test_recall_shares_ignore_predictions_and_precision_shares_ignore_labels():
    def shares(predicted, y, measure):
        bounds = certify_holdout(echo(), predicted, y).class_bounds
        return {b.label: b.delta for b in bounds if b.measure == measure and b.m}

    few, many = [0, 0, 1, 1], [0, 1, 2, 3]
    assert shares(few, few, "recall") == shares(many, few, "recall")
    assert shares(few, few, "precision") == shares(few, many, "precision")
    assert certify_holdout(echo(), few, many).verify()


def test_missed_and_unknown_classes_are_named_and_count_as_errors():
    certificate = certify_holdout(echo(["a", "b"]), ["a"] * 4, ["a", "a", "b", "c"])
    assert certificate.empirical_risk == 0.5
    assert "never predicts 'b', 'c'" in certificate.notes[0]
    assert "without any row of 'c'" in certificate.notes[1]
    assert not certify_holdout(echo([0, 1]), [0, 1], [0, 1]).notes


@pytest.mark.parametrize(
    "y",
    [[True, False, True], [1.0, 0.0, 1.0], pd.Series([1, 0, 1], [7, 3, 5], "Int64")],
)
def test_equal_numbers_are_one_class(y):
    certificate = certify_holdout(echo([0, 1]), [1, 0, 0], y)
    assert certificate.empirical_risk == pytest.approx(1 / 3)
    assert [b.m for b in certificate.class_bounds] == [1, 2, 2, 1]


def test_held_out_rows_may_have_one_class():
    assert certify_holdout(
        echo([0, 1]), [0] * 10, [0] * 10
    ).risk_bound == pytest.approx(1 - 0.05**0.1)
    assert certify_holdout(echo(), [0] * 10, [1] * 10).risk_bound == 1


def test_groups_count_once_each_however_many_rows_they_have():
    groups = ["big"] * 90 + list("abcdefghi")
    y = np.r_[np.ones(45, int), np.zeros(54, int)]
    certificate = certify_holdout(echo([0, 1]), np.zeros(99, int), y, groups=groups)
    assert (certificate.method, certificate.m) == ("group-gaffke", 10)
    assert certificate.empirical_risk == pytest.approx(0.05)
    assert certificate.baseline_error == pytest.approx(0.05)
    weights = np.random.default_rng(0).dirichlet([1, 1, 9], 200_000)
    sampled = np.quantile(weights @ [1, 0.5, 0], 0.95)
    assert certificate.risk_bound == pytest.approx(sampled, abs=0.003)
    assert [b.m for b in certificate.class_bounds if b.measure == "recall"] == [10, 1]
    assert certificate.verify()


def test_each_row_of_a_group_is_equally_likely_to_be_drawn():
    groups, rng = np.array([1, 0, 1, 1, 2, 0]), np.random.default_rng(0)
    drawn = np.concatenate([one_row_each(groups, rng) for _ in range(3000)])
    assert np.bincount(drawn) / 3000 == pytest.approx(
        1 / np.bincount(groups)[groups], abs=0.03
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": ["0", "1"]}, "none of the model's classes"),
        ({"y": ["0", "1"], "model": echo()}, "none of the model's classes"),
        ({"y": [0, 1, 1]}, "inconsistent numbers"),
        ({"y": [0, np.nan]}, "no label"),
        ({"y": [0, 0.5]}, "fractions"),
        ({"X": [], "y": []}, "empty"),
        ({"X": [[0, 1], [1, 0]]}, "one class a row"),
        ({"delta": 0}, "delta"),
        ({"delta": [0.1, 0.2]}, "one number"),
        ({"groups": [1]}, "one group for each"),
        ({"groups": ["a", None]}, "gap at row 1"),
        ({"model": "forest"}, "predict method"),
        (
            {"model": LinearRegression().fit([[0], [1]], [0.2, 0.7]), "X": [[0], [1]]},
            "Only a classifier",
        ),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        certify_holdout(**{"model": echo([0, 1]), "X": [0, 1], "y": [0, 1]} | arguments)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        certify_holdout(LogisticRegression(), [[0], [1]], [0, 1])


@pytest.mark.parametrize(
    ("target", "error", "delta", "power"),
    [
        (0.05, 0, 0.05, 0.8),
        (0.2, 0.1, 0.05, 0.8),
        (0.5, 0.4, 0.1, 0.5),
        (0.5, 0, 0.25, 0.9),
        (0.9, 0.7, 0.01, 0.95),
    ],
)
def test_rows_needed_is_the_first_size_that_a_search_finds(target, error, delta, power):
    def chance(n):
        counts = np.arange(n + 1)
        return binom.pmf(counts, n, error)[
            binomial_bound(counts, n, delta) <= target
        ].sum()

    first = next(n for n in range(1, 500) if chance(n) >= power)
    assert rows_needed(target, error, delta, power=power) == first


def test_rows_needed_approaches_the_normal_formula():
    normal = (
        (1.6449 * np.sqrt(0.1 * 0.9) + 0.8416 * np.sqrt(0.099 * 0.901)) / 0.001
    ) ** 2
    assert rows_needed(0.1, 0.099) == pytest.approx(normal, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.1, 0.1), "below target"),
        ((0, 0), "target"),
        ((np.nan,), "target"),
        ((0.1, -1), "expected_error"),
        ((0.1, 0.1 - 1e-9), "billions"),
    ],
)
def test_impossible_plans_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        rows_needed(*arguments)
