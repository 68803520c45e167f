import json
import re
from collections import Counter
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import confusion_matrix
from sklearn.naive_bayes import GaussianNB

from pbgd_lit import (
    PBGD1,
    Certificate,
    CertifiedClassifier,
    Goal,
    certify_best,
    certify_holdout,
    certify_improvement,
    certify_outcomes,
    certify_predictions,
    certify_threshold,
    plan_labels,
    write_report,
)

N, rng = 1200, np.random.default_rng(0)
Y = rng.choice(["healthy", "ill"], N, p=[0.65, 0.35])
P = np.clip(0.35 + 0.3 * (Y == "ill") + rng.normal(0, 0.14, N), 0, 1)
SAID, OLD = (np.where(t <= P, "ill", "healthy") for t in (0.5, 0.3))
SITE = rng.choice(["north", "south"], N)
SOME = np.where(rng.random(N) < 0.3, Y, None)
ERROR, RECALL = Goal("error", 0.3), Goal("recall", 0.9, "ill")
COSTS = {("ill", "healthy"): 5, ("healthy", "ill"): 1}
QUESTIONS = "What is promised", "Of which model", "On what data", "At what price"
QUESTIONS += ("Assuming what",)


def planned():
    plan = plan_labels(SAID, Goal("precision", 0.5, "ill"), 150)
    return plan.certify(Y[plan.rows])


def fitted(goal):
    return CertifiedClassifier(GaussianNB(), goal=goal, random_state=0).fit(
        P[:, None], Y
    )


