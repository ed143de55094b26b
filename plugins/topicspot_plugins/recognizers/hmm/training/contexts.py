"""Decision trees that split each state by its neighbouring phoneme.

The questions come from clustering the phonemes by their sound, so no language needs a list of them.
"""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import linkage

from topicspot.arrays import Bools, Floats, Ints
from topicspot_plugins.recognizers.hmm.gaussians import expand, moments
from topicspot_plugins.recognizers.hmm.model import N_STATES, Model
from topicspot_plugins.recognizers.hmm.training.alignment import by_frame
from topicspot_plugins.recognizers.hmm.training.corpus import Utterance
from topicspot_plugins.recognizers.hmm.training.estimation import all_features, groups, smoothed

_LEAST_FRAMES = 300  # in a leaf


def _questions(means: Floats) -> Bools:
    """Return every group that forms as the phonemes are merged: (n_questions, n_phones)."""
    sets = list(np.eye(len(means), dtype=bool))
    for one, other, _, _ in linkage(means, "ward").astype(int):
        sets.append(sets[one] | sets[other])
    return np.array(sets[:-1])


def _best_split(sums: Floats, members: Bools, questions: Bools) -> tuple[float, Bools]:
    """Return the greatest gain in likelihood that a question gives, and who answers it with yes."""
    answers = np.unique(questions & members, axis=0)
    whole, yes = members @ sums, answers @ sums
    possible = np.minimum(yes[:, 0], whole[0] - yes[:, 0]) >= _LEAST_FRAMES
    if not possible.any():
        return 0.0, members
    count, _, broader = moments(whole)
    broader += 1e-6 * np.eye(len(broader))
    counts, _, covariances = moments(np.stack([yes[possible], whole - yes[possible]]))
    spreads = np.linalg.slogdet(smoothed(counts, covariances, broader))[1]
    gains = (count * np.linalg.slogdet(broader)[1] - (counts * spreads).sum(0)) / 2
    return float(gains.max()), answers[possible][gains.argmax()]


def grow_trees(model: Model, utterances: Sequence[Utterance], n_leaves: int) -> Ints:
    """Return a new `Model.densities`. Of all the leaves, the one that gains most is split next."""
    shape, n_phones = model.densities.shape, len(model.densities)
    cells = by_frame(np.arange(model.densities.size).reshape(shape), utterances)
    features = all_features(utterances, model.projection)
    each = [expand(features[rows]).sum(0) for rows in groups(cells, model.densities.size)]
    sums = np.array(each, np.float64).reshape(n_phones * N_STATES, n_phones, -1)
    means = moments(sums.sum(1))[1].reshape(n_phones, N_STATES, -1)
    # A phoneme colours the next with its end, and the last with its beginning.
    asked = [
        np.concatenate([_questions(means[:, 1]), _questions(means[:, edge])]) for edge in (2, 2, 0)
    ]
    densities = np.repeat(np.arange(len(sums), dtype=np.int32)[:, None], n_phones, 1)
    heap: list[tuple[float, int, int, Bools]] = []

    def offer(state: int, leaf: int) -> None:
        gain, yes = _best_split(sums[state], densities[state] == leaf, asked[state % N_STATES])
        if gain > 0:
            heapq.heappush(heap, (-gain, leaf, state, yes))

    for state in range(len(sums)):
        offer(state, state)
    for new in range(len(sums), n_leaves):
        if not heap:
            break
        _, leaf, state, yes = heapq.heappop(heap)
        densities[state, yes] = new
        offer(state, leaf)
        offer(state, new)
    return densities.reshape(shape)
