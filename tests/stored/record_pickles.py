"""Store models as people do with pickle and joblib, which later releases must open.

`record.py` calls this. It uses only what every release has, so with an earlier release
on the path, `python record_pickles.py FOLDER` records that one.
"""

import pickle
import sys
from pathlib import Path

import joblib
import pandas as pd
from sklearn.naive_bayes import GaussianNB

import pbgd_lit


def record_pickles(folder, fitted=()):
    X, y = pbgd_lit.read_table(folder / "rows.csv")
    numbers, seed = X[["dose", "age"]].fillna(0), {"random_state": 0}
    models = {
        "default": pbgd_lit.CertifiedClassifier(**seed).fit(X, y),
        "pbgd1": pbgd_lit.PBGD1(kernel="linear", **seed).fit(X, y),
        "pbgd2": pbgd_lit.PBGD2(**seed).fit(X, y),
        "pbgd3": pbgd_lit.PBGD3(kernel="poly", gamma=0.5, C=1, **seed).fit(X, y),
        "stumps": pbgd_lit.PBGD2(kernel="stumps", **seed).fit(X, y),
        "lobag": pbgd_lit.LobagClassifier(n_estimators=25, **seed).fit(X, y),
        "bag": pbgd_lit.LobagClassifier(GaussianNB(), {}, n_estimators=25, **seed),
        "holdout": pbgd_lit.CertifiedClassifier(GaussianNB(), **seed),
        "boost": pbgd_lit.StumpBoost((-3, 3), n_rounds=5),
    }
    for name in "bag", "holdout", "boost":
        models[name].fit(numbers, y)
    models.update(fitted)
    sparse = pbgd_lit.load_model(folder / "auto-svm.skops")
    (folder := folder / "pickles").mkdir()
    joblib.dump(models["default"], folder / "default.joblib", compress=3)
    (folder / "auto-svm.pickle").write_bytes(pickle.dumps(sparse))
    expected = {}
    for name, model in models.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        rows = X if model.n_features_in_ == X.shape[1] else numbers
        if hasattr(model, "predict_proba"):
            scores = model.predict_proba(rows)[:, 1]
        else:
            scores = model.decision_function(rows)
        expected |= {name: model.predict(rows), f"{name} score": scores.round(9)}
    pd.DataFrame(expected).to_csv(folder / "expected.csv", index=False)


if __name__ == "__main__":
    record_pickles(Path(sys.argv[1]))
