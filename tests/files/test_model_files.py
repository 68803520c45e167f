import io
import json
import pickle
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from pbgd_lit import (
    PBGD1,
    PBGD2,
    PBGD3,
    Certificate,
    CertifiedClassifier,
    LobagClassifier,
    StumpBoost,
    load_model,
    read_table,
    save_model,
)
from pbgd_lit.datasets import make_waveform
from pbgd_lit.files.archives import CLASSES, objects_in
from pbgd_lit.tools.cli import main

STORED = sorted(Path(__file__).parents[1].glob("stored/*/*.skops"))
X, y = make_waveform(60, random_state=0)
PRIOR = LogisticRegression().fit(*make_waveform(60, random_state=1))
MODELS = {
    "rbf": PBGD1(gamma=0.05),
    "prior": PBGD1(prior=FrozenEstimator(PRIOR)),
    "stumps": PBGD2(kernel="stumps"),
    "scaler": PBGD3(kernel="poly", gamma=0.05, C=1, preprocessor=StandardScaler()),
    "generator": PBGD1(kernel="linear", random_state=np.random.default_rng(0)),
    "boost": StumpBoost((-5, 10), n_rounds=5),
    "lobag": LobagClassifier(SVC(), {"C": [1, 10]}, n_estimators=25),
    "lobag of others": LobagClassifier(GaussianNB(), {}, n_estimators=25),
    "search": CertifiedClassifier(
        GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 10]}, cv=2),
        random_state=0,
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skops"


@pytest.fixture
def model():
    return PBGD1(kernel="linear", random_state=0).fit(X, y)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_the_same(name, path):
    model = MODELS[name].fit(X, y)
    save_model(model, path)
    again = load_model(path)
    new_rows, _ = make_waveform(200, random_state=2)
    assert np.array_equal(again.predict(new_rows), model.predict(new_rows))
    assert getattr(again, "certificate_", None) == getattr(model, "certificate_", None)


@pytest.mark.parametrize("model", [CertifiedClassifier(), PBGD1(gamma=0.05)])
def test_sparse_rows_and_boolean_labels(model, path):
    rows = sparse.csr_array(X * (X > 1))
    save_model(model.fit(rows, y > 0), path)
    assert load_model(path).predict(rows).tolist() == model.predict(rows).tolist()


def test_every_method_has_a_stored_model():
    methods = {path.stem.split("-")[0] for path in STORED}
    assert methods == {"auto", "pbgd1", "pbgd2", "pbgd3", "lobag"}


