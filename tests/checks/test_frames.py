"""polars frames and Arrow tables behave as pandas frames do."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, scale

from pbgd_lit import (
    PBGD1,
    PBGD2,
    CertifiedClassifier,
    LobagClassifier,
    SelfCertifiedClassifier,
    bias_variance,
    certify,
    certify_holdout,
)

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": rng.normal(size=150),
        "age": rng.normal(50, 10, 150).round(),
        "ward": rng.choice(["east", "west"], 150),
        "kind": pd.Categorical(rng.choice(["a", "b", "c"], 150)),
        "seen": rng.random(150) < 0.5,
        "born": pd.to_datetime(rng.integers(9000, size=150), unit="D"),
    }
)
X.loc[::9, "age"], X.loc[::11, "ward"] = np.nan, None
y = np.where(X["size"] + (X.kind == "a") + rng.normal(0, 0.5, 150) > 0, "yes", "no")
NUMBERS = X[["size", "age"]].fillna(50)
BY_NAME = make_column_transformer(
    (StandardScaler(), ["size"]), (OneHotEncoder(), ["kind"])
)
MODELS = [
    CertifiedClassifier(),
    CertifiedClassifier(make_pipeline(BY_NAME, LogisticRegression())),
    PBGD1(kernel="linear"),
    SelfCertifiedClassifier("linear", preprocessor=BY_NAME),
    PBGD2(gamma=0.1, preprocessor=BY_NAME),
    LobagClassifier(param_grid={"C": [1]}, n_estimators=25),
    LobagClassifier(make_pipeline(BY_NAME, LogisticRegression()), n_estimators=25),
]


@pytest.fixture(params=["pandas", "polars", "arrow"])
def form(request):
    return {
        "pandas": pd.DataFrame,
        "polars": pl.from_pandas,
        "arrow": pa.Table.from_pandas,
    }[request.param]


@pytest.mark.parametrize("model", MODELS)
def test_any_frame_gives_the_same_model_and_is_matched_by_name(model, form):
    passed_on = model is MODELS[1] and form is not pd.DataFrame
    if passed_on and sklearn.__version__.startswith("1.6."):
        pytest.skip("its ColumnTransformer cannot name these frames' columns")
    expected, other = (
        clone(model).set_params(random_state=0).fit(table, y) for table in (X, form(X))
    )
    assert other.certificate_.risk_bound == pytest.approx(
        expected.certificate_.risk_bound
    )
    assert list(other.feature_names_in_) == list(X)
    for fitted in expected, other:
        for table in X, X[X.columns[::-1]]:
            assert np.array_equal(fitted.predict(form(table)), expected.predict(X))
    with pytest.raises(ValueError, match="size"):
        other.predict(form(X.rename(columns={"size": "weight"})))


def test_the_functions(form):
    model, turned = LogisticRegression().fit(NUMBERS, y), form(NUMBERS[["age", "size"]])
    assert certify(model, turned, y) == certify(model, NUMBERS, y)
    assert certify_holdout(model, turned, y) == certify_holdout(model, NUMBERS, y)
    first, second = (
        bias_variance(model, table, y, n_rounds=25, random_state=0)
        for table in (NUMBERS, form(NUMBERS))
    )
    assert first.bias == second.bias


@pytest.mark.parametrize(
    "column", [pl.Series, pa.array, lambda v: pa.chunked_array([v])]
)
def test_labels_and_groups_as_columns(column):
    groups, model = np.arange(150) // 3, CertifiedClassifier(random_state=0)
    expected = model.fit(X, y, groups).certificate_
    assert model.fit(X, column(y.tolist()), column(groups)).certificate_ == expected


def test_scaling_is_noticed_in_any_frame(form):
    with pytest.warns(UserWarning, match="scaled on all its rows"):
        CertifiedClassifier(LogisticRegression()).fit(form(NUMBERS.apply(scale)), y)


def test_decimals_are_numbers_and_a_lazy_frame_is_named():
    prices = pl.DataFrame({"price": [Decimal(f"{v:.2f}") for v in X["size"]]})
    model = CertifiedClassifier(random_state=0).fit(prices, y)
    assert list(model.estimator_.preprocessor_.numeric_) == [0]
    with pytest.raises(TypeError, match="Collect it"):
        model.fit(prices.lazy(), y)


def test_polars_needs_no_pyarrow():
    code = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import polars as pl; from pbgd_lit.checks.inputs import as_table\n"
        "table = as_table(pl.DataFrame({'a': ['x', None], 'b': [1, None]}))\n"
        "print(table.isna().sum().sum())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2\n"
