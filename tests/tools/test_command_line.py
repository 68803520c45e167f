import base64
import csv
import hashlib
import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pbgd_lit import (
    PBGD1,
    Certificate,
    CertifiedClassifier,
    load_model,
    read_table,
    save_model,
)
from pbgd_lit.bounds.kl import kl_bound
from pbgd_lit.checks.order import chance_of_order
from pbgd_lit.datasets import make_waveform
from pbgd_lit.tools import report
from pbgd_lit.tools.specialists import running_totals

waves, signs = make_waveform(80, random_state=0)
X = pd.DataFrame(waves[:, [5, 6, 14]].round(2), columns=["a", "b", "c"])
X["ward"] = ["east", "west"] * 40
y = np.where(signs > 0, "yes", "no")
ROWS = X.assign(cured=y)


@pytest.fixture
def run(run):
    """Run a command in a folder that holds rows.csv."""
    ROWS.to_csv("rows.csv", index=False)
    return run


def counted_rows(method):
    """Return the positions that the bound of the saved model counts."""
    model = load_model("m")
    if method == "lobag":
        return sorted(set(range(80)) - set(model.reserve_))
    return model.holdout_rows_ if method == "auto" else model.counted_rows_


def predictions(text):
    return [row["prediction"] for row in csv.DictReader(io.StringIO(text))]


@pytest.mark.parametrize("method", ["auto", "pbgd1", "pbgd2", "pbgd3", "lobag", "draw"])
def test_fit_predict_verify(method, run):
    fit = run(
        f"fit rows.csv --method {method} --delta 0.1 --json --save m --report r.html"
    )
    assert fit.status == 0
    assert "Rows:     80" in fit.err and "%|" not in fit.err and "not picked" in fit.err
    model, certificate = load_model("m"), Certificate.from_json(fit.out)
    assert certificate == model.certificate_ and certificate.delta == 0.1
    assert getattr(model, "bound_on", "predict") == "predict"
    assert any("fixed in advance" in line for line in certificate.assumptions)

    ROWS[["ward", "c", "a", "b"]].assign(extra=1).to_excel("new.xlsx", index=False)
    assert predictions(run("predict m new.xlsx").out) == model.predict(X).tolist()

    Path("c.json").write_text(fit.out, "utf-16")  # as PowerShell redirects
    assert run("verify c.json").out == run("verify m").out != ""

    page = Path("r.html").read_text("utf-8")
    assert hashlib.sha256(Path("rows.csv").read_bytes()).hexdigest() in page
    assert str(certificate).split("at most ")[1].split("%")[0] + "%" in page
    assert (
        Certificate.from_json(unescape(page.split("<pre>")[1].split("</pre>")[0]))
        == certificate
    )
    assert all(
        url.startswith("data:") for url in re.findall(r'(?:src|href)="(.*?)"', page)
    )
    counted = list(counted_rows(method))
    wrong = np.sum(model.predict(X.iloc[counted]) != np.asarray(y)[counted])
    plain = unescape(page.split("For a specialist")[0].split("</head>")[1])
    assert f"{wrong} of the {len(counted)} rows got a wrong" in plain
    assert f"{100 * certificate.baseline_error:.3g}% of the time" in plain
    assert not re.search(r"Gibbs|posterior|prior\b|\bKL\b|empirical|δ", plain)
    totals = list(running_totals(certificate).values())
    assert totals == sorted(totals) and totals[-1] == certificate.risk_bound


def test_the_default_is_the_library_with_a_fixed_seed(run):
    certificate = Certificate.from_json(run("fit rows.csv --json").out)
    expected = CertifiedClassifier(random_state=0).fit(X, y).certificate_
    assert replace(certificate, assumptions=expected.assumptions) == expected
    plain = run("fit rows.csv --quiet")
    assert str(certificate) in plain.out and plain.err == ""


