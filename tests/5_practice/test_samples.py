"""Strata, prevalence and judges: the estimates, the worst cases and bad input."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import beta
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_score
from sklearn.naive_bayes import GaussianNB

from pbgd_lit import (
    Certificate,
    Goal,
    certify_holdout,
    certify_improvement,
    certify_outcomes,
    certify_predictions,
    write_report,
)
from pbgd_lit.bounds.claims import observed
from pbgd_lit.experiments.widths import widths_cell

rng, N = np.random.default_rng(0), 6000
ill = rng.random(N) < 0.3


def named(marks):
    return pd.Series(np.where(marks, "ill", "well"))


POOL = pd.DataFrame(
    {
        "truth": named(ill),
        "said": named(ill ^ (rng.random(N) < 0.1)),
        "old": named(ill ^ (rng.random(N) < 0.2)),
        "judge": named(ill ^ (rng.random(N) < 0.02)),
        "site": rng.choice(["a", "b", "c"], N, p=[0.6, 0.3, 0.1]),
        "sex": rng.choice(["f", "m"], N),
    }
)
BY_SITE = POOL.truth.where(POOL.groupby("site").cumcount() < 200)
AT_RANDOM = POOL.truth.where(POOL.index < 400)
ROWS = POOL[BY_SITE.notna()]
SHARES = {"a": 0.6, "b": 0.3, "c": 0.1}
COSTS = {("ill", "well"): 5, ("well", "ill"): 1, ("ill", "ill"): -1}
DESIGNS = {
    "strata": (BY_SITE, {"strata": POOL.site}),
    "small strata": (BY_SITE, {"strata": [POOL.site, POOL.index % 9]}),
    "prevalence": (POOL.truth, {"prevalence": {"ill": 0.03}}),
    "judge": (AT_RANDOM, {"judge": POOL.judge}),
}


def by_site(**options):
    given = {"strata": ROWS.site, "shares": SHARES} | options
    return certify_predictions(ROWS.truth, ROWS.said, **given)


@pytest.mark.parametrize(
    ("setting", "most"),
    [
        ("1 - precision, 500 + 500 at 3%", 0.81),
        ("error, ten strata of 30", 0.18),
        ("error, 300 labels, a judge right on 97%", 0.165),
        ("error, 300 labels, a judge that guesses", 0.19),
    ],
)
def test_the_bounds_are_tight(setting, most):
    (found,) = widths_cell(setting, 40)
    assert found["truth"] < found["bound"] <= most


def test_the_estimates_are_scikit_learns_weighted_ones():
    c, weights = by_site(), ROWS.site.map(SHARES)
    given = {"y_true": ROWS.truth, "y_pred": ROWS.said, "sample_weight": weights}
    wrong = ROWS.truth != ROWS.said
    assert c.empirical_risk == pytest.approx(np.average(wrong, weights=weights))
    for measure, score in ("precision", precision_score), ("f1", f1_score):
        due = score(**given, pos_label="ill")
        assert observed(c.claim(measure, "ill")) == pytest.approx(due)
    c = certify_predictions(ROWS.truth, ROWS.said, goal=Goal("balanced_error", 0.2))
    due = 1 - balanced_accuracy_score(ROWS.truth, ROWS.said)
    assert observed(c.claims[0]) == pytest.approx(due) and c.verdict == "met"


@pytest.mark.parametrize(("y", "design"), DESIGNS.values(), ids=DESIGNS)
def test_every_claim_is_stored_reported_and_cannot_be_tightened(y, design, tmp_path):
    goal = [Goal("error", 0.01), Goal("improvement", 0)]
    given = {"by": POOL.sex, "costs": COSTS, "goal": goal} | design
    c = certify_improvement(y, POOL.said, POOL.old, **given)
    assert c.verdict == "refuted" and c.verify()
    assert Certificate.from_json(c.to_json()) == c
    for claim in *c.claims, *c.refutations:
        step = -1e-5 if claim.upper else 1e-5
        assert not replace(claim, bound=claim.bound + step).verify()
    write_report(c, tmp_path / "report.html")
    assert "shown to be false" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("y", "design"), DESIGNS.values(), ids=DESIGNS)
def test_a_model_gets_the_bounds_of_its_predictions(y, design):
    X = np.random.default_rng(1).normal(2 * ill[:, None], size=(N, 2))
    model = GaussianNB().fit([[-1, 1], [1, -1], [1, 3], [3, 1]], named([0, 0, 1, 1]))
    found = certify_holdout(model, X, y, **design)
    due = certify_predictions(y, model.predict(X), **design)
    assert not found.doubts and found.risk_bound == pytest.approx(
        due.risk_bound, abs=0.01
    )


def test_the_rows_that_were_chosen_by_keep_the_exact_bound():
    c = certify_predictions(ROWS.truth, ROWS.said, prevalence={"ill": 0.03})
    hits = (ROWS.said == "ill")[ROWS.truth == "ill"]
    due = beta.ppf(0.05 / 4, hits.sum(), (~hits).sum() + 1)
    assert c.claim("recall", "ill").bound == pytest.approx(due)
    shares = {"ill": 0.03, "well": 0.97}
    assert by_site(strata=ROWS.truth, shares=shares).claims == c.claims
    c = by_site(strata=ROWS.said, shares=shares)
    assert c.claim("precision", "ill").method == "hit-rate"


def test_strata_that_only_happen_to_match_the_labels_fix_nothing():
    proxy = ROWS.truth.rename("proxy")
    c = by_site(strata=proxy, shares={"ill": 0.03, "well": 0.97})
    assert c.claim("recall", "ill").bound < 0.7


def test_unlabelled_rows_without_predictions_fix_nothing():
    y, said = AT_RANDOM, POOL.said.where(AT_RANDOM.notna())
    strata = POOL.said.rename("flag")
    assert (
        certify_predictions(y, said, strata=strata).claim("precision", "ill").method
        == "blocks"
    )
    c = certify_predictions(y, POOL.said, strata=strata)
    assert c.claim("precision", "ill").method == "hit-rate"
    c = certify_predictions(y, POOL.said, strata=strata.str.upper())
    assert (
        c.claim("precision", "ill").method == "blocks"
        and "add the predictions" in c.notes[0]
    )


def test_the_deal_does_not_follow_from_the_counts_of_errors():
    rng, strata = np.random.default_rng(0), np.repeat([0, 1], [300, 400])
    given = {"strata": strata, "shares": {0: 0.02, 1: 0.98}}
    bounds = set()
    for _ in range(20):
        wrong = np.r_[np.ones(300), rng.permutation(400) < 30] == 1
        bounds.add(certify_outcomes(~wrong, **given).risk_bound)
    assert len(bounds) > 10
    in_order = certify_outcomes(np.r_[np.zeros(300), np.arange(400) >= 30], **given)
    assert "draw random_state" in str(in_order).replace("\n", " ")


def test_shares_from_a_small_pool_are_called_rough():
    small = certify_predictions(
        BY_SITE[:2000], POOL.said[:2000], strata=POOL.site[:2000]
    )
    large = certify_predictions(BY_SITE, POOL.said, strata=POOL.site)
    assert "rough" in str(small) and "rough" not in str(large)


def test_a_judge_does_not_hide_the_old_models_gaps():
    old = POOL.said.mask(np.random.default_rng(0).random(N) < 0.15)
    with pytest.warns(UserWarning, match="rests on"):
        certify_improvement(AT_RANDOM, POOL.said, old, judge=POOL.judge)


def test_no_balanced_error_if_the_judge_names_a_class_without_labels():
    said, judge = POOL.said, POOL.judge.mask(POOL.index > 5990, "dead")
    with pytest.raises(ValueError, match="labels of every class"):
        certify_predictions(
            AT_RANDOM, said, judge=judge, goal=Goal("balanced_error", 0.5)
        )


@pytest.mark.parametrize("n_each", [200, 15])
def test_a_stratum_without_labels_counts_at_its_worst(n_each):
    rows = ROWS[ROWS.groupby("site").cumcount() < n_each]
    shares = {site: share * 0.8 for site, share in SHARES.items()} | {"d": 0.2}
    given = {"y": rows.truth, "predicted": rows.said, "strata": rows.site}
    c = certify_predictions(**given, shares=shares)
    known = certify_predictions(**given, shares=SHARES)
    assert c.risk_bound == pytest.approx(0.2 + 0.8 * known.risk_bound)
    assert any("'d'" in note and "worst" in note for note in c.notes)
    c = certify_predictions(
        **given, shares=shares, by=rows.site, goal=Goal("error", 0.9)
    )
    assert c.verdict == "unproven" and c.claim("error", subgroup="d").bound == 1


def test_a_judges_gap_calls_the_model_wrong():
    gaps = POOL.index % 10 == 0
    against = POOL.said.map({"ill": "well", "well": "ill"})
    found = [
        certify_predictions(AT_RANDOM, POOL.said, judge=POOL.judge.mask(gaps, other))
        for other in (against, None, "", "I cannot say")
    ]
    assert len({c.risk_bound for c in found}) == 1
    assert "no answer on 600" in str(found[1])


def test_the_certificate_says_what_the_judge_was_worth():
    c = certify_predictions(AT_RANDOM, POOL.said, judge=POOL.judge)
    agreed = (POOL.judge == AT_RANDOM).sum()
    assert f"agreed with {agreed} of the 400" in c.notes[0]
    worth = int(c.notes[0].split("as about ")[1].split()[0].replace(",", ""))
    k = c.empirical_risk * worth
    assert beta.isf(0.05, k + 1, worth - k) == pytest.approx(c.risk_bound, abs=0.001)
    marks = (POOL.said == AT_RANDOM).where(AT_RANDOM.notna())
    assert (
        certify_outcomes(marks, judge=POOL.judge == POOL.said).claims[0] == c.claims[0]
    )


def test_labels_that_were_chosen_otherwise_are_doubted():
    checked = (POOL.judge != POOL.said) & (POOL.index < 2000) | (POOL.index < 200)
    for design in (
        {"judge": POOL.judge},
        {"strata": POOL.site, "by": POOL.judge != POOL.said},
    ):
        with pytest.warns(UserWarning, match="`strata`"):
            c = certify_predictions(POOL.truth.where(checked), POOL.said, **design)
        assert c.verdict == "withdrawn"


def test_a_balanced_sample_is_pointed_to_the_remedy():
    rows = POOL.groupby("truth").head(100).sample(frac=1, random_state=0)
    assert "`prevalence`" in str(certify_predictions(rows.truth, rows.said))
    given = certify_predictions(rows.truth, rows.said, prevalence={"ill": 0.3})
    assert "balanced by" not in str(given)


@pytest.mark.parametrize("option", ["strata", "by"])
def test_a_file_sorted_by_one_of_two_columns_does_not_drift(option):
    rows = POOL.sort_values("site", kind="stable")
    said = rows.said.mask((rows.site == "c") & (rows.index % 3 == 0), "ill")
    c = certify_predictions(rows.truth, said, **{option: rows[["site", "sex"]]})
    assert not c.doubts and "sorted by" in str(c)


@pytest.mark.parametrize(
    "form",
    [
        dict,
        pl.from_pandas,
        lambda t: pa.table(dict(t)),
        lambda t: t.to_numpy(),
        lambda t: [t.site, t.sex],
        lambda t: list(t.itertuples(index=False)),
    ],
)
def test_several_columns_name_their_combinations(form):
    c = certify_predictions(POOL.truth, POOL.said, by=form(POOL[["site", "sex"]]))
    assert c == certify_predictions(
        POOL.truth, POOL.said, by=POOL.site + ", " + POOL.sex
    )
    assert c.claim("error", subgroup=("c", "f")).subgroup == "c, f"


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", " "])
def test_any_gap_is_a_row_that_was_not_labelled(gap):
    y = [label if isinstance(label, str) else gap for label in BY_SITE]
    due = certify_predictions(BY_SITE, POOL.said, strata=POOL.site)
    assert certify_predictions(y, POOL.said, strata=POOL.site) == due


@pytest.mark.parametrize("mark", [-1, "-"])
@pytest.mark.parametrize("more", [{}, {"scores": rng.random(N), "scores_for": 1}])
def test_a_mark_for_no_label_is_no_class(mark, more):
    said = pd.Series(1 * (POOL.said == "ill"), dtype=object)
    for n_labels in 400, 5000:
        y = pd.Series(1 * ill, dtype=object).where(POOL.index < n_labels, mark)
        for answers in said, said.where(POOL.index < n_labels, mark):
            with pytest.raises(ValueError, match="like a class"):
                certify_predictions(y, answers, strata=POOL.site, **more)


def test_a_real_class_may_be_minus_one_or_never_predicted():
    y = POOL.index % 3 - 1
    for labels, said in (
        (y, np.where(ill, -y, y)),
        (y + 1, 0 * y),
        (2 * ill - 1, 1 + 0 * y),
    ):
        assert certify_predictions(labels, said, strata=POOL.site).risk_bound > 0.15


def test_the_seed_shuffles_the_balanced_error_too():
    goal = Goal("balanced_error", 0.5)
    found = (
        certify_predictions(ROWS.truth, ROWS.said, goal=goal, random_state=k)
        for k in range(3)
    )
    assert len({c.claims[0].bound for c in found}) > 1


def test_gaps_do_not_rename_the_classes():
    y = np.where(AT_RANDOM.notna(), ill, np.nan)
    for said, label in (ill, "True"), (1 * ill, "1"):
        assert certify_predictions(y, said, judge=said).claim("recall", label).bound > 0


def test_blanks_among_the_old_answers_prove_no_improvement():
    with pytest.warns(UserWarning, match="rests on"):
        c = certify_improvement(
            ROWS.truth, ROWS.said, ROWS.said.mask(ROWS.sex == "f", "")
        )
    assert c.doubts


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shares": SHARES | {"c": 0.2}}, "sum to 1, and not to 1.1"),
        ({"shares": {"a": 60, "b": 30, "c": 10}}, "write 3% as 0.03"),
        ({"shares": {"a": 0.7, "b": 0.3}}, r"no share above 0 to \['c'\]"),
        ({"shares": {"a": 0.6, "b": 0.3, "C": 0.1}}, r"no share above 0 to \['c'\]"),
        ({"shares": SHARES | {"c": np.nan}}, "from 0 to 1"),
        ({"shares": [0.6, 0.3, 0.1]}, "must map"),
        ({"shares": pd.Series([0.5, 0.5], ["a", "a"])}, "twice"),
        ({"strata": None}, "needs `strata`"),
        ({"strata": ROWS.site.mask(ROWS.index == 3)}, "gap at row 3"),
        ({"strata": ROWS.site.mask(ROWS.index == 3, "")}, "gap at row 3"),
        ({"strata": ROWS.site.to_numpy()[1:]}, "differ in length"),
        ({"strata": ROWS.index, "shares": None}, "not its id"),
        ({"groups": ROWS.sex}, "cannot be used together"),
        ({"judge": ROWS.judge}, "cannot be used together"),
        ({"prevalence": {"ill": 0.1}}, "cannot be used together"),
        ({"goal": Goal("balanced_error", 0.3)}, "random sample of each class"),
        ({"goal": Goal("auc", 0.6), "scores": ROWS.index}, "random sample of each"),
    ],
)
def test_bad_strata_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        by_site(**change)


@pytest.mark.parametrize(
    ("y", "given", "message"),
    [
        (POOL.truth, {"prevalence": {"sick": 0.03}}, "names the class 'sick'"),
        (POOL.truth, {"prevalence": {"ill": 0.03, "well": 0.9}}, "sum to 1"),
        (POOL.truth, {"prevalence": {"ill": 1.0}}, "no share"),
        (POOL.truth, {"prevalence": 0.03}, "must map"),
        (AT_RANDOM, {"prevalence": {"ill": 0.03}}, "has no label"),
        (AT_RANDOM, {"judge": POOL.judge.str.upper()}, "none of the classes"),
        (AT_RANDOM, {"judge": rng.random(N)}, "holds scores"),
        (AT_RANDOM.fillna("todo"), {"judge": POOL.judge}, "'todo'.*like a class"),
        (POOL.truth.mask(POOL.index < 9, "N/A"), {"strata": POOL.site}, "'N/A'"),
        ([None] * N, {"judge": POOL.judge}, "needs labelled rows"),
        (["ill"] * N, {"goal": Goal("balanced_error", 0.9)}, "two classes or more"),
    ],
)
def test_bad_prevalences_judges_and_labels_are_named(y, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        certify_predictions(y, POOL.said, **given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"goal": Goal("recall", 0.5)}, "needs classes"),
        ({"judge": ["yes"] * 4}, "True or False"),
        ({"judge": [1] * 4, "old": [1] * 4}, "new model alone"),
    ],
)
def test_marks_of_right_and_wrong_refuse_what_needs_more(given, message):
    with pytest.raises(ValueError, match=message):
        certify_outcomes([True, False, True, True], **given)
