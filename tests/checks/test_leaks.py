"""Leaks and batch dependence are caught for every kind of input."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler, scale
from sklearn.svm import SVC, LinearSVC

from pbgd_lit import (
    PBGD1,
    PBGD2,
    PBGD3,
    CertifiedClassifier,
    LobagClassifier,
    SelfCertifiedClassifier,
    StumpBoost,
    Stumps,
    bias_variance,
    certify,
    certify_holdout,
)
from pbgd_lit.linear.reading import weights_of
from pbgd_lit.tools.cli import main


def rows(seed, n=200):
    rng = np.random.default_rng(seed)
    X = rng.normal(3, 1, size=(n, 4))
    return X, (X[:, 0] - X[:, 1] + 0.7 * rng.normal(size=n) > 0).astype(int)


X, Y = rows(0)
BATCH_STEPS = {
    "scale": scale,
    "ranks": lambda X: rankdata(X, axis=0) / len(X),
    "centre": lambda X: X - X.mean(axis=0),
    "standardise": lambda X: (X - X.mean(axis=0)) / X.std(axis=0),
    "one column": lambda X: np.c_[scale(X[:, 0]), X[:, 1:]],
}


def piped(step):
    return make_pipeline(step, LogisticRegression())


USES = {
    "CertifiedClassifier": lambda s: CertifiedClassifier(piped(s)).fit(X, Y),
    "certify_holdout": lambda s: certify_holdout(piped(s).fit(*rows(1)), X, Y),
    "PBGD1": lambda s: PBGD1(kernel="linear", preprocessor=s).fit(X, Y),
    "PBGD2": lambda s: PBGD2(gamma=0.1, preprocessor=s).fit(X, Y),
    "PBGD3": lambda s: PBGD3(gamma=0.1, C=1, preprocessor=s).fit(X, Y),
    "draw": lambda s: SelfCertifiedClassifier("linear", preprocessor=s).fit(X, Y),
    "prior": lambda s: PBGD1(prior=piped(s).fit(*rows(1))).fit(X, Y),
    "Lobag": lambda s: LobagClassifier(SVC(), n_estimators=25, preprocessor=s).fit(
        X, Y
    ),
    "Lobag's voters": lambda s: LobagClassifier(piped(s), n_estimators=25).fit(X, Y),
}


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)  # noqa: NPY002


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("step", BATCH_STEPS)
def test_a_step_that_looks_at_its_batch_is_refused(use, step):
    with pytest.raises(ValueError, match="batch"):
        USES[use](FunctionTransformer(BATCH_STEPS[step]))


@pytest.mark.parametrize("use", USES)
def test_a_function_of_one_row_passes(use):
    result = USES[use](FunctionTransformer(np.arcsinh))
    assert "batch" not in str(getattr(result, "certificate_", result))


def test_other_ways_to_depend_on_the_batch():
    top_half = SimpleNamespace(predict=lambda X: (X[:, 0] > np.median(X[:, 0])) * 1)
    seeded_guess = DummyClassifier(strategy="uniform", random_state=0).fit(X, Y)
    for model in top_half, seeded_guess:
        with pytest.raises(ValueError, match="depend on their batch"):
            certify_holdout(model, X, Y)

    def kernel(A, B):
        return rbf_kernel(A - A.mean(axis=0), B - B.mean(axis=0), gamma=0.2)

    with pytest.raises(ValueError, match="batch"):
        PBGD1(kernel=kernel, preprocessor=None).fit(X, Y)

    gappy = pd.DataFrame(X).mask(np.random.default_rng(0).random(X.shape) < 0.2)
    fill = FunctionTransformer(lambda X: X.fillna(X.mean()).fillna(0))
    with pytest.raises(ValueError, match="batch"):
        CertifiedClassifier(piped(fill), random_state=0).fit(gappy, Y)


def test_models_that_cannot_be_probed_or_draw_at_random_are_still_certified():
    assert not certify_holdout(
        DummyClassifier(strategy="uniform").fit(X, Y), X, Y
    ).notes
    stored = SimpleNamespace(predict=lambda _: Y)
    two_inputs = SimpleNamespace(predict=lambda X: (X["a"] > X["b"]) * 1)
    for model, given in (stored, X), (two_inputs, {"a": X[:, 0], "b": X[:, 1]}):
        assert "single rows" in certify_holdout(model, given, Y).notes[0]


PRIORS = [
    SVC(),
    SVC(kernel="linear"),
    LinearSVC(),
    LogisticRegression(),
    RidgeClassifier(),
    make_pipeline(StandardScaler(with_mean=False), SVC(kernel="linear")),
    PBGD1(gamma=0.1, random_state=0),
    PBGD2(kernel="linear", random_state=0),
    PBGD1(kernel="stumps", ranges=(-3, 9)),
]


@pytest.mark.parametrize("prior", PRIORS, ids=str)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_prior_that_saw_the_rows(prior, form):
    def certificate(X_prior, y_prior):
        earlier = FrozenEstimator(clone(prior).fit(form(X_prior), y_prior))
        return PBGD1(prior=earlier).fit(form(X), Y).certificate_

    with pytest.warns(UserWarning, match="fitted on these rows"):
        leaked = certificate(X, Y)
    assert leaked.doubts == leaked.notes and "at most" not in str(leaked)
    assert str(leaked).count("The prior seems") == 1
    assert certificate(*rows(1)).doubts == ()


def test_a_prior_that_saw_some_of_the_rows_or_equal_ones():
    with pytest.warns(UserWarning, match="fitted on these rows"):
        PBGD1(prior=SVC().fit(X[:150], Y[:150])).fit(X[75:], Y[75:])
    coarse, (other, labels) = X.round(), rows(1)
    prior = SVC().fit(other.round(), labels)
    assert PBGD1(prior=prior).fit(coarse, Y).certificate_.doubts == ()


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("size", [1e-3, 1, 1e4])
def test_gamma_scale_is_recovered(kernel, form, size):
    svm = SVC(kernel=kernel).fit(form(size * X), Y)
    assert weights_of(svm).kernel.gamma == pytest.approx(1 / 4 / (size * X).var(), 1e-9)


RANGED = {
    "PBGD1": lambda r, X: PBGD1(kernel="stumps", ranges=r).fit(X, Y),
    "PBGD2": lambda r, X: PBGD2(kernel="stumps", ranges=r).fit(X, Y),
    "PBGD3": lambda r, X: PBGD3(kernel="stumps", ranges=r, C=1).fit(X, Y),
    "draw": lambda r, X: SelfCertifiedClassifier("stumps", ranges=r).fit(X, Y),
    "sparse": lambda r, X: PBGD1(kernel="stumps", ranges=r).fit(
        sparse.csr_matrix(X), Y
    ),
    "preprocessor": lambda r, X: PBGD1(kernel="linear", preprocessor=Stumps(r)).fit(
        X, Y
    ),
    "hold-out": lambda r, X: CertifiedClassifier(StumpBoost(r)).fit(X, Y),
    "Lobag": lambda r, X: LobagClassifier(piped(Stumps(r)), n_estimators=25).fit(X, Y),
    "certify": lambda r, X: certify(StumpBoost(r).fit(X, Y), X, Y),
}


@pytest.mark.parametrize("use", RANGED)
def test_ranges_from_the_rows(use):
    whole = (100 * X).round()
    for table, axis in (X, 0), (X, None), (whole, 0):
        with pytest.warns(UserWarning, match="ranges seem to come from"):
            result = RANGED[use]((table.min(axis), table.max(axis)), table)
        assert "voids" in getattr(result, "certificate_", result).notes[0]
    result = RANGED[use]((1, 5), X.round().clip(1, 5))
    assert "ranges seem" not in str(getattr(result, "certificate_", result))


NOISY = np.where(np.random.default_rng(0).random(200) < 0.06, 1 - Y, Y)
GIVEAWAYS = {
    "a copy": Y,
    "the opposite": 1 - Y,
    "in words": np.array(["kept", "left"])[Y],
    "a finer code": np.array(list("abcdef"))[3 * Y + np.arange(200) % 3],
    "an amount": Y * np.abs(X[:, 3]),
    "predictions": NOISY,
}


@pytest.mark.parametrize("kind", GIVEAWAYS)
@pytest.mark.parametrize("model", [CertifiedClassifier(), PBGD2(gamma=0.1)], ids=str)
def test_a_column_that_gives_the_label_is_named(kind, model):
    table = pd.DataFrame(X, columns=list("abcd"))
    assert not model.fit(table, Y).certificate_.notes
    certificate = model.fit(table.assign(leak=GIVEAWAYS[kind]), Y).certificate_
    assert "'leak' alone gives the label" in certificate.notes[0]


def test_a_file_of_labels_and_predictions(tmp_path, capsys):
    names = np.array(["ham", "spam"])
    table = pd.DataFrame({"guess": names[NOISY], "label": names[Y]})
    table.to_csv(tmp_path / "t.csv", index=False)
    assert main(["fit", str(tmp_path / "t.csv"), "--quiet"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "'guess' alone gives the label" in printed and "lit certify" in printed


IN_PLACE = {
    "Lobag's preprocessor": lambda s: LobagClassifier(
        SVC(), n_estimators=25, preprocessor=s
    ),
    "Lobag's other path": lambda s: LobagClassifier(
        GaussianNB(), n_estimators=25, preprocessor=s
    ),
    "Lobag's voters": lambda s: LobagClassifier(piped(s), n_estimators=25),
    "PBGD": lambda s: PBGD1(kernel="linear", preprocessor=s),
    "hold-out": lambda s: CertifiedClassifier(piped(s)),
}


@pytest.mark.parametrize("use", IN_PLACE)
def test_a_step_that_works_in_place_changes_nothing(use):
    given, results = X.copy(), []
    for copy in True, False:
        model = IN_PLACE[use](StandardScaler(copy=copy)).set_params(random_state=0)
        results.append(
            (model.fit(given, Y).certificate_, model.predict(given).tolist())
        )
    assert results[0] == results[1] and np.array_equal(given, X)


def test_the_functions_leave_x_alone_too():
    given, scaled = X.copy(), piped(StandardScaler(copy=False))
    bias_variance(scaled, given, Y, n_rounds=25)
    certify_holdout(scaled.fit(*rows(1)), given, Y)
    certify(piped(Normalizer(copy=False)).fit(X.copy(), Y), given, Y)
    assert np.array_equal(given, X)


def test_flagging_the_top_of_a_batch_is_refused():
    scores = np.random.default_rng(0).normal(size=(20_000, 1))
    top = SimpleNamespace(predict=lambda X: X[:, 0] > np.quantile(X, 0.99))
    with pytest.raises(ValueError, match="batch"):
        certify_holdout(top, scores, scores[:, 0] > 2.3)