@pytest.mark.parametrize(
    "name",
    [
        "crx.data",
        "breast-cancer-wisconsin.data",
        "bank.csv",
        "vote.arff",
        "labor.arff",
        "heart_scale",
        "USvotes_train.dat",
        "USvotes_test.dat",
    ],
)
@pytest.mark.filterwarnings("ignore:Matched the columns")
def test_real_files(name, raw_folder, run):
    file, target = raw_folder / name, "--target 1" * name.startswith("USvotes")
    fit = run(f"fit {target} --json --save m", file)
    Path("c.json").write_text(fit.out)
    assert fit.status == run("verify c.json").status == 0
    assert run("predict m --out p.csv", file).status == 0
    predicted = pd.read_csv("p.csv")["prediction"]
    _, labels = read_table(file, like=load_model("m"))
    held_out = load_model("m").holdout_rows_
    assert (predicted != labels)[held_out].mean() == json.loads(fit.out)[
        "empirical_risk"
    ]


def test_groups_are_counted_and_are_no_feature(run):
    ROWS.assign(patient=[f"p{n // 4}" for n in range(80)]).to_csv("g.csv", index=False)
    record = json.loads(
        run("fit g.csv --target cured --groups patient --json --save m").out
    )
    assert (record["method"], record["m"]) == ("group-gaffke", 10)
    assert list(load_model("m").feature_names_in_) == list(X)
    assert run("predict m g.csv").out.startswith("line,patient,prediction\n2,p0,")


def test_signs_of_related_rows_are_on_the_certificate(run):
    def notes(table, options=""):
        table.to_csv("t.csv", index=False)
        fit = run(f"fit t.csv --target cured --json {options}")
        return " ".join(json.loads(fit.out)["notes"])

    visits = ROWS.assign(patient_id=np.arange(80) // 4)
    assert "'patient_id' repeats an earlier value in 60 of the rows" in notes(visits)
    assert "repeats" not in notes(visits, "--groups patient_id")
    assert "30 rows are exact copies" in notes(pd.concat([ROWS, ROWS[:30]]))
    assert "copies" not in notes(ROWS[["ward", "cured"]])


def test_three_classes_and_a_lone_one(run):
    ROWS.assign(cured=[*y[:-1], "yess"]).to_csv("three.csv", index=False)
    fit = run("fit three.csv --report r.html")
    assert fit.status == 0 and "Only one row has the label 'yess'" in fit.out


def test_libsvm_rows_without_index_zero(run):
    lines = [
        f"{s} 0:1 1:{a} 2:{c}" for s, a, c in zip(signs, X["a"], X["c"], strict=True)
    ]
    Path("train").write_text("\n".join(lines))
    Path("with").write_text("\n".join(lines).replace(" 0:1", " 0:0"))
    Path("without").write_text("\n".join(lines).replace(" 0:1", ""))
    run("fit train --save m")
    assert run("predict m with").out == run("predict m without").out != ""


@pytest.mark.parametrize("named", [True, False])
def test_models_saved_from_python(named, run):
    numbers = X[["a", "b", "c"]]
    rows = numbers if named else numbers.to_numpy()
    model = PBGD1(kernel="linear").fit(rows, y)
    save_model(model, "m")
    numbers.to_csv("new.csv", index=False)
    assert predictions(run("predict m new.csv").out) == model.predict(rows).tolist()


def test_a_python_model_keeps_codes_as_text(run):
    codes = pd.DataFrame({"code": np.where(signs > 0, "007", "x")})
    save_model(CertifiedClassifier(random_state=0).fit(codes, y), "m")
    Path("new.csv").write_text("code\n007\n")
    assert predictions(run("predict m new.csv").out) == ["yes"]


@pytest.mark.parametrize("method", ["auto", "pbgd1"])
def test_users_text_stays_text(method, run):
    hostile = X.assign(**{"<script>": np.where(signs > 0, "=1+1", "<b>$\\é$\x1b[2J")})
    hostile.insert(0, "@id", [f"-cmd{n};=2" for n in range(80)])
    hostile.to_csv("<i>.csv", index=False)
    fit = run(f"fit <i>.csv --method {method} --save m --report r.html")
    assert fit.status == 0 and "\x1b" not in fit.out
    page = Path("r.html").read_text("utf-8")
    picture = base64.b64decode(re.search('base64,(.*?)"', page)[1]).decode()
    assert not re.search("<(script|b|i)>", page + picture) and "&lt;script&gt;" in page
    run("predict m <i>.csv --out p.csv")
    text = Path("p.csv").read_text("utf-8-sig")
    assert text.startswith('line,\'@id,prediction\n"2","\'-cmd0;=2",')
    assert set(predictions(text)) == {"'=1+1", "<b>$\\é$\x1b[2J"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("fit gone.csv", "gone.csv: No such file"),
        ("fit .", "Is a directory"),
        ("fit rows.csv --target cure", "no column 'cure'"),
        ("fit rows.csv --target a", "measurements"),
        ("fit rows.csv --delta 5", "--delta"),
        ("fit rows.csv --delta nan", "--delta"),
        ("fit rows.csv --seed -1", "--seed"),
        ("fit rows.csv --method svm", "--method"),
        ("fit rows.csv --groups ward --method pbgd1", "--groups needs"),
        ("fit rows.csv --groups cured", "cannot be both"),
        ("fit rows.csv --save rows.csv", "would overwrite rows.csv"),
        ("fit rows.csv --save x --report ./x", "would overwrite x"),
        ("fit rows.csv --save x --report gone/r.html", "no folder gone"),
        ("fit rows.csv --save .", "is a folder"),
        ("fit odd.csv --target one --save x", "needs two"),
        ("fit odd.csv --target three --method pbgd2", "--method auto"),
        ("fit odd.csv --target many", "too many for classes"),
        ("fit odd.csv --target three --groups gap", "Line 2 has no value"),
        ("predict rows.csv m", "rows.csv: This is not a pbgd_lit model"),
        ("predict m odd.csv --out x", "odd.csv: The file lacks 'b'"),
        ("predict m rows.csv --out m", "would overwrite m"),
        ("verify rows.csv", "must be JSON"),
        ("verify better.json", "it states 0.01"),
        ("verify impossible.json", "empirical_risk"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(command, message, run):
    odd = ROWS.drop(columns="b").assign(
        one="x", three=np.arange(80) % 3, many=range(80), gap=""
    )
    odd.to_csv("odd.csv", index=False)
    model = PBGD1(kernel="linear").fit(X, y)
    save_model(model, "m")
    record = json.loads(model.certificate_.to_json())
    Path("better.json").write_text(json.dumps(record | {"risk_bound": 0.01}))
    Path("impossible.json").write_text(json.dumps(record | {"empirical_risk": -1}))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = run(command)
    assert outcome.status in (1, 2) and outcome.out == ""
    assert outcome.err.count("\n") == 1 and message in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt, 130), (MemoryError, 1)]
)
def test_a_late_failure_writes_nothing(failure, status, run, monkeypatch):
    def fail(*arguments):
        raise failure

    monkeypatch.setattr(report, "fit_report", fail)
    outcome = run("fit rows.csv --quiet --save m --report r.html")
    assert outcome.status == status and outcome.err.count("\n") == 1
    assert list(Path().iterdir()) == [Path("rows.csv")]


