"""The best of several candidates, and a model that was picked by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import beta
from sklearn.dummy import DummyClassifier

from pbgd_lit import (
    Certificate,
    Goal,
    certify_best,
    certify_holdout,
    certify_improvement,
    certify_outcomes,
    certify_predictions,
    certify_threshold,
)

rng, N = np.random.default_rng(0), 1500
y = 1 * (rng.random(N) < 0.2)
site = rng.choice(["north", "south"], N)


def model(miss, false_alarm):
    return y ^ (rng.random(N) < np.where(y, miss, false_alarm))


MODELS = {
    "poor": model(0.3, 0.3),
    "eager": model(0.02, 0.15),
    "shy": model(0.3, 0.01),
    "frantic": model(0.0, 0.6),
}
SAMPLES = {
    "uniform": {},
    "by site": {"by": site},
    "groups": {"groups": np.arange(N) // 3},
    "strata": {"strata": site, "shares": {"north": 0.7, "south": 0.3}},
    "prevalence": {"prevalence": {1: 0.1}},
    "sequential": {"sequential": True},
}


def test_every_error_bound_is_clopper_pearson_at_its_share():
    c = certify_best(y, MODELS)
    bounds = {k.label: k.bound for k in c.rivals if k.measure == "error"}
    assert c.chosen == "shy" and c.n_candidates == 4 and c.delta == 0.05
    for name, bound in (bounds | {"shy": c.risk_bound}).items():
        errors = np.sum(MODELS[name] != y)
        assert bound == pytest.approx(beta.isf(0.05 / 4, errors + 1, N - errors))


def test_a_lead_pays_for_every_ordered_pair():
    c = certify_best(y, MODELS | {"twin": MODELS["shy"]})
    assert c.chosen == "shy" and set(c.beats) == {"poor", "eager", "frantic"}
    lead = next(k for k in c.rivals if (k.measure, k.label) == ("improvement", "poor"))
    alone = certify_improvement(y, MODELS["shy"], MODELS["poor"], 0.05 / 20)
    assert lead.bound == pytest.approx(alone.claim("improvement").bound)


def test_a_lead_pays_for_the_pairs_that_are_not_shown():
    c = certify_best(y, {n: MODELS[n] for n in ("shy", "poor")}, n_candidates=100)
    assert c.rivals[1].figures["delta"] == pytest.approx(0.05 / (100 * 99))
    assert c.verify() and not replace(c, chosen="poor").verify()


@pytest.mark.filterwarnings("ignore:The certificate is withdrawn")
def test_a_withdrawn_certificate_says_nothing_good_of_anyone():
    drifting = y ^ (rng.random(N) < np.where(np.arange(N) > 0.8 * N, 0.2, 0.005))
    c = certify_best(y, MODELS | {"drifting": drifting}, goal=Goal("error", 0.2))
    assert c.verdict == "withdrawn" and c.beats == ()
    assert "reach the goal" not in " ".join(c.notes)


@pytest.mark.parametrize("sample", SAMPLES)
def test_each_claim_is_that_of_one_model_at_a_quarter_of_delta(sample):
    given = {"goal": Goal("recall", 0.85), **SAMPLES[sample]}
    c = certify_best(y, MODELS, **given)
    alone = certify_predictions(y, MODELS["eager"], 0.05 / 4, **given)
    assert c.chosen == "eager" and c.goal_met
    assert [k.bound for k in c.claims] == pytest.approx([k.bound for k in alone.claims])
    assert c.verify() and Certificate.from_json(c.to_json()) == c


def test_a_judge_helps_with_the_leads_too():
    labels = np.where(np.arange(N) < 300, y, np.nan)
    judge = np.where(rng.random(N) < 0.02, 7, y)
    odd = np.where(rng.random(N) < 0.3, 7, MODELS["poor"])
    c = certify_best(labels, {"shy": MODELS["shy"], "odd": odd}, judge=judge)
    alone = certify_improvement(labels, MODELS["shy"], odd, 0.025, judge=judge)
    assert c.rivals[1].bound == pytest.approx(alone.claim("improvement").bound)


@pytest.mark.parametrize(
    "given, winner",
    [
        ({"goal": Goal("recall", 0.9)}, "eager"),
        ({"goal": Goal("recall", 0.975)}, "frantic"),
        ({"goal": Goal("balanced_error", 0.4)}, "eager"),
        ({"costs": {(1, 0): 10, (0, 1): 1}}, "eager"),
    ],
)
def test_the_goal_or_the_costs_say_what_is_best(given, winner):
    assert certify_best(y, MODELS, **given).chosen == winner


def test_a_goal_is_refuted_only_if_it_is_for_every_candidate():
    assert certify_best(y, MODELS, goal=Goal("error", 0.01)).verdict == "refuted"
    goals = [Goal("recall", 0.9), Goal("error", np.mean(MODELS["eager"] != y))]
    c = certify_best(y, MODELS, goal=goals)
    assert (c.chosen, c.verdict) == ("eager", "unproven")
    assert "No candidate is shown" in " ".join(str(c).split())


def test_a_rival_is_not_beaten_on_rows_that_it_did_not_answer():
    partly = np.where(np.arange(N) % 2, MODELS["shy"], np.nan)
    c = certify_best(y, {"whole": MODELS["shy"], "partly": partly})
    assert c.chosen == "whole" and c.beats == ()
    assert any(note.startswith("For partly: Counted as errors") for note in c.notes)


def test_any_table_and_any_names_will_do():
    frame = pd.DataFrame(MODELS)
    assert certify_best(y, pl.DataFrame(MODELS)) == certify_best(y, frame)
    for names in [0, 1, 2, 3], [0.1, 1.0, 10.0, 100.0], ["a", "b", "inf", "c"]:
        c = certify_best(y, frame.set_axis(names, axis=1))
        assert Certificate.from_json(c.to_json()).chosen == c.chosen == names[2]


def test_one_candidate_is_a_plain_certificate():
    c = certify_best(y, {"shy": MODELS["shy"]})
    assert replace(c, chosen=None) == certify_predictions(y, MODELS["shy"])


@pytest.mark.parametrize(
    "certify",
    [
        lambda **given: certify_predictions(y, MODELS["shy"], **given),
        lambda **given: certify_improvement(y, MODELS["shy"], MODELS["poor"], **given),
        lambda **given: certify_outcomes(y == MODELS["shy"], **given),
        lambda **given: certify_threshold(
            y, y + np.sin(np.arange(N)), Goal("recall", 0.9), **given
        ),
        lambda **given: certify_holdout(
            DummyClassifier().fit(y, y), np.arange(N)[:, None] ** 0.5, y, **given
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The certificate is withdrawn")
def test_n_candidates_divides_delta_and_says_what_is_true(certify):
    c, divided = certify(n_candidates=12), certify(delta=0.05 / 12)
    assert [k.bound for k in c.claims] == pytest.approx(
        [k.bound for k in divided.claims]
    )
    assumed = " ".join(c.assumptions)
    assert "At most 12 models" in assumed and "not picked" not in assumed
    assert c.verify() and c.delta == 0.05


def test_an_unpaid_winner_or_lead_does_not_verify():
    c, two = certify_best(y, MODELS), {n: MODELS[n] for n in ("shy", "poor")}
    assert not replace(certify_best(y, two), rivals=c.rivals).verify()
    assert not replace(c, chosen=None).verify()
    better = replace(c.rivals[1], bound=c.rivals[1].bound + 0.01)
    assert not replace(c, rivals=(c.rivals[0], better, *c.rivals[2:])).verify()


@pytest.mark.parametrize(
    "given, message",
    [
        ({"candidates": {}}, "from 1 to"),
        ({"candidates": list(MODELS.values())}, "a data frame or a dict"),
        ({"candidates": pd.DataFrame(np.c_[y, y], columns=["a", "a"])}, "same name"),
        ({"candidates": MODELS | {"cut": y[1:]}}, r"candidates\['cut'\]"),
        ({"candidates": MODELS | {"p": rng.random(N)}}, "'p'.* holds scores"),
        ({"y": pd.Series(y, name="t"), "candidates": {"t": y}}, "column of labels"),
        ({"n_candidates": 3}, "4 candidates are given"),
        ({"n_candidates": 4.5}, "whole number"),
        ({"scores": y}, "takes no 'scores'"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        certify_best(**{"y": y, "candidates": MODELS} | given)