KINDS = {
    "no goal": lambda: certify_predictions(Y, SAID),
    "threshold": lambda: certify_threshold(Y, P, RECALL),
    "two goals": lambda: certify_threshold(Y, P, [RECALL, Goal("error", 0.1)], by=SITE),
    "cost": lambda: certify_threshold(Y, P, Goal("cost", 0.9), costs=COSTS),
    "abstaining": lambda: certify_threshold(Y, P, Goal("decided_error", 0.05)),
    "sets": lambda: fitted(Goal("coverage", 0.95)),
    "learnt rule": lambda: fitted(Goal("f1", 0.5, "ill")),
    "groups": lambda: certify_threshold(Y, P, RECALL, groups=np.arange(N) // 3),
    "unproven": lambda: certify_predictions(Y, SAID, goal=Goal("error", 0.155)),
    "refuted": lambda: certify_predictions(Y, SAID, goal=Goal("recall", 0.99)),
    "strata": lambda: certify_predictions(SOME, SAID, strata=SAID, goal=ERROR),
    "prevalence": lambda: certify_predictions(Y, SAID, prevalence={"ill": 0.03}),
    "judge": lambda: certify_predictions(SOME, SAID, judge=OLD, goal=ERROR),
    "sequential": lambda: certify_outcomes(Y == SAID, goal=ERROR, sequential=True),
    "plan": planned,
    "improvement": lambda: certify_improvement(Y, SAID, OLD),
    "best": lambda: certify_best(Y, {"new": SAID, "old": OLD}, goal=ERROR),
    "PAC-Bayes": lambda: PBGD1(kernel="linear", random_state=0).fit(P[:, None], Y),
}


@cache
def made(kind):
    return KINDS[kind]()


@pytest.fixture
def report(tmp_path):
    def report(thing, **names):
        write_report(thing, tmp_path / "r.html", **names)
        return opened(tmp_path / "r.html")

    return report


def opened(path):
    return BeautifulSoup(Path(path).read_text("utf-8"), "html.parser")


def answers(page):
    return {s.h2.text.rstrip("?"): s.div.get_text(" ") for s in page.select(".answer")}


def shown(page):
    """Return the text that a reviewer reads, which is all but the JSON."""
    texts = page.body.find_all(string=True)
    return " ".join(text for text in texts if not text.find_parent("details"))


def table_under(page, heading):
    rows = page.find("h2", string=heading).find_next("tbody").find_all("tr")
    return {row.th.text: [cell.text for cell in row.find_all("td")] for row in rows}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_answers_the_five_questions_first_in_plain_words(kind, report):
    page = report(made(kind), model_name="Triage 2", data_name="March")
    found = answers(page)
    assert tuple(h2.text.rstrip("?") for h2 in page.find_all("h2")[:5]) == QUESTIONS
    assert all(len(found[question].split()) > 1 for question in QUESTIONS)
    assert "Triage 2" in page.title.text and "Triage 2" in found["Of which model"]
    assert "March" in found["On what data"] and str(date.today().year) in page.p.text
    assert page.find_all("h2")[-1].text == "For a specialist"
    jargon = r"`|--\w|Hint|predict_proba|GridSearchCV|\bnan\b|\bNone\b"
    assert not re.search(jargon, shown(page))
    assert not re.search(r"\d\.\d{5}|δ|Gibbs|KL", " ".join(found.values()))


@pytest.mark.parametrize("kind", KINDS)
def test_the_text_the_notebook_and_the_report_share_their_words(kind, report):
    c = getattr(made(kind), "certificate_", made(kind))
    notebook = BeautifulSoup(c._repr_html_(), "html.parser")
    brief, full = (" ".join(text.split()) for text in (str(c), c.details()))
    page = report(c)
    promised = page.select_one(".lead").text
    assert all(promised in text for text in (brief, full))
    assert notebook.strong.text.splitlines()[-1].removeprefix("Goal met. ") in promised
    for assumption in page.select(".answer")[4].find_all("li"):
        assert assumption.text in brief and assumption.text in notebook.text
    assert all(" ".join(line.split()) in full for line in c.assumptions)
    assert Certificate.from_json(page.pre.text) == c and c.verify()


def test_the_price_and_the_confusion_matrix_count_every_row(report):
    c = made("threshold")
    said = np.where(c.threshold <= P, "ill", "healthy")
    (cleared, alarms), (missed, found) = matrix = confusion_matrix(Y, said)
    page = report(c)
    price = f"{alarms} of the {cleared + alarms} 'healthy' rows were called 'ill'"
    assert price in answers(page)["At what price"] and price in " ".join(str(c).split())
    counts = table_under(page, "What it got right and wrong")
    assert [list(map(int, row[1:])) for row in counts.values()] == matrix.tolist()
    classes = table_under(page, "Each class")
    assert f"{found} of {found + missed}" in classes["Sensitivity: recall of ill"][0]
    assert (
        f"{cleared} of {cleared + alarms}"
        in classes["Specificity: recall of healthy"][0]
    )
    assert f"{found} of {found + alarms}" in classes["Precision of ill"][0]
    errors = table_under(page, "Other measures")["Error rate"][0]
    assert c.m == N - 1 and f"{alarms + missed} of {N:,}" in errors
    before, _, after = shown(page).partition("For a specialist")
    assert f"{N - 1:,}" not in before and "leave that row out" in after


def test_a_price_s_limit_is_its_claim_rounded_to_the_safe_side():
    c = made("threshold")
    limits = re.findall(r"rows, at most ([\d.]+)%", " ".join(str(c).split()))
    claims = c.claim("recall", "healthy"), c.claim("precision", "ill")
    for limit, claim in zip(limits, claims, strict=True):
        assert 0 <= float(limit) / 100 - (1 - claim.bound) < 0.001


def test_subgroups_add_up_and_a_goal_is_not_shown_as_met_for_them(report):
    page = report(made("two goals"))
    seen = [row[0] for row in table_under(page, "Each subgroup").values()]
    sizes = [int(re.search(r"of (\d+) rows", text)[1]) for text in seen]
    assert sizes == [np.sum(site == SITE) for site in ("north", "south")]
    goals = table_under(page, "The goal")
    assert goals["Error rate is at most 10%, in each subgroup"][-1] == "met in 0 of 2"


def test_a_plan_says_that_it_cannot_see_the_price(report):
    assert "does not show" in answers(report(made("plan")))["At what price"]


def test_a_plain_fit_prints_a_line_for_the_promise_and_each_assumption():
    c = fitted(None).certificate_
    assert len(str(c).splitlines()) == len(c.assumptions) + 3
    assert "precision of ill" in c.details() and "precision" not in str(c)


def test_claims_that_an_argument_asks_for_are_printed_without_a_goal():
    text = str(certify_predictions(Y, SAID, by=SITE, costs=COSTS, scores=P))
    assert all(what in text for what in ("error rate in north", "mean cost", "AUC"))


def test_missing_answers_have_a_column_and_are_no_false_alarms(report):
    said = np.where(np.arange(N) % 50 == 0, None, SAID)
    c = certify_predictions(Y, said, goal=Goal("recall", 0.5, "ill"))
    assert {(t, a): n for t, a, n in c.confusion} == Counter(zip(Y, said, strict=True))
    assert "were called" not in str(c) and "Called no class" in shown(report(c))


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["confusion"][1].__setitem__(2, 1),
        lambda record: record["confusion"].pop(1),
        lambda record: record["figures"].update(seen_in_all=0.01),
        lambda record: record["figures"].update(m_in_all=10 * N),
    ],
)
def test_counts_that_are_only_shown_cannot_be_improved_by_hand(edit):
    record = json.loads(made("threshold").to_json())
    edit(record)
    assert not Certificate.from_json(json.dumps(record)).verify()


