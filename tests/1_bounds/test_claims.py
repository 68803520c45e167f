"""A certificate as a set of claims, and adding a kind of bound."""

import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from scipy.stats import beta
from sklearn.naive_bayes import GaussianNB

from pbgd_lit import Certificate, CertifiedClassifier, load_model, save_model
from pbgd_lit.bounds.claims import METHODS, Claim, Method
from pbgd_lit.datasets import make_waveform

STORED = sorted(Path(__file__).parents[1].glob("stored/*/*.json"))


@pytest.fixture(scope="module")
def model():
    X, y = make_waveform(200, random_state=0)
    return CertifiedClassifier(GaussianNB(), random_state=0).fit(X, y)


def test_claims_say_what_the_attributes_say(model):
    certificate = model.certificate_
    error = certificate.claim("error")
    assert error == certificate.claims[0] and error.bound == certificate.risk_bound
    recall = certificate.claim("recall", label=1)
    hits, m, delta = (recall.figures[name] for name in ("hits", "m", "delta"))
    assert recall.bound == pytest.approx(beta.ppf(delta, hits, m - hits + 1))
    assert len(certificate.claims) == 1 + len(certificate.class_bounds) + 2  # and F1


def test_a_missing_claim_lists_what_there_is(model):
    with pytest.raises(KeyError, match=r"auc.*There are.*error.*recall"):
        model.certificate_.claim("auc")


def holds_all(new, old):
    """Tell whether some JSON has every key and value of an older one."""
    if isinstance(old, dict):
        return all(key in new and holds_all(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all, new, old))
    return new == old


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_each_stored_claim_verifies_and_no_tighter_one_does(path):
    old = json.loads(path.read_text())
    certificate = Certificate.from_json(path.read_text())
    assert holds_all(json.loads(certificate.to_json()), old | {"format_version": 3})
    assert certificate.verify()
    for claim in certificate.claims:
        step = -1e-6 if claim.upper else 1e-6
        assert claim.verify() and not replace(claim, bound=claim.bound + step).verify()


def test_every_method_is_in_a_stored_certificate():
    certificates = [Certificate.from_json(path.read_text()) for path in STORED]
    stored = {claim.method for each in certificates for claim in each.claims}
    assert METHODS.keys() - stored == set()


@pytest.fixture
def brier(monkeypatch):
    def hoeffding(empirical_risk, m, delta):
        return empirical_risk + math.sqrt(-math.log(delta) / (2 * m))

    monkeypatch.setitem(METHODS, "hoeffding", Method(hoeffding, ("brier",)))
    figures = {"empirical_risk": 0.1, "m": 50, "delta": 0.05}
    return Claim.issue("brier", "hoeffding", figures)


def test_a_new_bound_is_one_function_and_one_entry(brier, model, tmp_path, monkeypatch):
    certificate = replace(model.certificate_, further_claims=(brier,))
    assert certificate.verify()
    assert certificate.claim("brier") == brier
    assert "Brier score is at most 0.274" in str(certificate)
    assert Certificate.from_json(certificate.to_json()) == certificate
    monkeypatch.setattr(model, "certificate_", certificate)
    save_model(model, tmp_path / "m")
    assert load_model(tmp_path / "m").certificate_ == certificate

    monkeypatch.delitem(METHODS, "hoeffding")
    assert not certificate.verify()


def test_claims_that_hold_together_cannot_spend_more_than_delta(brier, model):
    twice = (brier, replace(brier, subgroup="south"))
    assert not replace(model.certificate_, further_claims=twice).verify()
