"""`pbgd-lit certify`, goals for `fit`, and the report of any certificate."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from pbgd_lit import (
    Certificate,
    Goal,
    certify_improvement,
    certify_predictions,
    certify_threshold,
    load_model,
    read_table,
    save_model,
)
from pbgd_lit.tools.cli import main

rng, N = np.random.default_rng(0), 800
p = rng.beta(0.1, 0.15, N).round(4)
ROWS = pd.DataFrame(
    {
        "id": np.arange(N),
        "site": rng.choice(["north", "south"], N),
        "p": p,
        "new": np.where(p >= 0.5, "ill", "fit"),
        "old": np.where(p + rng.normal(0, 0.6, N) >= 0.5, "ill", "fit"),
        "truth": np.where(rng.random(N) < p, "ill", "fit"),
    }
)
CERTIFY = "certify rows.csv --target truth"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    ROWS[["p", "site", "truth"]][:500].to_csv("train.csv", index=False)

    def run(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def claims_of(run, command, status=0):
    found, out, err = run(f"{command} --json")
    assert found == status, err
    return Certificate.from_json(out).claims


def test_the_command_gives_what_python_does(run):
    y, costs = ROWS.truth, {("ill", "fit"): 5, ("fit", "ill"): 1}
    for options, due in {
        "--predicted new --by site --max-error 0.2": certify_predictions(
            y, ROWS.new, by=ROWS.site, goal=Goal("error", 0.2)
        ),
        "--predicted new --against old": certify_improvement(y, ROWS.new, ROWS.old),
        "--scores p --cost ill fit 5 --cost FIT ill 1": certify_predictions(
            y, ROWS.new, scores=p, costs=costs
        ),
        "--scores p --min-recall ILL=0.9": certify_threshold(
            y, p, Goal("recall", 0.9, "ill")
        ),
        "--scores p --max-decided-error 0.05": certify_threshold(
            y, p, Goal("decided_error", 0.05)
        ),
        "--predicted new --confidence p --max-decided-error 0.2": certify_threshold(
            y, p, Goal("decided_error", 0.2), predicted=ROWS.new
        ),
    }.items():
        assert claims_of(run, f"{CERTIFY} {options}") == due.claims


def test_a_gate_exits_3_and_still_writes_its_report(run, tmp_path):
    status, out, _ = run(
        f"{CERTIFY} --predicted old --max-error 0.1 --report r.html --json"
    )
    assert status == 3 and json.loads(out)["goal_met"] is False
    assert "Goal not met" in (tmp_path / "r.html").read_text("utf-8")
    (tmp_path / "c.json").write_text(out)
    assert run("verify c.json")[0] == 0
    record = json.loads(out)
    record["further_claims"][0]["bound"] = 0.05
    (tmp_path / "c.json").write_text(json.dumps(record))
    assert run("verify c.json")[0] == 1


def test_doubts_exit_3(run):
    pd.concat([ROWS, ROWS]).sample(frac=1, random_state=0).to_csv(
        "rows.csv", index=False
    )
    status, out, _ = run(f"{CERTIFY} --predicted new")
    assert status == 3 and "copies" in out
    assert run(f"{CERTIFY} --predicted new --groups id")[0] == 0
    days = pd.date_range("2020-01-01", periods=N)
    drifting = ROWS.assign(day=days, new=ROWS.new.where(ROWS.id < 700, "fit")).drop(
        columns="id"
    )
    drifting.sample(frac=1, random_state=0).to_csv("rows.csv", index=False)
    status, out, _ = run(f"{CERTIFY} --predicted new")
    assert status == 3 and "'day'" in out


def test_respelt_cells_are_their_classes_and_gaps_are_errors(run):
    answers = ROWS.new.mask(ROWS.id % 50 == 0).mask(ROWS.id % 50 == 1, "no idea")
    due = certify_predictions(ROWS.truth, answers, by=ROWS.site).claims
    respelt = ROWS.assign(
        new=answers.str.upper(),
        site=ROWS.site.mask(ROWS.id % 7 == 0, ROWS.site.str.title()),
    )
    respelt.to_excel("rows.xlsx", index=False)
    assert (
        claims_of(run, "certify rows.xlsx --target truth --predicted new --by site")
        == due
    )
    numbers = {"ill": 1, "fit": 0, "no idea": 7}
    coded = ROWS.assign(new=answers.map(numbers), truth=ROWS.truth.map(numbers))
    coded.to_csv("rows.csv", sep=";", decimal=",", index=False)
    assert claims_of(run, f"{CERTIFY} --predicted new")[0] == due[0]


def test_a_saved_model_is_certified_on_new_rows_only(run):
    assert run("fit train.csv --min-recall ill=0.8 --by site --save m --quiet")[0] == 0
    new = ROWS[500:].assign(truth=ROWS.truth.mask(ROWS.id == 600))
    new.to_csv("new.csv", index=False)
    known = new.dropna()
    said = load_model("m").predict(known[["p", "site"]])
    found = claims_of(run, "certify new.csv --model m --against old")
    assert found[:2] == certify_improvement(known.truth, said, known.old).claims[:2]
    status, _, err = run("certify train.csv --model m")
    assert status == 1 and "fitted on this file" in err


def test_a_model_from_python_is_certified_too(run):
    X, y = read_table("train.csv", drop="site")
    save_model(GaussianNB().fit(X, y), "m")
    assert claims_of(run, f"{CERTIFY} --model m --min-auc 0.8")[0].measure == "auc"


def test_fit_takes_goals(run):
    status, _, err = run("fit train.csv --min-recall ill=0.999 --save m --quiet")
    assert status == 3 and not err
    assert "did not meet its goal" in run("predict m rows.csv")[2]
    assert (
        run("fit train.csv --max-decided-error 0.08 --save m --report r.html --quiet")[
            0
        ]
        == 0
    )
    written = pd.read_csv(io.StringIO(run("predict m rows.csv")[1]))
    assert np.array_equal(written.decided, load_model("m").decides(ROWS[["p", "site"]]))
    pbgd = "fit train.csv --method pbgd1 --quiet --max-error"
    assert run(f"{pbgd} 0.01")[0] == 3 and run(f"{pbgd} 0.9 --save m")[0] == 0


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (CERTIFY, 2, "--predicted --scores --model"),
        ("certify rows.csv --predicted new", 2, "--target"),
        (f"{CERTIFY} --predicted new --max-error 10", 2, "below 1"),
        (f"{CERTIFY} --predicted new --max-decided-error 0.1", 2, "--confidence"),
        (f"{CERTIFY} --predicted new --threshold 0.3", 2, "--scores"),
        (f"{CERTIFY} --predicted new --cost ill fit much", 2, "--cost"),
        ("fit rows.csv --method pbgd1 --min-recall 0.9", 2, "--method auto"),
        (f"{CERTIFY} --predicted truth", 1, "cannot be both"),
        (f"{CERTIFY} --predicted nwe", 1, "no column 'nwe'"),
        (f"{CERTIFY} --predicted p", 1, "--scores"),
        (f"{CERTIFY} --scores new", 1, "--predicted"),
        (f"{CERTIFY} --predicted new --predicted new", 1, "twice"),
        (f"{CERTIFY} --scores p --scores p", 2, "--tried"),
        (f"{CERTIFY} --predicted new --against site", 1, "none of the classes"),
        (f"{CERTIFY} --scores p --min-recall 0.9", 1, "must name its class"),
        (f"{CERTIFY} --scores id", 1, "--threshold"),
        (f"{CERTIFY} --predicted new --min-recall sick=0.9", 1, "'sick'"),
        (f"{CERTIFY} --predicted new --by id", 1, "`groups` names"),
        (f"{CERTIFY} --predicted new --report rows.csv", 1, "overwrite"),
    ],
)
def test_a_mistake_is_one_line(run, command, status, message):
    found, _, err = run(command)
    assert found == status and message in err and err.count("\n") == 1