def test_names_stay_text(report):
    label = "<b>$ill$</b>"
    y, by = np.where(Y == "ill", label, Y), np.where(SITE == "north", '"><i>N', SITE)
    c = certify_threshold(y, P, Goal("recall", 0.8, label), by=by)
    page = report(c, model_name="<script>", data_name="</title><i>")
    assert not page.find(["b", "i", "script"]) and "thresholds" in page.img["alt"]
    assert list(table_under(page, "Each subgroup")) == ['"><i>N', "south"]
    assert page.h1.text == "Certificate: <script>"


def test_what_has_no_name_or_no_certificate(report):
    assert "was not named" in answers(report(made("no goal")))["On what data"]
    assert "PBGD1" in report(made("PAC-Bayes")).h1.text
    assert "new" in report(made("best")).h1.text
    with pytest.raises(TypeError, match="certify_holdout"):
        report(GaussianNB())
    with pytest.raises(TypeError, match="data_name must be text"):
        report(made("no goal"), data_name=Y)
    with pytest.raises(ValueError, match="does not follow"):
        report(replace(made("no goal"), risk_bound=0.01))


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("stored/*/*.json")),
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_a_stored_certificate_has_a_report(path, report):
    page = report(Certificate.from_json(path.read_bytes()))
    assert tuple(answers(page))[:5] == QUESTIONS


def test_a_withdrawn_report_shows_the_doubt_and_no_result(run):
    rows = pd.DataFrame({"p": P, "q": P[::-1], "y": Y})[:200]
    pd.concat([rows, rows]).to_csv("twice.csv", index=False)
    run("fit twice.csv --report r.html")
    text = shown(opened("r.html"))
    assert "Withdrawn" in text and "exactly 2 times" in text
    assert not re.search(r"never (seen|saw)|at most|at least|`|--groups", text)


def test_the_commands_name_the_model_and_give_details(run):
    pd.DataFrame({"truth": Y, "answer": SAID}).to_csv("t.csv", index=False)
    gate = "certify t.csv --target truth --predicted answer --report r.html"
    assert "precision of ill" not in run(gate).out
    assert opened("r.html").h1.text == "Certificate: Unnamed model (column 'answer')"
    assert "t.csv" in answers(opened("r.html"))["On what data"]
    done = run(f"{gate} --details --json", "--model-name", "A b", "--data-name", "C d")
    found = answers(opened("r.html"))
    assert "A b" in found["Of which model"] and "C d" in found["On what data"]
    Path("c.json").write_text(done.out)
    assert (
        "precision of ill" in done.err and "precision" not in run("verify c.json").out
    )
    assert "precision of ill" in run("verify c.json --details").out
    assert "--method picks" in run("fit t.csv --model svm --report r.html").err


def test_a_table_that_holds_at_once_shows_no_bound_of_a_goal(report):
    c = certify_predictions(Y, SAID, goal=[Goal("recall", 0.5, k) for k in set(Y)])
    for recall, precision in table_under(report(c), "Each class").values():
        assert recall.startswith("see the goal") and precision.startswith("at least")


def test_no_class_is_called_the_positive_one_unasked(report):
    page = report(made("no goal"))
    assert list(table_under(page, "Each class")) == ["healthy", "ill"]


def test_a_price_with_groups_says_what_it_counts(report):
    found = answers(report(made("groups")))
    assert "one row of each group" in found["At what price"]
    assert "groups equally" in found["At what price"]
    assert "On new rows" not in found["At what price"]


def test_an_answer_of_a_third_class_is_no_false_alarm():
    scores = np.column_stack([P, np.arange(N) % 2])
    three = np.where(np.arange(N) % 4 == 0, "unsure", Y)
    model = GaussianNB().fit(scores, three)
    c = certify_holdout(model, scores, Y, goal=Goal("recall", 0.2, "ill"))
    assert "unsure" in model.predict(scores) and "were called" not in str(c)


