"""Models that a release stored with pickle or joblib predict as they did."""

import importlib
import pickle
from pathlib import Path

import joblib
import pandas as pd
import pytest

import pbgd_lit
from pbgd_lit import load_model, read_table, save_model
from pbgd_lit.plumbing.moves import MOVES

STORED = Path(__file__).parents[1] / "stored"
PICKLES = sorted(
    [*STORED.glob("*/pickles/*.pickle"), *STORED.glob("*/pickles/*.joblib")]
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)


@pytest.mark.parametrize("path", PICKLES, ids=lambda p: f"{p.parts[-3]}-{p.name}")
def test_a_stored_pickle_predicts_as_it_did(path, tmp_path):
    model, (X, _) = joblib.load(path), read_table(path.parents[1] / "rows.csv")
    if path.stem == "auto-svm":
        X = X[["dose", "age"]].fillna(0).set_axis(model.feature_names_in_, axis=1)
        twin = load_model(path.parents[1] / "auto-svm.skops")
        assert model.predict(X).tolist() == twin.predict(X).tolist()
        return
    if model.n_features_in_ != X.shape[1]:
        X = X[["dose", "age"]].fillna(0)
    expected = pd.read_csv(path.with_name("expected.csv"))
    save_model(model, tmp_path / "model")
    for copy in (
        model,
        pickle.loads(pickle.dumps(model)),
        load_model(tmp_path / "model"),
    ):
        assert copy.predict(X).tolist() == expected[path.stem].tolist()
        if hasattr(copy, "predict_proba"):
            scores = copy.predict_proba(X)[:, 1]
        else:
            scores = copy.decision_function(X)
        assert scores == pytest.approx(expected[f"{path.stem} score"], abs=1e-6)
        assert path.stem == "boost" or copy.certificate_.verify()


@pytest.mark.parametrize("old", MOVES)
def test_a_module_that_has_moved_imports_by_its_old_path(old):
    module = importlib.import_module(f"pbgd_lit.{old}")
    homes = [importlib.import_module(f"pbgd_lit.{new}") for new in MOVES[old].split()]
    for home in homes:
        assert all(hasattr(module, name) for name in home.__all__)
    assert not hasattr(module, "never_there")


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/imports.txt")), ids=lambda p: p.parts[-2]
)
def test_each_public_name_of_a_release_imports_from_where_it_was(path):
    for line in path.read_text("utf-8").splitlines():
        module, name = line.split()
        assert getattr(importlib.import_module(module), name) is getattr(pbgd_lit, name)
