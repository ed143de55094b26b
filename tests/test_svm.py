import numpy as np
import scipy.sparse
from sklearn.svm import LinearSVC

from topicspot.topics.svm import fit_machines


def test_each_topic_gets_the_machine_that_scikit_learn_finds():
    rng = np.random.default_rng(0)
    dense = (rng.random((300, 40)) * (rng.random((300, 40)) < 0.2) / 2).astype(np.float32)
    right = dense @ rng.normal(size=(40, 3)) + rng.normal(0, 0.2, (300, 3)) > 0.3
    costs, rows = rng.choice([0, 0.5, 2], (300, 3)), scipy.sparse.csr_array(dense)
    solved = fit_machines(rows.indptr, rows.indices, rows.data, 40, right, costs)
    for topic in range(3):
        machine = LinearSVC(C=1, tol=1e-6).fit(dense, right[:, topic], costs[:, topic])
        expected = np.append(machine.coef_, machine.intercept_)
        assert np.abs(expected).max() > 1
        np.testing.assert_allclose(solved[:, topic], expected, atol=0.05)
