import numpy as np
import pytest

from pbgd_lit.datasets import (
    GERMAIN_TASKS,
    LOBAG_TASKS,
    load_task,
    make_p2,
    make_waveform,
)

# Training rows, test rows and attributes, from Table 1 of Germain et al. (2009).
PRINTED_SIZES = {
    "Usvotes": (235, 200, 16),
    "Credit-A": (353, 300, 15),
    "Glass": (107, 107, 9),
    "Haberman": (144, 150, 3),
    "Heart": (150, 147, 13),
    "Sonar": (104, 104, 60),
    "BreastCancer": (343, 340, 9),
    "Tic-tac-toe": (479, 479, 9),
    "Ionosphere": (176, 175, 34),
    "Wdbc": (285, 284, 30),
    "MNIST:0vs8": (500, 1916, 784),
    "MNIST:1vs7": (500, 1922, 784),
    "MNIST:1vs8": (500, 1936, 784),
    "MNIST:2vs3": (500, 1905, 784),
    "Letter:AvsB": (500, 1055, 16),
    "Letter:DvsO": (500, 1058, 16),
    "Letter:OvsQ": (500, 1036, 16),
    "Adult": (1809, 10000, 14),
    "Mushroom": (4062, 4062, 22),
}


@pytest.mark.parametrize("name", GERMAIN_TASKS)
def test_tasks_have_the_printed_sizes(name, data_folder):
    task = load_task(name)
    X_train, X_test, y_train, y_test = task.split(0)
    assert (len(y_train), len(y_test), X_train.shape[1]) == PRINTED_SIZES[name]
    assert not set(X_train.index) & set(X_test.index)
    assert np.array_equal(task.y[X_train.index], y_train)
    assert task.guessed or len(task.y) == task.n_train + task.n_test
    assert task.guessed == name.startswith(("Glass", "MNIST", "Adult"))


@pytest.mark.parametrize(
    ("name", "positives", "negatives"),
    [
        ("Credit-A", 296, 357),
        ("Glass", 87, 127),
        ("Haberman", 219, 75),
        ("Heart", 137, 160),
        ("BreastCancer", 239, 444),
        ("Grey-Landsat", 3492, 2943),
        ("Letter-Two", 766, 758),
        ("Spam", 1813, 2788),
        ("Musk", 1017, 5581),
    ],
)
def test_class_counts(name, positives, negatives, data_folder):
    y = load_task(name).y
    assert ((y == 1).sum(), (y == -1).sum()) == (positives, negatives)


def test_usvotes_is_coded_as_in_the_authors_files(raw_folder):
    theirs = np.vstack([np.loadtxt(path) for path in raw_folder.glob("USvotes_*.dat")])
    task = load_task("Usvotes")
    ours = np.column_stack([task.y, task.X])
    assert sorted(map(tuple, ours)) == sorted(map(tuple, theirs))


def test_a_fifth_of_the_noisy_letters_are_flipped(data_folder):
    flipped = load_task("Letter-Two").y != load_task("Letter-Two-noise").y
    assert flipped.mean() == pytest.approx(0.2, abs=0.03)


def test_changing_a_task_does_not_change_the_next_load(data_folder):
    X = load_task("Sonar").X
    X.iloc[0, 0] = 99.0
    assert load_task("Sonar").X.iloc[0, 0] < 1


def test_p2_follows_the_papers_inequalities():
    X, labels = make_p2(100_000, random_state=0)
    x, y = X.T
    e1, e2 = 2 * np.sin(x) + 5, (x - 2) ** 2 + 1
    e3, e4 = -0.1 * x**2 + 0.6 * np.sin(4 * x) + 8, (x - 10) ** 2 / 2 + 7
    regions = [
        (y > e3) & (y > e2),
        (e2 < y) & (y < e1),
        (y > e1) & (y < e2) & (y < e3),
        (e3 < y) & (y < e1),
        y > e4,
    ]
    assert np.array_equal(labels == 1, np.any(regions, axis=0))
    assert np.mean(labels == 1) == pytest.approx(0.522, abs=0.005)


def test_waveform_has_the_right_means():
    X, y = make_waveform(40_000, random_state=0)
    assert X[y == 1].mean(axis=0)[[0, 6, 10, 14]] == pytest.approx(
        [0, 4, 4, 1], abs=0.05
    )
    assert X[y == -1].mean(axis=0)[[6, 10, 14, 20]] == pytest.approx(
        [1, 4, 4, 0], abs=0.05
    )


def test_generated_tasks_draw_fresh_rows_of_any_size():
    task = load_task(LOBAG_TASKS[0])
    first, second = task.split(0, n_train=300), task.split(1, n_train=300)
    assert [len(part) for part in first] == [300, 10_000, 300, 10_000]
    assert not set(first[1]["x1"]) & set(second[1]["x1"])
    with pytest.raises(ValueError, match="n_train"):
        task.split(0, n_train=0)
