from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp
from sklearn.svm import SVC

from pbgd_lit import LobagClassifier
from pbgd_lit.bagging.bags import draw_bootstraps
from pbgd_lit.datasets import LOBAG_TASKS, make_waveform
from pbgd_lit.experiments.lobag_study import compare_methods, comparison, gain, plan

RESULTS = Path(__file__).parents[2] / "nbs" / "results"


def test_the_shared_fit_gives_what_the_estimators_give():
    X, y = make_waveform(1060, random_state=1)
    X, X_test, y, y_test = X[:60], X[60:], (y[:60] > 0) * 1, (y[60:] > 0) * 1
    Cs = [0.001, 0.01, 0.1, 10]
    counts = draw_bootstraps(100, 60, np.random.default_rng(0))
    row = compare_methods(
        [SVC(kernel="linear", C=C) for C in Cs], X, y, X_test, y_test, counts
    )
    wrong = {}
    for method, criterion in {"lobag": "bias", "bagging": "error"}.items():
        model = LobagClassifier(
            SVC(kernel="linear"),
            {"C": Cs},
            criterion=criterion,
            preprocessor=None,
            random_state=np.random.default_rng(0),
        )
        wrong[method] = model.fit(X, y).predict(X_test) != y_test
    single = SVC(kernel="linear", **model.best_params_).fit(X, y)
    wrong["single"] = single.predict(X_test) != y_test
    for method, errs in wrong.items():
        assert row[method] == pytest.approx(errs.mean())
    assert row["lobag_not_single"] == (wrong["lobag"] & ~wrong["single"]).sum()


def test_the_stored_results_cover_every_cell():
    for name, (_, cells) in plan(LOBAG_TASKS).items():
        stored = pd.read_csv(RESULTS / f"{name}.csv")[list(cells[0])]
        assert set(stored.itertuples(index=False, name=None)) == {
            tuple(cell.values()) for cell in cells
        }


def test_a_stored_cell_comes_back():
    stored = (
        pd.read_csv(RESULTS / "lobag_comparison.csv")
        .set_index(["task", "kernel", "draw"])
        .sort_index()
    )
    [row] = comparison("Waveform", "linear", 3)
    for method in "single", "bagging", "lobag":
        assert row[method] == pytest.approx(
            stored[method]["Waveform", "linear", 3], abs=0.001
        )


def test_gain_is_a_t_interval_over_draws():
    values = np.random.default_rng(0).normal(0.01, 0.01, (12, 3))
    index = pd.MultiIndex.from_product([range(12), range(3)], names=["draw", "task"])
    found = gain(pd.Series(values.ravel(), index))
    low, high = ttest_1samp(100 * values.mean(axis=1), 0).confidence_interval()
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(
        (low, high)
    )
    verdicts = [found.verdict(x) for x in (low - 0.01, low + 0.01, high + 0.01)]
    assert verdicts == ["holds", "unclear", "does not hold"]
