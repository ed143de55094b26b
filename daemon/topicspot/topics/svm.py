"""Linear support vector machines for all topics at once, by dual coordinate descent.

It solves the problem of scikit-learn's LinearSVC. That makes its passes over the examples again for
each topic, which takes over ten times as long when there are many.
"""

import numba
import numpy as np

from topicspot.arrays import Bools, Floats, Ints
from topicspot.topics.scorers import weighted_sum

_TOLERANCE = 0.03  # of the largest projected gradient
_MOST_PASSES, _WORK = 50, 2.5e10  # with very much to learn, the passes go down to the least
_LEAST_PASSES = 8


@numba.njit(cache=True, fastmath=True)
def _pass(
    order: Ints,
    bounds: Ints,
    columns: Ints,
    values: Floats,
    right: Bools,
    costs: Floats,
    duals: Floats,
    solved: Floats,
) -> float:
    worst, bias = 0.0, solved[-1]
    moved, steps = np.empty(len(bias), np.int64), np.empty(len(bias), np.float32)
    for row in order:
        ids, own = columns[bounds[row] : bounds[row + 1]], values[bounds[row] : bounds[row + 1]]
        margins, length, n_moved = weighted_sum(ids, own, solved), (own * own).sum() + 1, 0
        for topic in range(len(bias)):
            if not costs[row, topic]:
                continue
            sign, dual, slack = (
                2 * right[row, topic] - 1,
                duals[row, topic],
                0.5 / costs[row, topic],
            )
            gradient = sign * (margins[topic] + bias[topic]) - 1 + slack * dual
            if gradient < 0 or dual > 0:
                worst = max(worst, abs(gradient))
                duals[row, topic] = max(dual - gradient / (length + slack), 0)
                moved[n_moved], steps[n_moved] = topic, sign * (duals[row, topic] - dual)
                bias[topic] += steps[n_moved]
                n_moved += 1
        for at in range(len(ids) if n_moved else 0):
            weights = solved[ids[at]]
            for each in range(n_moved):
                weights[moved[each]] += steps[each] * own[at]
    return worst


def fit_machines(
    bounds: Ints, columns: Ints, values: Floats, n_columns: int, right: Bools, costs: Floats
) -> Floats:
    """Return the weights, (n_columns + 1, n_topics), of which the last row is the bias.

    The first three are a sparse matrix by rows. `costs`, like `right`, is (n_rows, n_topics): what
    a squared error costs, or 0 where the row is to be left out.
    """
    solved = np.zeros((n_columns + 1, right.shape[1]), np.float32)
    duals, rng = np.zeros(right.shape, np.float32), np.random.default_rng(0)
    rows, costs = np.flatnonzero(costs.any(1)), np.asarray(costs, np.float32)
    n_passes = np.clip(_WORK // (len(values) * right.shape[1]), _LEAST_PASSES, _MOST_PASSES)
    for _ in range(int(n_passes)):
        order = rng.permutation(rows)
        if _pass(order, bounds, columns, values, right, costs, duals, solved) < _TOLERANCE:
            break
    return solved
