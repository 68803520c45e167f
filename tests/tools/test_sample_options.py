"""`pbgd-lit certify` on stratified and judged samples."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from pbgd_lit import (
    Certificate,
    Goal,
    certify_outcomes,
    certify_predictions,
    load_model,
    save_model,
)

rng, N = np.random.default_rng(0), 4000
p = rng.beta(0.1, 0.2, N).round(4)
ill = rng.random(N) < p
LOG = pd.DataFrame(
    {
        "site": rng.choice(["north", "south"], N),
        "sex": rng.choice(["f", "m"], N),
        "p": p,
        "said": np.where(p >= 0.5, "ill", "fit"),
        "judge": np.where(ill ^ (rng.random(N) < 0.02), "ill", "fit"),
        "truth": np.where(ill, "ill", "fit"),
    }
)
LOG["label"] = LOG.truth.where(LOG.index < 400)
LOG["passed"] = (LOG.label == LOG.said).where(LOG.label.notna())
LOG["graded"] = LOG.judge == LOG.said
ALL, SOME = "certify log.csv --target truth", "certify log.csv --target label"
RARE = {"ill": 0.03, "fit": 0.97}


@pytest.fixture
def gate(run):
    LOG.to_csv("log.csv", index=False)
    return run


def certificate(outcome):
    assert outcome.status == 0, outcome.err
    return Certificate.from_json(outcome.out)


@pytest.mark.parametrize("answers", ["--predicted said", "--scores p --scores-for ill"])
@pytest.mark.parametrize(
    ("options", "y", "given"),
    [
        (f"{SOME} --judge judge", LOG.label, {"judge": LOG.judge}),
        (f"{SOME} --strata said", LOG.label, {"strata": LOG.said}),
        (
            f"{SOME} --strata site --strata sex",
            LOG.label,
            {"strata": LOG[["site", "sex"]]},
        ),
        (
            f"{SOME} --strata site --share NORTH=0.2 --share south=0.8",
            LOG.label,
            {"strata": LOG.site, "shares": {"north": 0.2, "south": 0.8}},
        ),
        (f"{ALL} --prevalence Ill=0.03", LOG.truth, {"prevalence": RARE}),
        (
            f"{ALL} --strata truth --share ill=0.03 --share fit=0.97",
            LOG.truth,
            {"prevalence": RARE},
        ),
        (f"{ALL} --by site --by sex", LOG.truth, {"by": LOG[["site", "sex"]]}),
    ],
)
def test_the_command_gives_the_functions_bounds(gate, answers, options, y, given):
    found = certificate(
        gate(
            f"{options} {answers} --min-precision ill=0.1 --json"
            + " --threshold 0.5" * ("scores" in answers)
        )
    )
    due = certify_predictions(y, LOG.said, goal=Goal("precision", 0.1, "ill"), **given)
    for claim in due.claims:
        same = found.claim(claim.measure, claim.label, claim.subgroup)
        assert same.bound == pytest.approx(
            due.claim(claim.measure, claim.label, claim.subgroup).bound
        )


def test_a_judges_grades_and_its_refusals(gate):
    refuses = LOG.index % 50 == 0
    LOG.assign(graded=LOG.graded.astype(object).mask(refuses, "I cannot say")).to_csv(
        "log.csv"
    )
    outcome = gate(
        "certify log.csv --correct passed --judge graded --json --report r.html"
    )
    due = certify_outcomes(LOG.passed, judge=LOG.graded.astype(object).mask(refuses))
    assert certificate(outcome).claims == due.claims and "Dropped" not in outcome.err


def test_a_saved_model_takes_a_judge(gate):
    save_model(
        GaussianNB().fit(
            pd.DataFrame({"p": [0, 0.2, 0.8, 1]}), ["fit"] * 2 + ["ill"] * 2
        ),
        "m",
    )
    found = certificate(gate(f"{SOME} --model m --judge judge --json"))
    said = load_model("m").predict(LOG[["p"]])
    assert (
        found.risk_bound
        == certify_predictions(LOG.label, said, judge=LOG.judge).risk_bound
    )


def test_labels_that_a_column_chose_are_doubted_until_it_is_the_strata(gate):
    chosen = LOG.index < np.where(LOG.site == "north", 1000, 200)
    LOG[["site", "said"]].assign(label=LOG.truth.where(chosen)).to_csv("log.csv")
    doubted = gate(f"{SOME} --predicted said")
    assert doubted.status == 3 and "--strata" in doubted.out
    assert gate(f"{SOME} --predicted said --strata site").status == 0


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--predicted said --strata site --share north=0.2", 1, "no share"),
        ("--predicted said --strata site --share north=20%", 2, "from 0 to 1"),
        ("--predicted said --strata site --share 0.2", 2, "must name its value"),
        (
            "--predicted said --strata site --share north=.5 --share North=.5",
            1,
            "twice",
        ),
        ("--predicted said --share north=1", 1, "needs `strata`"),
        ("--predicted said --strata site --judge judge", 1, "together"),
        ("--predicted said --strata label", 1, "--prevalence"),
        ("--predicted said --judge label", 1, "both the --target and the --judge"),
        ("--scores p --judge judge --min-recall ill=0.9", 1, "--threshold"),
    ],
)
def test_a_mistake_is_named(gate, options, status, message):
    outcome = gate(f"{SOME} {options}")
    assert outcome.status == status and message in outcome.err
