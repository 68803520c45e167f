"""Store this release's models and certificate, which later releases must open.

Run `.venv/bin/python tests/stored/record.py` once for each release, and commit the new
folder. The folders of published releases are never changed or made again.
"""

import os
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import pbgd_lit
from pbgd_lit import load_model, read_table
from pbgd_lit.tools.cli import main

NAMES = ["auto-csv", "pbgd1-csv", "pbgd2-csv", "pbgd3-csv", "lobag-csv"]
NAMES += ["auto-svm", "pbgd2-svm"]  # a LIBSVM file's models hold other classes


def generated_rows(n_rows=80):
    rng = np.random.default_rng(0)
    dose, age = rng.normal(size=(2, n_rows)).round(2)
    site = rng.choice(["north", "south"], n_rows)
    score = 2 * np.sign(dose) + (site == "north") + rng.normal(size=n_rows)
    age[::10] = np.nan
    cured = np.where(score > 0.5, "yes", "no")
    return pd.DataFrame({"dose": dose, "age": age, "site": site, "cured": cured})


def record_classes(folder):
    """Store models of the classes that the command line does not make."""
    X, y = read_table(folder / "rows.csv")
    numbers, seed = X[["dose", "age"]].fillna(0), {"random_state": 0}
    models = {
        "boost": pbgd_lit.StumpBoost((-3, 3), n_rounds=5),
        "stumps": pbgd_lit.PBGD2(kernel="stumps", **seed),
        "poly": pbgd_lit.PBGD3(kernel="poly", gamma=0.5, C=1, **seed),
        "linear": pbgd_lit.PBGD1(kernel="linear", **seed),
        "bag": pbgd_lit.LobagClassifier(GaussianNB(), {}, n_estimators=25, **seed),
        "vote": pbgd_lit.WeightedVote(GaussianNB(), n_estimators=25, **seed),
        "holdout": pbgd_lit.CertifiedClassifier(GaussianNB(), **seed),
        "pipeline": make_pipeline(pbgd_lit.Stumps((-3, 3)), GaussianNB()),
    }
    (folder / "classes").mkdir()
    expected = {}
    for name, model in models.items():
        pbgd_lit.save_model(model.fit(numbers, y), folder / f"classes/{name}.skops")
        expected[name] = model.predict(numbers)
        expected[f"{name} score"] = scores_of(model, numbers).round(9)
    pd.DataFrame(expected).to_csv(folder / "classes/expected.csv", index=False)


def scores_of(model, X):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[:, 1]
    return model.decision_function(X)


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent / version("pbgd_lit")
    folder.mkdir()
    os.chdir(folder)
    rows = generated_rows()
    rows.to_csv("rows.csv", index=False)
    dump_svmlight_file(
        rows[["dose", "age"]].fillna(0), rows["cured"] == "yes", "rows.svm"
    )
    expected = {}
    for name in NAMES:
        method, form = name.split("-")
        fit = ["fit", f"rows.{form}", "--method", method, "--save", f"{name}.skops"]
        with open(f"{name}.json", "w") as file, redirect_stdout(file):
            assert main([*fit, "--json"]) == 0
        model, X = load_model(f"{name}.skops"), read_table(f"rows.{form}")[0]
        expected[name] = model.predict(X)
        expected[f"{name} share"] = model.predict_proba(X)[:, 1].round(9)
    pd.DataFrame(expected).to_csv("expected.csv", index=False)
    record_classes(folder)
