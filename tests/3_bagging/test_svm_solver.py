import numpy as np
import pytest
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

from pbgd_lit.bagging.bags import draw_bootstraps
from pbgd_lit.bagging.solver import solve_paths


def problem(seed):
    rng = np.random.default_rng(seed)
    m, d = rng.integers(20, 70), rng.integers(1, 8)
    y = rng.choice([-1.0, 1.0], m)
    X = rng.normal(size=(m, d)) + rng.random() * y[:, None]
    X[-3:] = X[:3]  # repeated rows, whose labels may differ
    gram = [X @ X.T, polynomial_kernel(X, degree=2), rbf_kernel(X)][seed % 3]
    return gram, y, draw_bootstraps(2, m, rng)


def objectives(gram, y, box, beta, intercept):
    """The dual and the primal value; the optimum lies between them."""
    hinge = np.maximum(1 - y * (gram @ beta + intercept), 0)
    half_norm = beta @ gram @ beta / 2
    return y @ beta - half_norm, half_norm + box @ hinge


@pytest.mark.filterwarnings("ignore:Solver terminated early")  # LIBSVM can stall
@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_libsvm(seed):
    gram, y, counts = problem(seed)
    Cs = np.array([1e-4, 0.1, 1, 30])
    paths = solve_paths(gram, y, counts, Cs, tol=1e-7)
    for b, c in np.ndindex(paths.intercepts.shape):
        drawn = np.repeat(np.arange(len(y)), counts[b])
        svc = SVC(kernel="precomputed", C=Cs[c], tol=1e-5, max_iter=10**6)
        svc.fit(gram[np.ix_(drawn, drawn)], y[drawn])
        theirs = np.bincount(drawn[svc.support_], svc.dual_coef_[0], len(y))
        dual = [
            objectives(gram, y, Cs[c] * counts[b], beta, 0)[0]
            for beta in (paths.coefficients[b, c], theirs)
        ]
        assert dual[0] == pytest.approx(dual[1], rel=1e-5)
        scores = svc.decision_function(gram[:, drawn])
        np.testing.assert_allclose(paths.scores[b, c], scores, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("seed", range(30))
def test_feasible_and_closes_the_duality_gap_at_large_c(seed):
    gram, y, counts = problem(seed)
    Cs = np.array([10, 1000, 1000, 1e4])
    paths = solve_paths(gram, y, counts, Cs, tol=1e-7)
    for b, c in np.ndindex(paths.intercepts.shape):
        beta, box = paths.coefficients[b, c], Cs[c] * counts[b]
        assert abs(beta.sum()) < 1e-10 * Cs[c]
        assert ((y * beta >= 0) & (y * beta <= box * (1 + 1e-12))).all()
        dual, primal = objectives(gram, y, box, beta, paths.intercepts[b, c])
        assert primal == pytest.approx(dual, rel=1e-3)


def test_no_free_support_vector():
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.tile([-1.0, 1.0], 10)
    paths = solve_paths(X @ X.T, y, np.ones((1, 20)), np.array([0.001, 0.003]))
    np.testing.assert_allclose(paths.coefficients[0, 1], 0.003 * y)
    svc = SVC(kernel="linear", C=0.003).fit(X, y)
    np.testing.assert_allclose(paths.scores[0, 1], svc.decision_function(X), atol=1e-9)


def test_one_class_and_a_kernel_of_zeros_give_constants():
    y, weights = np.array([-1.0, -1, 1]), np.array([[2, 1, 0], [0, 0, 3], [1, 1, 1]])
    paths = solve_paths(np.zeros((3, 3)), y, weights, np.array([1.0]))
    assert paths.scores[:, 0].tolist() == [[-1] * 3, [1] * 3, [-1] * 3]


def test_stops_at_the_cap():
    gram, y, counts = problem(0)
    assert (
        solve_paths(gram, y, counts, np.array([10.0]), most_steps=3).steps == 3
    ).all()


def test_refuses_bad_shapes_and_orders():
    gram, y, counts = problem(0)
    with pytest.raises(ValueError, match="m by m"):
        solve_paths(gram[1:], y, counts, np.array([1.0]))
    with pytest.raises(ValueError, match="increasing"):
        solve_paths(gram, y, counts, np.array([2.0, 1.0]))


def test_a_whole_interval_of_intercepts_gives_its_middle():
    """With balanced weights and a small C, all rows are at their walls."""
    rng = np.random.default_rng(0)
    gram, y = rbf_kernel(rng.normal(size=(40, 3))), rng.choice([-1.0, 1.0], 40)
    counts = draw_bootstraps(20, 40, rng)
    weights = counts / (counts @ (y[:, None] == y))
    paths = solve_paths(gram, y, weights, np.array([0.1, 0.3]))
    for box, intercept in zip(0.3 * weights, paths.intercepts[:, 1], strict=True):
        residual, own = y - gram @ (y * box), box > 0
        ends = residual[own & (y < 0)].max(), residual[own & (y > 0)].min()
        assert intercept == pytest.approx(np.mean(ends))
