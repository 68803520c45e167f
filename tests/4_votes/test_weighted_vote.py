import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from pbgd_lit import (
    LobagClassifier,
    WeightedVote,
    certify,
    load_model,
    save_model,
    write_report,
)
from pbgd_lit.votes.scores import best_weights, score_voters, vote_certificate

X, Y = make_classification(600, 6, n_informative=4, class_sep=2, random_state=0)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([WeightedVote(n_estimators=5)])
def test_estimator_checks(estimator, check):
    check(estimator)


def made_up_scores(n_voters):
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.1, 0.3, (n_voters, 1)) * rng.uniform(0, 2, 6000)
    return score_voters(
        rng.random(chances.shape) < chances, rng.random(chances.shape) < 0.4
    )


@pytest.mark.parametrize("method", ["first-order", "tandem", "c-bound"])
def test_no_point_of_a_grid_has_a_lower_bound(method):
    scores = made_up_scores(3)
    steps = [(a, b, 20 - a - b) for a in range(21) for b in range(21 - a)]
    bounds = [
        vote_certificate(method, scores, weights, 0.05).risk_bound
        for weights in (best_weights(method, scores, 0.05), *np.divide(steps, 20))
    ]
    assert bounds[0] <= min(bounds) + 1e-7 and bounds[0] < 0.7


def test_first_order_weights_are_a_boltzmann_posterior():
    scores = made_up_scores(30)
    found = vote_certificate(
        "first-order",
        scores,
        weights := best_weights("first-order", scores, 0.05),
        0.05,
    )
    q, p = found.empirical_risk, found.gibbs_bound
    C = np.log(p * (1 - q) / (q * (1 - p)))
    np.testing.assert_allclose(
        weights, softmax(-C * found.m * scores.losses), atol=2e-3
    )


def test_predict_is_the_weighted_vote_that_was_certified():
    rows, y = make_classification(400, 6, n_informative=4, n_classes=3, random_state=0)
    model = WeightedVote(method="first-order", n_estimators=9, random_state=0).fit(
        rows, y
    )
    prepared = model.preprocessor_.transform(rows)
    votes = np.array([voter.predict(prepared) for voter in model.bags_[0].voters])
    shares = np.array([model.weights_ @ (votes == c) for c in range(3)]).T
    np.testing.assert_allclose(model.predict_proba(rows), shares, atol=1e-12)
    counted = model.bootstraps_ == 0
    counted[:, model.reserve_] = False
    found, own = model.certificate_, (votes != y).mean(axis=1, where=counted)
    assert found.empirical_risk == pytest.approx(model.weights_ @ own)
    assert found.m == counted.sum(axis=1).min() and len(model.reserve_) == 40
    assert found.kl == pytest.approx(model.weights_ @ np.log(9 * model.weights_))


@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_with_equal_weights_the_first_order_bound_is_lobag_s():
    lobag = LobagClassifier(
        DecisionTreeClassifier(), n_estimators=8, preprocessor=None, random_state=0
    ).fit(X, Y)
    scores = score_voters(lobag.bags_[0].votes(X) != Y, lobag.bootstraps_ == 0)
    ours = vote_certificate("first-order", scores, np.full(8, 1 / 8), 0.05)
    assert ours.risk_bound == pytest.approx(lobag.certificate_.risk_bound)
    assert lobag.certificate_.method == "out-of-bag" and ours.risk_bound < 0.5


def test_a_voter_owes_nothing_to_the_rows_that_it_counts():
    first = WeightedVote(GaussianNB(), n_estimators=3, random_state=0).fit(X, Y)
    counted = np.setdiff1d(np.flatnonzero(first.bootstraps_[0] == 0), first.reserve_)
    rows, y = X.copy(), Y.copy()
    rows[counted], y[counted] = 3 * X[counted] + 1, 1 - Y[counted]
    second = WeightedVote(GaussianNB(), n_estimators=3, random_state=0).fit(rows, y)
    means = [model.bags_[0].voters[0].model.theta_ for model in (first, second)]
    np.testing.assert_array_equal(*means)


def test_a_raw_table_is_fitted_saved_and_reported(tmp_path):
    table = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", None)})
    labels = np.where(Y, "yes", "no")
    model = WeightedVote(GaussianNB(), n_estimators=6, random_state=0).fit(
        table, labels
    )
    save_model(model, tmp_path / "model")
    again = load_model(tmp_path / "model")
    assert again.certificate_ == model.certificate_
    np.testing.assert_array_equal(
        again.predict_proba(table), model.predict_proba(table)
    )
    write_report(model, tmp_path / "report.html")
    assert "a weighted vote of 6" in (tmp_path / "report.html").read_text("utf-8")


def test_workers_do_not_change_the_result():
    one, two = (
        WeightedVote(n_estimators=6, random_state=0, n_jobs=n).fit(X, Y) for n in (1, 2)
    )
    np.testing.assert_array_equal(one.weights_, two.weights_)


def test_refusals():
    with pytest.raises(ValueError, match="method must be one of"):
        WeightedVote(method="equal").fit(X, Y)
    with pytest.raises(ValueError, match="3 classes"):
        WeightedVote(method="c-bound").fit(X, np.arange(600) % 3)
    with pytest.raises(ValueError, match="certificate_"):
        certify(WeightedVote(n_estimators=2).fit(X, Y), X, Y)