def test_a_plan_without_labels_or_without_errors_reads_plainly(report):
    plan = plan_labels(SAID, Goal("error", 0.1), 200)
    assert "not measured" in answers(report(plan.certify([])))["At what price"]
    assert "seen: 0% on" in " ".join(str(plan.certify(SAID[plan.rows])).split())


def test_only_a_threshold_says_which_recall_is_the_specificity(report):
    for_healthy = Goal("recall", 0.6, "healthy")
    c = certify_threshold(Y, P, for_healthy, scores_for="ill")
    assert "Sensitivity: recall of ill" in table_under(report(c), "Each class")
    assert "Misses:" in str(c) and "were called" not in str(c)
    c = certify_predictions(Y, SAID, goal=for_healthy)
    assert "The other class:" in str(c) and "specificity" not in str(c)


def printed(certificate):
    return " ".join(str(certificate).split())


def test_a_goal_for_the_usual_class_is_not_called_a_sensitivity(report):
    c = fitted(Goal("recall", 0.7, "healthy")).certificate_
    assert "The other class:" in printed(c) and "specificity" not in printed(c)
    assert list(table_under(report(c), "Each class"))[-2:] == ["healthy", "ill"]


def test_misses_say_that_they_count_rows_left_to_a_person():
    goal, missed = Goal("precision", 0.5, "ill"), ((Y == "ill") & (SAID != Y)).sum()
    passing = certify_predictions(Y, SAID, decided=abs(P - 0.5) > 0.1, goal=goal)
    assert f"Misses, undecided rows included: {missed} of" in printed(passing)
    assert f"Misses: {missed} of" in printed(certify_predictions(Y, SAID, goal=goal))


@pytest.mark.parametrize(
    ("labels", "design"),
    [
        (Y, {"prevalence": {"ill": 0.03}}),
        (SOME, {"strata": SITE}),
        (SOME, {"judge": Y}),
    ],
)
def test_a_weighted_cost_is_called_an_estimate(labels, design):
    c = certify_predictions(labels, SAID, costs=COSTS, goal=ERROR, **design)
    assert "The mean cost was an estimated" in printed(c)


def test_a_plain_cost_is_the_rows_own():
    cost = np.mean([COSTS.get(pair, 0) for pair in zip(Y, SAID, strict=True)])
    c = certify_predictions(Y, SAID, costs=COSTS, goal=ERROR)
    assert f"The mean cost was {cost:.3g}." in printed(c)


@pytest.mark.parametrize("only", ["ill", "healthy"])
def test_rows_of_one_class_do_not_price_the_others(report, only):
    rows, goal = np.equal(Y, only), Goal("recall", 0.8, only)
    c = certify_threshold(Y[rows], P[rows], goal, scores_for="ill")
    price = answers(report(c))["At what price"]
    assert f"not measured, since every row is {only!r}" in price
    assert "Wrong calls" not in price and "False alarms" not in price


def test_an_estimate_says_that_it_leaves_out_strata_without_labels():
    options = {"strata": SAID, "costs": COSTS, "goal": Goal("precision", 0.5, "ill")}
    flagged = np.where(SAID == "ill", Y, None)
    text = printed(certify_predictions(flagged, SAID, **options))
    assert text.count("an estimated") == text.count("strata that have labels") == 3
    assert "that have labels" not in printed(certify_predictions(SOME, SAID, **options))


def test_the_price_of_a_threshold_is_not_given_as_a_count(report):
    text = report(KINDS["cost"]()).get_text()
    assert "the choice of threshold" in text and "thresholds tried" not in text


def test_gaps_and_unknown_labels_add_up_to_the_skipped_rows():
    plan = plan_labels(SAID, Goal("error", 0.5), 200)
    labels = Y[plan.rows][:100].astype(object)
    labels[1:20:4], labels[30:50:2] = None, "other"
    text = printed(plan.certify(labels))
    assert "15 skipped" in text and "worst: 5 of the first 100" in text
    assert "skipped, and at their worst: 10 of the labels" in text


def test_a_plan_s_figure_says_that_it_counts_skipped_rows():
    plan = plan_labels(SAID, Goal("error", 0.1), 200)
    labels = np.where(np.arange(100) % 4 == 1, None, SAID[plan.rows][:100])
    assert "25 skipped at their worst" in " ".join(str(plan.certify(labels)).split())
