"""Issuing, checking, storing and printing certificates."""

import json
import math
from dataclasses import FrozenInstanceError, replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import beta, norm

from pbgd_lit import Certificate, certify_holdout
from pbgd_lit.certificates.claim_sets import ClassBound
from pbgd_lit.certificates.wording import percent


def issue(method="pac-bayes", **figures):
    return Certificate.issue(
        method, **{"empirical_risk": 0.1, "m": 100, "delta": 0.05} | figures
    )


def upper_root(budget, q=0.1):
    return brentq(
        lambda p: q * math.log(q / p) + (1 - q) * math.log((1 - q) / (1 - p)) - budget,
        q,
        0.999,
    )


def test_each_method_gives_its_formula():
    assert issue("test-set", n_candidates=2).risk_bound == pytest.approx(
        beta.ppf(0.975, 11, 90)
    )
    assert issue("test-set").gibbs_bound is None
    assert issue("group-test-set").risk_bound == pytest.approx(
        upper_root(math.log(20) / 100)
    )
    gibbs = 0.25409988466238727  # from the 60-digit table
    assert issue(kl=2).risk_bound == pytest.approx(2 * gibbs)
    shifted = issue(kl=2 - math.log(6), n_candidates=6, shift=1.5)
    assert shifted.gibbs_bound == pytest.approx(gibbs)
    assert shifted.risk_bound == pytest.approx(gibbs / norm.cdf(1.5))
    bag = issue("out-of-bag", n_candidates=30, n_pooled=3)
    assert bag.risk_bound == pytest.approx(2 * upper_root(math.log(10 * 20 * 20) / 100))
    assert issue("out-of-bag", m=0).risk_bound == 1


@pytest.mark.parametrize("kl", [np.float32(2), math.inf])
def test_json_round_trip(kl):
    recall = ClassBound.issue("é", "recall", np.int64(8), 10, 0.05)
    certificate = issue(kl=kl, m=np.int64(100), class_bounds=[recall], notes=["a note"])
    text = certificate.to_json()
    assert json.loads(text, parse_constant=pytest.fail)["format_version"] == 3
    for stored in (text, "\ufeff" + text, text.encode("utf-16")):
        assert Certificate.from_json(stored) == certificate
    assert certificate.verify()
    with pytest.raises(FrozenInstanceError):
        certificate.risk_bound = 0


@pytest.mark.parametrize(
    "change",
    [
        {"risk_bound": 0.4},
        {"risk_bound": math.nan},
        {"gibbs_bound": 0.2},
        {"empirical_risk": 0.11},
        {"kl": 2.1},
        {"kl": -5},
        {"m": 99},
        {"delta": 0.01},
        {"delta": 2},
        {"n_candidates": 2},
        {"method": "trust-me"},
        {"baseline_error": 2.0},
        {"baseline_error": float("nan")},
        {"class_bounds": (ClassBound.issue("a", "recall", 800, 1000, 0.05),)},
        {"class_bounds": (ClassBound("a", "recall", 8, 10, 0.05, 0.8),)},
        {"class_bounds": (ClassBound.issue("a", "recall", 8, 10, 0.05),) * 2},
    ],
)
def test_a_bound_that_does_not_follow_fails_to_verify(change):
    assert not replace(issue(kl=2), **change).verify()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: r.pop("n_candidates"), "'n_candidates' is missing"),
        (lambda r: r.update(extra=1), "'extra' is unknown"),
        (lambda r: r.update(m="100"), "'m' cannot be"),
        (lambda r: r.update(m=True), "'m' cannot be"),
        (lambda r: r.update(class_bounds=[3]), "not an object"),
        (lambda r: r.update(format_version=4), "upgrade"),
        (lambda r: r.pop("doubts"), "'doubts' is missing"),
        (lambda r: r.update(doubts=[1]), "doubts must be text"),
        (lambda r: r.clear(), "not a certificate"),
    ],
)
def test_damaged_json_is_refused(damage, message):
    record = json.loads(issue().to_json())
    damage(record)
    with pytest.raises(ValueError, match=message):
        Certificate.from_json(json.dumps(record))


def test_printing_rounds_outward():
    assert [percent(r) for r in (0.12341, 0.000231, 1, 0)] == [
        "12.4%",
        "0.024%",
        "100.0%",
        "0.0%",
    ]
    assert percent(0.99999, math.floor) == "99.9%"
    assert "99.9999%" in str(issue(delta=1e-6))


def test_an_empty_promise_is_flagged():
    assert "says nothing" in str(issue(kl=2, baseline_error=0.3))
    assert "says nothing" not in str(issue("test-set", baseline_error=0.3))


def test_labels_stay_text_in_html():
    bound = ClassBound.issue("<script>", "recall", 8, 10, 0.05)
    html = issue("test-set", class_bounds=[bound], notes=["<b>"])._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html and "<b>" not in html


def screening(found):
    """Certify a model that flags 250 of 1,000 rows, and so many of the 50 cases."""
    y = np.repeat(["ill", "well"], [50, 950])
    flagged = np.r_[:found, 50 : 300 - found]
    predicted = np.where(np.isin(np.arange(1000), flagged), "ill", "well")
    order = np.random.default_rng(0).permutation(1000)
    return certify_holdout(
        SimpleNamespace(predict=np.asarray), predicted[order], y[order]
    )


def test_a_screening_model_leads_with_its_useful_claims():
    useful, blind = screening(found=48), screening(found=12)
    assert useful.vacuous and blind.vacuous and "says nothing useful" in str(blind)
    text = " ".join(str(useful).split())
    least = percent(beta.ppf(0.05 / 4, 48, 3), math.floor)
    assert text.startswith(
        f"With 95% confidence, this model's recall of ill is at least {least}"
    )
    assert (
        "As an error rate, that is no better" in text and "nothing useful" not in text
    )
