"""A small run of the study of validity, and checks of the studies' own parts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import binom
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB

from pbgd_lit import PBGD2, CertifiedClassifier, binomial_bound, kl_inverse
from pbgd_lit.experiments import challengers, ladder, validity
from pbgd_lit.experiments.baseline import TunedSVM
from pbgd_lit.linear.reading import weights_of
from pbgd_lit.tables.preprocessing import AutoPreprocessor


def too_many(count, draws):
    return binom.sf(count - 1, draws, 0.05) < 0.001


@pytest.mark.parametrize("method", validity.METHODS)
def test_no_certificate_is_false_too_often(method):
    draws = 15 if method in ("CertifiedClassifier", "certify_holdout") else 6
    cells = pd.DataFrame(
        validity.validity_cell(world, method, draws, first_seed=0)[0]
        for world in validity.WORLDS
    )
    assert cells["issued"].min() >= draws - 1
    for claim, count in cells.filter(like="false").sum().items():
        assert not too_many(count, cells["issued"].sum()), claim


@pytest.mark.parametrize("method", validity.VOTES)
def test_a_vote_s_certificate_says_something_and_holds(method):
    (cell,) = validity.validity_cell("many rows", method, 3, first_seed=0)
    assert cell["issued"] == 3 and cell["bound"] < 0.8
    assert cell["false_risk"] == cell.get("false_gibbs", 0) == 0


@pytest.mark.parametrize(
    ("leak", "draws"),
    [
        ("prior fitted on the counted rows", 6),
        ("groups ignored", 6),
        ("density ratio left out", 6),
        ("voters scored on their own bootstrap", 6),
        ("columns chosen before the split", 20),
    ],
)
def test_a_leak_is_caught(leak, draws):
    (cell,) = validity.validity_cell(validity.LEAKS[leak][0], leak, draws, first_seed=0)
    assert too_many(cell["false_risk"], draws)


@pytest.mark.parametrize("name", validity.WORLDS)
def test_a_world_s_exact_risk_is_that_of_its_samples(name):
    world, rng = validity.make_world(name), np.random.default_rng(0)
    model = GaussianNB().fit(*world.draw(rng)[:2])
    errors = []
    for _ in range(150):
        X, y, groups = world.draw(rng)
        errors.extend(np.bincount(groups, model.predict(X) != y) / np.bincount(groups))
    joint = world.joint(model.predict(world.points))
    assert joint.sum() == pytest.approx(1)
    assert abs(np.mean(errors) - 1 + joint.trace()) < 4 * np.std(errors) / np.sqrt(
        len(errors)
    )


@pytest.mark.parametrize("m", [40, 41])
def test_both_estimators_are_made_to_count_the_same_rows(m):
    X, y = make_classification(m, 4, random_state=0)
    _, held, order = ladder.halves(m, 3)
    counted = PBGD2(gamma=1, random_state=3).fit(X[order], y[order]).counted_rows_
    assert sorted(order[counted]) == list(held)
    assert list(CertifiedClassifier(random_state=3).fit(X, y).holdout_rows_) == list(
        held
    )


def test_catoni_s_step_is_the_formula_at_its_posterior():
    X, y = make_classification(120, 4, flip_y=0.1, random_state=0)
    y = 2 * y - 1
    svm = TunedSVM(AutoPreprocessor()).fit(X[:60], y[:60])
    Z, prior = svm.pipeline_[0].transform(X[60:]), weights_of(svm.pipeline_[-1])
    posterior, found = ladder.catoni_posterior(prior, svm.cv_error_, Z, y[60:])
    kl = (posterior + prior * -found["scaling"]).squared_norm() / 2
    risk = ndtr(2.5 - y[60:] * posterior.margins(Z)).mean()
    C = ladder.catoni_constant(svm.cv_error_, 60, 0.05 / 3)
    formula = (1 - np.exp(-C * risk - (kl + np.log(60)) / 60)) / (1 - np.exp(-C))
    assert found["bound"] == pytest.approx(formula / ndtr(2.5), rel=1e-3)


def test_a_well_planned_bet_gives_chernoff_s_bound():
    losses = (np.arange(200) < 20).astype(float)
    stake, centre = challengers.plan_bet(0.1, 200, 0.05)
    bound = (np.log(20) + challengers.charge(losses, stake, centre)) / (200 * stake)
    assert bound == pytest.approx(kl_inverse(0.1, np.log(20) / 200))


def test_the_challengers_hold_for_models_of_known_risk():
    rng, draws = np.random.default_rng(0), 200
    risks = {tenths: 0.08 + 0.3 / tenths for tenths in range(3, 10)}
    false = []
    for _ in range(draws):
        hardness = rng.random(200)  # shared, so that the models err together
        stages = {}
        for tenths, risk in risks.items():
            losses, seen = (hardness < risk).astype(float), 20 * tenths
            stages[tenths] = challengers.Stage(
                seen, losses[:seen].mean(), np.r_[[np.nan] * seen, losses[seen:]]
            )
        found = challengers.outcomes(stages)
        assert found["train on 50%"][0] == binomial_bound(
            np.nansum(stages[5].losses), 100
        )
        false.append(
            [
                not bound >= sum(w * risks[k] for k, w in weights.items())
                for bound, weights in found.values()
            ]
        )
    assert not too_many(np.sum(false, axis=0), draws).any()