@pytest.mark.parametrize("stored", STORED, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_files_of_every_release_still_open(stored, capsys):
    name, rows = stored.stem, stored.with_name("rows." + stored.stem.split("-")[1])
    model = load_model(stored)
    certificate = Certificate.from_json(stored.with_suffix(".json").read_text())
    assert certificate.verify() and certificate == model.certificate_
    expected = pd.read_csv(stored.with_name("expected.csv"))
    shares = model.predict_proba(read_table(rows, like=model)[0])[:, 1]
    np.testing.assert_allclose(shares, expected[f"{name} share"].dropna(), atol=1e-8)
    assert main(["predict", str(stored), str(rows)]) == 0
    predicted = pd.read_csv(io.StringIO(capsys.readouterr().out))["prediction"]
    assert predicted.tolist() == expected[name].dropna().tolist()


STORED_CLASSES = sorted(Path(__file__).parents[1].glob("stored/*/classes/*.skops"))


@pytest.mark.parametrize("stored", STORED_CLASSES, ids=lambda path: path.stem)
def test_stored_models_of_the_other_classes_predict_as_they_did(stored):
    model, expected = load_model(stored), pd.read_csv(stored.with_name("expected.csv"))
    rows = read_table(stored.parents[1] / "rows.csv")[0][["dose", "age"]].fillna(0)
    assert model.predict(rows).tolist() == expected[stored.stem].tolist()
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(rows)[:, 1]
    else:
        scores = model.decision_function(rows)
    np.testing.assert_allclose(scores, expected[f"{stored.stem} score"], atol=1e-8)
    if stored.stem == "sets":
        sizes = model.predict_set(rows).sum(axis=1)
        assert sizes.tolist() == expected["sets size"].tolist()


def test_every_class_that_can_be_saved_is_in_a_stored_file():
    models = [load_model(path) for path in STORED + STORED_CLASSES]
    seen = {type(part) for part in objects_in(models)}
    seen |= {type(b) for m in models[:1] for b in m.certificate_.class_bounds}
    assert {n for n in CLASSES if CLASSES[n] not in seen} == set()


def test_a_file_does_not_say_where_our_classes_live(model, path):
    save_model(model, path)
    schema = zipfile.ZipFile(path).read("schema.json").decode()
    assert '"pbgd_lit"' in schema and '"pbgd_lit.' not in schema


@pytest.mark.parametrize("saved", ["today", "by 0.1.0"])
def test_editing_constants_changes_no_saved_model(saved, path, monkeypatch):
    old = Path(__file__).parents[1] / "stored/0.1.0"
    rows, labels = read_table(old / "rows.csv")
    if saved == "today":
        save_model(CertifiedClassifier(random_state=0).fit(rows, labels), path)
    else:
        path = old / "auto-csv.skops"
    before = load_model(path).predict_proba(rows)
    pooled = sys.modules[CLASSES["PooledKernels"].__module__]
    monkeypatch.setattr(pooled, "KERNELS", pooled.KERNELS[::-1])
    monkeypatch.setattr("pbgd_lit.tables.preprocessing.LIMIT", 0.5)
    assert np.array_equal(load_model(path).predict_proba(rows), before)
    refitted = CertifiedClassifier(random_state=0).fit(rows, labels)
    assert not np.allclose(refitted.predict_proba(rows), before)


def dot_kernel(A, B):
    return A @ B.T


def test_other_types_must_be_trusted_by_name(path):
    model = PBGD1(kernel=dot_kernel).fit(X, y)
    name = f"{__name__}.dot_kernel"
    with pytest.raises(ValueError, match=f"Not saved.*{name}"):
        save_model(model, path)
    assert not path.exists()
    save_model(model, path, trusted=[name])
    with pytest.raises(ValueError, match=f"not trusted.*{name}"):
        load_model(path)
    assert load_model(path, trusted=[name]).certificate_ == model.certificate_


def test_a_failed_save_leaves_the_old_file(model, path):
    save_model(model, path)
    with pytest.raises(NotFittedError):
        save_model(PBGD1(), path)
    with pytest.raises((TypeError, ValueError)):
        save_model(PBGD1(kernel=lambda A, B: A @ B.T).fit(X, y), path)
    assert load_model(path).certificate_ == model.certificate_
    assert list(path.parent.iterdir()) == [path]


def with_manifest(model, version):
    file = io.BytesIO(skops.io.dumps(model))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("pbgd_lit.json", json.dumps({"format_version": version}))
    return file.getvalue()


def test_foreign_newer_and_edited_files(model, path):
    refusals = {
        "not a pbgd_lit model": b"",
        "pickle": pickle.dumps(model),
        "archive is not a pbgd_lit": skops.io.dumps(PRIOR),
        "version 4.*upgrade": with_manifest(model, 4),
    }
    model.certificate_ = replace(model.certificate_, risk_bound=0.01)
    refusals["does not follow"] = with_manifest(model, 1)
    for message, content in refusals.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load_model(path)


def test_damage_is_refused_or_harmless(model, path):
    save_model(model, path)
    original, refusals = path.read_bytes(), 0
    for place in np.random.default_rng(0).integers(2, len(original), 40):
        flipped = bytearray(original)
        flipped[place] ^= 0x10
        for content in original[:place], flipped:
            path.write_bytes(content)
            try:
                again = load_model(path)
            except ValueError as error:
                assert "model" in str(error)
                refusals += 1
            else:
                assert np.array_equal(again.predict_proba(X), model.predict_proba(X))
    assert refusals > 40


TABLE = pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize("true", [True, np.True_])
def test_an_index_and_boolean_keys_come_back(true, path):
    weights, columns = {true: 3, not true: 1}, TABLE.columns[:9]
    pick = make_column_transformer((StandardScaler(), columns))
    inner = make_pipeline(pick, LogisticRegression(class_weight=weights))
    model = CertifiedClassifier(inner, class_weight=weights, random_state=0)
    trusted = ["sklearn.compose._column_transformer._RemainderColsList"]  # in 1.6
    save_model(model.fit(TABLE, y > 0), path, trusted=trusted)
    again = load_model(path, trusted=trusted)
    assert again.class_weight == again.estimator[-1].class_weight == weights
    assert np.array_equal(again.predict_proba(TABLE), model.predict_proba(TABLE))
    assert again.fit(TABLE, y > 0).certificate_ == model.certificate_
    assert pick.transformers[0][2] is columns


def test_parts_from_another_scikit_learn(path, monkeypatch):
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    model = CertifiedClassifier(inner, random_state=0).fit(TABLE, y)
    expected = model.predict(TABLE)

    def save_as_older():
        with monkeypatch.context() as patch:
            patch.setattr(sklearn.base, "__version__", "1.0.2")
            save_model(model, path)

    save_as_older()
    with pytest.warns(InconsistentVersionWarning):
        assert np.array_equal(load_model(path).predict(TABLE), expected)
    del model.estimator_[0].with_std  # as if it had had another name then
    save_as_older()
    with pytest.raises(ValueError, match=f"1.0.2.*{sklearn.__version__}.*with_std"):
        load_model(path)


def test_trees_on_the_command_line(path, tmp_path, capsys):
    model = CertifiedClassifier(DecisionTreeClassifier(), random_state=0).fit(TABLE, y)
    tree = "sklearn.tree._tree.Tree"
    save_model(model, path, trusted=[tree])
    if tree not in skops.io.get_untrusted_types(file=path):
        pytest.skip("this version of skops trusts trees")
    TABLE.to_csv(rows := tmp_path / "rows.csv", index=False)
    for command in ["verify", str(path)], ["predict", str(path), str(rows)]:
        assert main([*command, "--trust", "other.Type"]) == 1
        assert capsys.readouterr().err.endswith(f"--trust {tree}\n")
        assert main([*command, "--trust", f"other.Type,{tree}"]) == 0
        printed = capsys.readouterr().out
    assert (
        pd.read_csv(io.StringIO(printed)).prediction.tolist()
        == model.predict(TABLE).tolist()
    )
