"""The alarm."""

import numpy as np
import pytest

from pbgd_lit import Goal, watch

STAKES = ((np.arange(20) + 0.5) / 20) ** 2
ERROR = Goal("error", 0.1)


def log(rates, sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=sum(sizes))
    return y, y ^ (rng.random(len(y)) < np.repeat(rates, sizes))


@pytest.mark.parametrize("healthy", [0, 3950, 9000])
def test_it_rings_where_the_plain_recursion_does(healthy):
    y, said = log([0.08, 0.2], [healthy, 1500])
    staked, purse = np.zeros(20), 1.0
    for s, loss in enumerate(y != said):
        share = 1000 / ((1000 + s) * (1001 + s))
        staked, purse = (
            (staked + share) * (1 + STAKES * (loss - 0.1) / 0.1),
            purse - share,
        )
        if staked.mean() + purse >= 20:
            break
    alarm = watch(y, said, ERROR)
    assert alarm and alarm.row == s and abs(alarm.since - healthy) < 200


def test_a_longer_log_only_goes_on_even_as_subgroups_appear():
    y, said = log([0.05], [9000])
    site = np.where(
        np.arange(9000) < 6000, np.arange(9000) % 5 + 20, np.arange(9000) % 19
    )
    said = np.where(
        (site == 22) & (np.arange(9000) % 3 == 0) & (np.arange(9000) > 2000),
        1 - y,
        said,
    )
    whole = watch(y, said, ERROR, by=site)
    assert whole.subgroup == "22" and "in 22" in repr(whole)
    for n in whole.row, whole.row + 1, 7000:
        part = watch(y[:n], said[:n], ERROR, by=site[:n])
        assert part.row == (whole.row if n > whole.row else None)


def test_a_model_at_its_goal_seldom_rings():
    rings = [watch(*log([0.1], [1500], seed), ERROR, 0.3).raised for seed in range(200)]
    assert 0 < np.mean(rings) <= 0.3


@pytest.mark.parametrize(
    "goal",
    [
        Goal("recall", 0.9, 1),
        Goal("precision", 0.9, 1),
        Goal("f1", 0.9, 1),
        Goal("cost", 0.3),
        Goal("improvement", 0),
    ],
)
def test_each_measure_can_be_watched(goal):
    y, said = log([0.04, 0.35], [2000, 2000])
    old = y ^ (np.random.default_rng(1).random(4000) < 0.1)
    alarm = watch(
        y, said, [Goal("error", 0.5), goal], old=old, costs={(0, 1): 1, (1, 0): 4}
    )
    assert alarm.goal == goal and 1800 < alarm.since < alarm.row and alarm.row > 2000


def test_gaps_are_passed_over_and_silence_is_explained():
    y, said = log([0.04, 0.35], [2000, 2000])
    dense = watch(y[::2], said[::2], ERROR)
    sparse = watch(np.where(np.arange(4000) % 2, np.nan, y), said, ERROR)
    assert (sparse.row, sparse.n_rows) == (2 * dense.row, 2000)
    assert "add it at the end" in sparse.notes[-1]
    silent = watch(y[:1], said[:1], ERROR)
    assert not silent and silent.row is None and "promises nothing" in repr(silent)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        (None, "needs a goal"),
        (Goal("auc", 0.8), "only for"),
        (Goal("cost", 1), "needs `costs`"),
        (Goal("recall", 0.9, 7), "names the class 7"),
    ],
)
def test_a_goal_that_cannot_be_watched_is_refused(goal, message):
    with pytest.raises(ValueError, match=message):
        watch(*log([0.05], [500]), goal)
