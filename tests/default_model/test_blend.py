"""The blend of kernels, trees and a linear model."""

from zipfile import ZipFile

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import make_classification

from pbgd_lit import CertifiedClassifier, load_model, save_model
from pbgd_lit.default_model.blend import Blend
from pbgd_lit.default_model.candidates import deal_folds
from pbgd_lit.default_model.pooled import PooledKernels
from pbgd_lit.default_model.trees import tree_settings, trees_of


def mixed_table(n, seed):
    """Draw rows whose label needs a date, a word and a number."""
    rng = np.random.default_rng(seed)
    days, angry, size = (
        rng.integers(1000, size=n),
        rng.random(n) < 0.5,
        rng.normal(size=n),
    )
    filler = (" ".join(f"w{j}" for j in rng.integers(50, size=4)) for _ in range(n))
    table = pd.DataFrame(
        {
            "day": (np.datetime64("2020-01-01") + days).astype(str),
            "note": [
                f"{f} {'awful' if a else 'fine'}"
                for f, a in zip(filler, angry, strict=True)
            ],
            "size": size,
        }
    )
    return table, np.sum([days > 500, angry, size > 0], axis=0) >= 2


@pytest.fixture(scope="module")
def certified():
    return CertifiedClassifier(random_state=0).fit(*mixed_table(500, 0))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_arrays_predict_as_lightgbm_does(n_classes, form):
    Z, y = make_classification(
        400, 8, n_informative=4, n_classes=n_classes, random_state=0
    )
    Z = form(np.where(Z > -0.5, Z.round(1), 0))
    rows = lightgbm.Dataset(Z[:200], y[:200])
    booster = lightgbm.train(tree_settings(Z[:200], n_classes, 0), rows, 25)
    found = softmax(trees_of(booster).scores(Z), axis=1)
    assert np.allclose(found[:, 1] if n_classes == 2 else found, booster.predict(Z))


def test_folds_keep_groups_whole_and_validate_each_row_once():
    rng = np.random.default_rng(0)
    groups = rng.permutation(200) // 4
    folds = deal_folds(rng.integers(3, size=200), groups, rng.permutation(200))
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(200))
    assert not any(set(groups[rest]) & set(groups[held]) for rest, held in folds)


def test_dates_words_and_numbers_are_used_together(certified):
    # Without any one of the three, the best possible error is 25%.
    error = 1 - certified.score(*mixed_table(2000, 1))
    assert error < certified.certificate_.risk_bound < 0.1


def test_held_out_dates_and_words_have_no_part_in_the_model(certified):
    (table, y), held = mixed_table(500, 0), certified.holdout_rows_
    table.loc[held, ["day", "note"]] = "1999-12-31", "words never seen before"
    y[held] = ~y[held]
    again = CertifiedClassifier(random_state=0).fit(table, y)
    new, _ = mixed_table(50, 1)
    assert np.array_equal(again.predict_proba(new), certified.predict_proba(new))


def test_a_row_is_scored_alike_in_any_company(certified):
    new, _ = mixed_table(5, 1)
    alone = [certified.predict_proba(new[j : j + 1]) for j in range(5)]
    assert np.allclose(np.vstack(alone), certified.predict_proba(new))


@pytest.mark.parametrize("codes", [(False, True), (2**60 + 1, 2**60 + 2)])
def test_a_list_s_cells_do_not_change_with_their_company(codes):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    rows = [[codes[k] if j % 9 else "unknown", rng.normal()] for j, k in enumerate(y)]
    model = Blend(random_state=0).fit(rows, y)
    assert [model.predict([row])[0] for row in rows[1:9]] == y[1:9].tolist()


def test_rounding_breaks_no_tie():
    X = np.ones((30, 1))
    for rare in range(2, 14):
        y = np.arange(30) < rare
        model = Blend().fit(X, y, np.where(y, 1 / rare, 1 / (30 - rare)))
        assert not model.predict(X).any() and not model.predict(X[:1]).any()


def test_arrow_s_dates_in_pandas():
    table, y = mixed_table(60, 0)
    days = pd.to_datetime(table["day"])
    arrow, plain = (
        CertifiedClassifier(random_state=0).fit(column.to_frame(), y).certificate_
        for column in (days.dt.date.astype("date32[pyarrow]"), days)
    )
    assert arrow == plain


def test_a_saved_default_holds_no_other_library_s_model(certified, tmp_path):
    assert certified.estimator_.weights_["trees"] > 0
    save_model(certified, path := tmp_path / "model.skops")
    schema = ZipFile(path).read("schema.json").decode()
    assert '"sklearn' not in schema and '"lightgbm' not in schema
    new, _ = mixed_table(50, 1)
    assert np.array_equal(
        load_model(path).predict_proba(new), certified.predict_proba(new)
    )


def test_idle_columns_cost_the_blend_less_than_the_kernels():
    X = np.random.default_rng(0).normal(size=(1300, 60))
    y = np.hypot(X[:, 0], X[:, 1]) > 1.18
    blend, kernels = (
        1 - model(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:])
        for model in (Blend, PooledKernels)
    )
    assert blend < kernels / 2
