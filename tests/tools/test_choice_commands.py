"""The best of many, rules and sets, at the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.linear_model import LogisticRegression

from pbgd_lit import Certificate, CertifiedClassifier, Goal, certify_best, save_model

rng, N = np.random.default_rng(0), 1000
p = rng.beta(0.4, 2, N).round(4)
truth = np.where(rng.random(N) < p, "ill", "well")
ANSWERS = pd.DataFrame(
    {
        "<b>guess": rng.choice(["ill", "well"], N),
        "shy": np.where(p > 0.5, "ill", "well"),
        "eager": np.where(p > 0.05, "ill", "well"),
    }
)
EACH = "--predicted <b>guess --predicted shy --predicted eager"
COSTS = "--cost ill well 10 --cost well ill 1"


@pytest.fixture
def certify(run):
    ANSWERS.assign(p=p, truth=truth).to_csv("rows.csv", index=False)

    def certify(options, status=0):
        outcome = run(f"certify rows.csv --target truth --json {options}")
        assert outcome.status == status, outcome.err
        return Certificate.from_json(outcome.out)

    return certify


def test_a_repeated_predicted_keeps_the_best(certify):
    c, due = certify(f"{EACH} --report out.html"), certify_best(truth, ANSWERS)
    assert (c.chosen, c.claims, c.rivals) == ("shy", due.claims, due.rivals)
    with open("out.html", encoding="utf-8") as file:
        page = BeautifulSoup(file, "html.parser")
    assert (
        "<b>guess" in page.find(string="The other candidates").find_next("table").text
    )
    assert certify(f"{EACH} --min-recall ill=0.85").chosen == "eager"
    assert certify(f"{EACH} --max-error 0.01", 3).verdict == "refuted"


def test_tried_counts_the_candidates_that_are_not_shown(certify, run):
    assert certify("--predicted shy --tried 3").risk_bound == certify(EACH).risk_bound
    assert certify(f"{EACH} --tried 50").n_candidates == 50
    assert certify("--scores p --min-recall ill=0.8 --tried 5").n_candidates == 5 * 1001
    assert (
        "3 candidates" in run(f"certify rows.csv --target truth {EACH} --tried 2").err
    )


def test_scores_get_the_threshold_that_a_cost_asks_for(certify):
    cheap = f"--scores p --scores-for ill {COSTS} --max-cost 0.7"
    assert certify(f"{cheap} --threshold 0.5", 3).claim("cost").bound > 1
    assert certify(cheap).threshold == pytest.approx(1 / 11, rel=1e-4)
    free = certify(f"{cheap} --prevalence ill=0.17")
    assert (free.threshold, free.n_candidates) == (pytest.approx(1 / 11), 1)


def test_the_bank_meets_its_goal_for_cost(run, raw_folder):
    command = "fit --cost yes no 10 --cost no yes 1 --max-cost 0.6 --json"
    outcome = run(command, raw_folder / "bank.csv")
    assert outcome.status == 0
    assert Certificate.from_json(outcome.out).claim("cost").bound < 0.45


def test_predict_keeps_columns_and_adds_the_set_and_the_scores(run):
    y = rng.choice(["a", "b", "c"], N)
    X = pd.DataFrame({"x": rng.normal(2.0 * (y == "b") + 4 * (y == "c")).round(3)})
    model = CertifiedClassifier(LogisticRegression(), goal=Goal("coverage", 0.95))
    save_model(model.fit(X, y), "model")
    new = pd.DataFrame({"ref": ["007", "=1+1"], "x": [1, 3], "set": ["1.50", ""]})
    new.to_csv("new.csv", index=False)

    out = run("predict model new.csv --keep ref --keep set --scores").out
    found = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False)
    assert found.ref.tolist() == ["007", "'=1+1"]
    assert found["set (input)"].tolist() == ["1.50", ""]
    assert found["set"].tolist() == ["a|b", "b|c"]
    scores = found[["score_a", "score_b", "score_c"]].astype(float)
    assert np.allclose(scores, model.predict_proba(new[["x"]]))
    assert "--keep" in run("predict model new.csv --keep absent").err
