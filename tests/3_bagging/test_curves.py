import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from pbgd_lit import BiasVarianceDisplay, bias_variance, bias_variance_curve
from pbgd_lit.bagging.curves import training_sets

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4000, 2))
Y = (RNG.permutation(4000) < 1600).astype(int)  # 40% ones, whatever X is


def curve(model, rows=200, **options):
    options = {"n_rounds": 10, "random_state": 0} | options
    return bias_variance_curve(model, X[:rows], Y[:rows], **options)


def test_a_majority_guess_has_its_binomial_terms():
    table = curve(DummyClassifier(), 4000, train_sizes=[5, 15, 45], n_rounds=400).table
    strays = binom.sf(table.train_size // 2, table.train_size, 0.4)
    expected = {
        "error": 0.4 + 0.2 * strays,
        "bias": 0.4 + 0 * strays,
        "unbiased_variance": 0.6 * strays,
        "biased_variance": 0.4 * strays,
    }
    for term, truth in expected.items():
        np.testing.assert_allclose(table[term], truth, atol=0.025)


def test_a_nearest_neighbour_on_noise_has_its_known_terms():
    model = KNeighborsClassifier(1)
    row = curve(model, 4000, train_sizes=[10], n_rounds=300).table.iloc[0]
    found = row[["error", "bias", "unbiased_variance", "biased_variance"]]
    np.testing.assert_allclose(found, [0.48, 0.4, 0.24, 0.16], atol=0.02)


def test_a_mean_has_its_known_variance():
    options = {"train_sizes": [5, 20], "n_rounds": 400, "random_state": 0}
    table = bias_variance_curve(
        DummyRegressor(), X, X[:, 0], loss="squared", **options
    ).table
    np.testing.assert_allclose(table.variance, 1 / table.train_size, rtol=0.2)
    np.testing.assert_allclose(table.bias, 1, rtol=0.05)


def test_intervals_cover_the_true_error():
    rng, truth, covered = np.random.default_rng(0), 2 * 0.3 * 0.7, []
    for _ in range(40):
        rows, y = rng.normal(size=(200, 1)), rng.random(200) < 0.3
        table = bias_variance_curve(
            DecisionTreeClassifier(),
            rows,
            y,
            train_sizes=[30],
            n_rounds=10,
            random_state=0,
        ).table
        covered.append(abs(table.error[0] - truth) / table.error_se[0])
    assert np.mean(np.array(covered) < 2) >= 0.7 and np.median(covered) > 0.3


@pytest.mark.parametrize(
    ("n", "size"), [(40, 20), (41, 20), (50, 7), (45, 40), (99, 94)]
)
def test_training_sets_have_their_size_and_score_every_row(n, size):
    seen = training_sets(n, size, 10, np.random.default_rng(0))
    assert (seen.sum(axis=1) == size).all() and not seen.all(axis=0).any()


def test_advice_for_a_model_that_varies_and_one_that_is_biased():
    rows = np.random.default_rng(1).normal(size=(2000, 6))
    tree = DecisionTreeClassifier(splitter="random")
    found = bias_variance_curve(tree, rows, rows.sum(axis=1) > 0, random_state=0)
    assert [found.cause[0], found.more_rows[0], found.bagging[0]] == [
        "variance",
        "yes",
        "yes",
    ]
    y = rows[:, 0] + rows[:, 1] * rows[:, 2] > 0
    found = bias_variance_curve(GaussianNB(), rows, y, n_rounds=22, random_state=0)
    assert [found.cause[0], found.more_rows[0], found.bagging[0]] == [
        "bias",
        "no",
        "no",
    ]


def test_it_says_when_it_cannot_tell():
    assert "cannot tell" in curve(DecisionTreeClassifier(), 40).more_rows.text
    small = curve(GaussianNB(), train_sizes=[0.1])
    assert small.cause.verdict == "unclear" and "Add a size" in str(small)
    perfect = bias_variance_curve(
        DecisionTreeClassifier(), Y[:400, None], Y[:400], n_rounds=10, random_state=0
    )
    assert "never errs" in perfect.cause.text
    assert perfect.more_rows.verdict == perfect.bagging.verdict == "no"


def test_settings_share_their_training_sets_whatever_the_workers():
    tree = DecisionTreeClassifier()
    found = curve(tree, param_name="max_depth", param_range=[1, None, 1], n_jobs=2)
    assert found.table.max_depth.tolist() == [1, None, 1] and tree.max_depth is None
    alone = curve(DecisionTreeClassifier(max_depth=1), train_sizes=100).table
    assert found.table.error[0] == found.table.error[2] == alone.error[0]
    assert "lowest at max_depth=1" in str(found)


def test_labels_may_be_text():
    named = pd.Series(np.where(Y[:200], "b", "a"), index=np.arange(200)[::-1])
    found = bias_variance_curve(
        GaussianNB(), pd.DataFrame(X[:200]), named, n_rounds=10, random_state=0
    )
    pd.testing.assert_frame_equal(found.table, curve(GaussianNB()).table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 30}, "at least 40 rows"),
        ({"train_sizes": [1.0]}, "train_sizes must"),
        ({"train_sizes": [200]}, "train_sizes must"),
        ({"train_sizes": ["half"]}, "train_sizes must"),
        ({"train_sizes": []}, "empty"),
        ({"param_name": "priors"}, "both"),
        ({"param_name": "priors", "param_range": []}, "param_range must"),
        ({"param_name": "depth", "param_range": [1]}, "depth"),
        (
            {"param_name": "priors", "param_range": [None], "train_sizes": [20, 40]},
            "one",
        ),
        ({"n_rounds": 3}, "n_rounds"),
        ({"loss": "hinge"}, "loss must"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        curve(GaussianNB(), **options)


def test_the_axis_names_the_loss():
    shown = BiasVarianceDisplay.from_curve(found := curve(GaussianNB())).ax_
    assert (shown.get_xlabel(), shown.get_ylabel()) == (
        "training rows",
        "share of rows",
    )
    np.testing.assert_array_equal(shown.lines[0].get_ydata(), found.table.error)
    shown = BiasVarianceDisplay.from_curve(curve(DummyRegressor(), loss="squared")).ax_
    assert shown.get_ylabel() == "squared error"
    assert [line.get_label() for line in shown.lines] == ["error", "bias", "variance"]
    terms = bias_variance(DummyRegressor(), X[:50], X[:50, 0], loss="squared").per_row
    by_hand = terms.mean().to_frame().T.assign(depth=1)
    assert BiasVarianceDisplay(by_hand, "depth").plot().ax_.get_ylabel() == "mean loss"
    plt.close("all")


def test_an_even_number_of_votes_does_not_raise_the_bias():
    coin = np.arange(1000) % 2
    for n_rounds in 20, 22:
        found = bias_variance_curve(
            KNeighborsClassifier(1),
            X[:1000],
            coin,
            train_sizes=0.5,
            n_rounds=n_rounds,
            random_state=0,
        )
        row = found.table.iloc[0]
        assert abs(row.net_variance) < 0.025 and "constant guess" in found.cause.text
        assert row.net_variance == pytest.approx(
            row.unbiased_variance - row.biased_variance
        )


def test_rounding_is_not_variance():
    y = 1e6 + X[:100] @ [1, 2]
    found = bias_variance_curve(
        LinearRegression(), X[:100], y, loss="squared", n_rounds=10
    )
    assert "never errs" in found.cause.text and found.bagging.verdict == "no"


def test_copies_and_too_few_rows_for_the_model_are_named():
    with pytest.warns(UserWarning, match="exactly 4 times.*flatter the curve"):
        bias_variance_curve(
            GaussianNB(), X[:100].repeat(4, 0), Y[:100].repeat(4), n_rounds=10
        )
    with pytest.raises(ValueError, match="12 rows; train_sizes"):
        curve(KNeighborsClassifier(25))
