import numpy as np
import pandas as pd
import pytest

from pbgd_lit.tools.diagnosing import LEARNERS


def write(n, rule):
    rows = np.random.default_rng(0).normal(size=(n, 5)).round(3)
    table = (
        pd.DataFrame(rows).add_prefix("x").assign(site=np.resize(["a", "b", None], n))
    )
    table.insert(0, "label", np.where(rule(*rows.T), "ill", "well"))
    table.to_csv("rows.csv", index=False)


def answers(text):
    lines = text.splitlines()
    return [lines[i + 1].strip() for i, line in enumerate(lines) if line.endswith("?")]


def test_a_line_through_curved_classes_is_biased(run):
    write(2000, lambda a, b, c, *_: a + b * c > 0)
    status, out, err = run("diagnose rows.csv --target label --learner linear")
    cause, rows, bagging = answers(out)
    assert (status, err) == (0, "") and cause.startswith("Mostly bias")
    assert rows.startswith("Not much") and bagging.startswith("Not much")


def test_a_tree_through_slanting_classes_varies(run):
    write(2000, lambda *columns: sum(columns) > 0)
    status, out, _ = run("diagnose rows.csv --target label --learner tree")
    cause, rows, bagging = answers(out)
    assert status == 0 and "variance:" in cause
    assert rows.startswith("Yes") and bagging.startswith("Yes")


@pytest.mark.parametrize("learner", ["auto", "svm", "neighbour"])
def test_each_kind_of_learner_takes_a_small_raw_table(run, learner):
    write(40, lambda a, *_: a > 1)
    status, out, err = run(
        "diagnose rows.csv --target label --rounds 10 --learner", learner
    )
    assert (status, err, len(answers(out))) == (0, "", 3)


def test_refusals(run):
    write(30, lambda a, *_: a > 0)
    assert "at least 40 rows" in run("diagnose rows.csv --target label").err
    assert "measurements, not classes" in run("diagnose rows.csv --target x0").err
    status, _, err = run("diagnose rows.csv --learner oracle")
    assert status == 2 and all(name in err for name in LEARNERS)
