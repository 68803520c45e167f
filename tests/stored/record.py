"""Store this release's models and certificates, which later releases must open.

Run `.venv/bin/python tests/stored/record.py` once for each release, and commit the new
folder. The folders of published releases are never changed or made again.
"""

import os
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from record_certificates import record_certificates, record_plan
from record_pickles import record_pickles
from sklearn.datasets import dump_svmlight_file
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import pbgd_lit
from pbgd_lit import load_model, read_table
from pbgd_lit.checks.estimators import NumberedClasses
from pbgd_lit.default_model.blend import Blend
from pbgd_lit.default_model.pooled import PooledKernels
from pbgd_lit.tools.cli import main

NAMES = ["auto-csv", "pbgd1-csv", "pbgd2-csv", "pbgd3-csv", "lobag-csv"]
NAMES += ["auto-svm", "pbgd2-svm"]  # a LIBSVM file's models hold other classes
NAMES += ["auto-tsv"]  # and so do those of a table with free text


def generated_rows(n_rows=80):
    rng = np.random.default_rng(0)
    dose, age = rng.normal(size=(2, n_rows)).round(2)
    site = rng.choice(["north", "south"], n_rows)
    score = 2 * np.sign(dose) + (site == "north") + rng.normal(size=n_rows)
    age[::10] = np.nan
    cured = np.where(score > 0.5, "yes", "no")
    return pd.DataFrame({"dose": dose, "age": age, "site": site, "cured": cured})


def rows_with_remarks(n_rows=400):
    """Draw rows on which a linear model of the words earns a place in the blend."""
    rng = np.random.default_rng(0)
    dose, age = rng.normal(size=(2, n_rows)).round(2)
    words = rng.integers(60, size=(n_rows, 8))
    tone = np.where(words < 30, 1, -1).sum(axis=1)
    score = 1.5 * np.sign(np.sin(3 * dose)) + tone
    remark = [" ".join(f"word{k}" for k in row) for row in words]
    cured = np.where(score > 0, "yes", "no")
    return pd.DataFrame({"dose": dose, "age": age, "remark": remark, "cured": cured})


PICKLED_TOO = "goal", "balanced", "sets", "trees", "draw", "boltzmann"


def record_classes(folder):
    """Store and return models of the classes that the command line does not make."""
    X, y = read_table(folder / "rows.csv")
    numbers, seed = X[["dose", "age"]].fillna(0), {"random_state": 0}
    models = {
        "boost": pbgd_lit.StumpBoost((-3, 3), n_rounds=5),
        "stumps": pbgd_lit.PBGD2(kernel="stumps", **seed),
        "poly": pbgd_lit.PBGD3(kernel="poly", gamma=0.5, C=1, **seed),
        "linear": pbgd_lit.PBGD1(kernel="linear", **seed),
        "bag": pbgd_lit.LobagClassifier(GaussianNB(), {}, n_estimators=25, **seed),
        "vote": pbgd_lit.WeightedVote(GaussianNB(), n_estimators=25, **seed),
        "trees": pbgd_lit.WeightedVote(
            DecisionTreeClassifier(max_depth=2), n_estimators=25, **seed
        ),
        "holdout": pbgd_lit.CertifiedClassifier(GaussianNB(), **seed),
        "goal": pbgd_lit.CertifiedClassifier(
            GaussianNB(), goal=pbgd_lit.Goal("recall", 0.6, "yes"), **seed
        ),
        "balanced": pbgd_lit.CertifiedClassifier(
            GaussianNB(), goal=pbgd_lit.Goal("balanced_error", 0.9), **seed
        ),
        "sets": pbgd_lit.CertifiedClassifier(
            GaussianNB(), goal=pbgd_lit.Goal("coverage", 0.8), **seed
        ),
        "numbered": NumberedClasses(GaussianNB()),
        "blend": Blend(**seed),
        "pooled": PooledKernels(**seed),
        "draw": pbgd_lit.SelfCertifiedClassifier(n_frequencies=20, **seed),
        "boltzmann": pbgd_lit.SelfCertifiedClassifier(
            kernel="linear", posterior="boltzmann", **seed
        ),
        "self-vote": pbgd_lit.SelfCertifiedClassifier(
            kernel="linear", deploy="vote", **seed
        ),
        "pipeline": make_pipeline(pbgd_lit.Stumps((-3, 3)), GaussianNB()),
    }
    (folder / "classes").mkdir()
    expected, three_classes = {}, np.where(numbers.age > 0.5, "later", y)
    for name, model in models.items():
        labels = three_classes if name == "balanced" else y
        pbgd_lit.save_model(
            model.fit(numbers, labels), folder / f"classes/{name}.skops"
        )
        if hasattr(model, "certificate_"):
            (folder / f"{name}.json").write_text(model.certificate_.to_json())
        expected[name] = model.predict(numbers)
        expected[f"{name} score"] = scores_of(model, numbers).round(9)
    expected["sets size"] = models["sets"].predict_set(numbers).sum(axis=1)
    pd.DataFrame(expected).to_csv(folder / "classes/expected.csv", index=False)
    return models


def scores_of(model, X):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[:, 1]
    return model.decision_function(X)


def record_imports(folder):
    """List the module that defines each public name, since people copy those too."""
    names = sorted(set(pbgd_lit.__all__) - {"datasets"})
    lines = [f"{getattr(pbgd_lit, name).__module__} {name}\n" for name in names]
    (folder / "imports.txt").write_text("".join(sorted(lines)))


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent / version("pbgd_lit")
    folder.mkdir()
    os.chdir(folder)
    rows = generated_rows()
    rows.to_csv("rows.csv", index=False)
    rows_with_remarks().to_csv("rows.tsv", sep="\t", index=False)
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
        expected[name] = pd.Series(model.predict(X))
        expected[f"{name} share"] = pd.Series(model.predict_proba(X)[:, 1].round(9))
    pd.DataFrame(expected).to_csv("expected.csv", index=False)
    models = record_classes(folder)
    record_certificates(folder)
    record_pickles(folder, {name: models[name] for name in PICKLED_TOO})
    record_plan(folder)
    record_imports(folder)