def test_the_costs_of_a_pac_bayes_bound():
    figures = {
        "empirical_risk": 0.1,
        "m": 300,
        "delta": 0.05,
        "kl": 4,
        "n_candidates": 10,
    }
    totals = running_totals(Certificate.issue("pac-bayes", **figures))
    gibbs = kl_bound(0.1, [0, 0, 4], 300, [0.05, 0.005, 0.005])
    assert list(totals.values()) == pytest.approx([0.1, *gibbs, 2 * gibbs[-1]])


def test_help_imports_nothing_heavy():
    code = "from pbgd_lit.tools.cli import main; main(['fit', '--help'])"
    command = [sys.executable, "-X", "importtime", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in done.stdout
    assert not re.search("numpy|pandas|sklearn", done.stderr)


@pytest.mark.parametrize("method", ["auto", "pbgd1", "pbgd2", "pbgd3", "lobag", "draw"])
@pytest.mark.parametrize("options", ["--json", "--json --missing 0"])
def test_features_of_counted_rows_alone_change_nothing(options, method, run):
    """New rows lose the indices that a LIBSVM file lacks, so counted rows must too."""
    lines = [f"{s} 1:{a} 2:{c}" for s, a, c in zip(signs, X["a"], X["c"], strict=True)]
    Path("plain").write_text("\n".join(lines))
    plain = run(f"fit plain --method {method} {options} --save m")
    for row in counted_rows(method):
        lines[row] += f" {row + 3}:1"
    Path("rare").write_text("\n".join(lines))
    assert run(f"fit rare --method {method} {options} --save m2").out == plain.out != ""
    assert run("predict m2 rare").out == run("predict m plain").out != ""


@pytest.mark.filterwarnings("ignore:Read numbers")
def test_predict_reads_cells_as_fit_did(run):
    cells = pd.DataFrame(
        {
            "region": np.where(signs > 0, "NA", "?"),
            "price": np.where(signs > 0, "2.345", "990"),
            "age": np.where(signs > 0, "999", "40"),
        }
    )
    cells.assign(cured=y).to_csv("t.csv", index=False)
    run("fit t.csv --missing ? --missing 999 --decimal , --save m")
    new, _ = read_table("t.csv", like=load_model("m"))
    first = new[signs > 0].iloc[0]
    assert (first["region"], first["price"]) == ("NA", 2345) and np.isnan(first["age"])
    assert predictions(run("predict m t.csv").out) == y.tolist()


@pytest.mark.parametrize("method", ["auto", "pbgd1", "pbgd2", "pbgd3", "lobag", "draw"])
def test_a_column_that_a_counted_row_typed_is_named(method, run):
    def assumed(word_at, options=""):
        grades = ["3+" if n == word_at else str(n % 3) for n in range(80)]
        X.assign(grade=grades, cured=y).to_csv("t.csv", index=False)
        fit = run(f"fit t.csv --method {method} --json --save m {options}")
        return " ".join(json.loads(fit.out)["assumptions"])

    assert "The use of" not in assumed(None)
    counted = counted_rows(method)
    assert "The use of 'grade' (" in assumed(counted[0])
    assert "The use of" not in assumed(counted[0], "--text grade")
    assert "The use of" not in assumed(min(set(range(80)) - set(counted)))


def test_a_python_model_saved_with_its_rows_reads_new_ones_alike(run):
    ages = np.where(signs > 0, 999, 40 + np.arange(80) % 9)
    pd.DataFrame({"age": ages, "cured": y}).to_csv("t.csv", index=False)
    rows, labels = read_table("t.csv", missing=["999"])
    model = CertifiedClassifier(random_state=0).fit(rows, labels)
    save_model(model, "m", like=rows)
    predict = run("predict m t.csv")
    assert predictions(predict.out) == model.predict(rows).tolist()
    assert "no record" not in predict.err

    save_model(model, "m")
    assert "no record" in run("predict m t.csv").err
    with pytest.raises(ValueError, match="columns on which the model was fitted"):
        save_model(model, "m", like=rows.assign(extra=1))
    with pytest.raises(TypeError, match="read_table"):
        save_model(model, "m", like=X)


def test_a_report_on_groups_counts_groups(run):
    ROWS.assign(patient=np.arange(80) // 4).to_csv("g.csv", index=False)
    run("fit g.csv --target cured --groups patient --report r.html")
    page = Path("r.html").read_text("utf-8")
    assert "luck in 10 groups" in page and "each group counts the same" in page


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("column", ["cured", "ward", "b"])
def test_a_sorted_file_asks_for_a_random_seed(run, column, ascending):
    rows = ROWS.assign(b=ROWS.b.mask(ROWS.index == 7))
    rows.sort_values(column, ascending=ascending).to_csv("sorted.csv", index=False)
    (note,) = json.loads(run("fit sorted.csv --json").out)["notes"]
    assert f"sorted by '{column}'" in note
    assert "sorted by" not in run("fit sorted.csv --seed 4817").out


def test_order_that_may_be_luck_is_not_remarked_on(run):
    ROWS.assign(rare=[0] * 79 + [1]).to_csv("rare.csv", index=False)
    outcome = run("fit rare.csv --target cured")
    assert outcome.status == 0 and "sorted by" not in outcome.out


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 1, 2, 3, 3], 2 / 30),  # of the 30 sequences, one rises and one falls
        ([2, 1, 1, 3, 3], 6 / 30),  # and six keep equal values together
        ([1, 2, 1, 3, 3], 1),
        ([0.3, 0.1, 0.2], 1),
        ([4, 4, 4], 1),
        ([np.nan, np.nan], 1),
    ],
)
def test_the_chance_of_an_order_is_its_share_of_all_sequences(values, expected):
    assert chance_of_order(pd.Series(values)) == pytest.approx(expected)
