"""The automatic preprocessor, and the warning about scaled rows."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from pbgd_lit.tables.preprocessing import (
    AutoPreprocessor,
    apply_preprocessor,
    preprocess_rows,
    warn_if_standardised,
)

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
UNIFORM = RNG.uniform(0, 9, (50, 3))


def test_plain_numbers_are_standardised():
    assert np.allclose(
        AutoPreprocessor().fit_transform(UNIFORM),
        StandardScaler().fit_transform(UNIFORM),
    )


def test_every_kind_of_column():
    table = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], dtype="Int64"),
            "flag": [True, False, True],
            "day": pd.to_datetime(["2020-01-01", None, "2020-01-03"], utc=True),
            "boxed": pd.Series([1, None, 3.0], dtype=object),
            "empty": np.nan,
            "grade": pd.Categorical([1, 2, None], categories=[1, 2, 9]),
        }
    )
    features = AutoPreprocessor().set_output(transform="pandas").fit_transform(table)
    rising = ["count", "boxed", "day_time", "day_day", "day_weekday"]
    assert np.allclose(features[rising].T, [-1, 0, 1])
    assert not features[["empty", "day_month", "day_hour"]].any(axis=None)
    # The unused category 9 came from other rows, so it gets no column.
    grades = features.filter(like="grade").to_numpy()
    assert grades.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %B %Y"])
def test_a_written_date_is_a_date_even_in_a_row_of_its_own(spelling):
    days = pd.DataFrame({"day": pd.date_range("2020-03-04", periods=40, freq="9D")})
    written = days.assign(day=days["day"].dt.strftime(spelling))
    fitted, expected = (
        AutoPreprocessor().fit(written),
        AutoPreprocessor().fit_transform(days),
    )
    assert np.array_equal(fitted.transform(written), expected)
    assert np.array_equal(fitted.transform(written[:1]), expected[:1])


def test_dates_under_a_run_of_words():
    days = pd.date_range("2020-03-04", periods=95).astype(str)
    with pytest.warns(UserWarning, match="'unknown', which is not a date"):
        fitted = AutoPreprocessor().fit(pd.DataFrame({"d": ["unknown"] * 5 + [*days]}))
    assert fitted.get_feature_names_out()[0] == "d_time"


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.decimal128(5, 2))])
def test_decimals_are_numbers(dtype):
    prices = pd.Series([Decimal("1.25"), None, Decimal("3.75")], dtype=dtype)
    assert AutoPreprocessor().fit_transform(prices.to_frame()).tolist() == [
        [-1],
        [0],
        [1],
    ]


def test_sentences_become_tf_idf():
    sentences = [
        "Rain, rain and wind",
        "No rain at all",
        "The wind fell off",
        "All is calm",
    ]
    expected = TfidfVectorizer().fit(sentences)
    fitted = AutoPreprocessor().fit(table := pd.DataFrame({"note": sentences}))
    names = [f"note_{word}" for word in expected.get_feature_names_out()]
    found = pd.DataFrame(
        fitted.transform(table).toarray(), columns=fitted.get_feature_names_out()
    )
    # Counts are damped, so the first row, which repeats a word, differs.
    assert np.allclose(found[names][1:], expected.transform(sentences[1:]).toarray())


def test_a_nearly_constant_column_stays_small():
    fitted = AutoPreprocessor().fit([[0, 5]] * 19 + [[1e-9, 5]])
    assert fitted.transform([[255, 255], [0, 4]])[:, 1].tolist() == [1, -1]
    assert fitted.transform([[255, 255]])[0, 0] == 4


def test_sparse_rows_stay_sparse_and_are_not_changed_in_place():
    X = sparse.csr_matrix([[2.0, 0, 0], [-4, 0, 8], [0, 3, 0]])
    features = AutoPreprocessor().fit(X[:2]).transform(X)
    assert features.toarray().tolist() == [[0.5, 0, 0], [-1, 0, 1], [0, 0.5, 0]]
    assert X.data.tolist() == [2, -4, 8, 3]


def test_an_entry_stored_in_two_parts_is_summed():
    X = sparse.csr_matrix(([1.0, 2.0], [0, 0], [0, 2]), shape=(1, 2))
    assert apply_preprocessor(None, X).data.tolist() == [3]


def test_blocks_give_the_same_rows():
    X, rows = RNG.normal(size=(20_000, 2)), np.arange(5, 19_000)
    fitted = AutoPreprocessor().fit(X[:5])
    assert np.array_equal(preprocess_rows(fitted, X, rows), fitted.transform(X[rows]))


@pytest.mark.parametrize(
    ("cell", "message"),
    [(np.inf, "'b' contains infinity"), ("12 kg", "'b' should hold numbers")],
)
def test_a_bad_cell_names_its_column(cell, message):
    fitted = AutoPreprocessor().fit(pd.DataFrame({"a": [1, 2], "b": [1, 2]}))
    with pytest.raises(ValueError, match=message):
        fitted.transform(pd.DataFrame({"a": [1], "b": [cell]}))


@pytest.mark.parametrize(
    "scaled",
    [
        StandardScaler().fit_transform(UNIFORM),
        StandardScaler().fit_transform(UNIFORM.astype(np.float32)),
        StandardScaler(with_mean=False).fit_transform(UNIFORM),
        MinMaxScaler().fit_transform(UNIFORM),
        pd.DataFrame((UNIFORM - UNIFORM.mean(0)) / UNIFORM.std(0, ddof=1)).assign(
            text="a"
        ),
    ],
)
def test_scaled_rows_are_noticed(scaled):
    with pytest.warns(UserWarning, match="voids.*preprocessor"):
        assert warn_if_standardised(scaled)


def test_honest_rows_are_not_accused():
    balanced = np.resize([-1.0, 1.0], (50, 1))
    for X in (
        load_breast_cancer().data,
        load_digits().data / 16,
        RNG.normal(size=(500, 300)),
        balanced,
    ):
        assert warn_if_standardised(X) == ()
