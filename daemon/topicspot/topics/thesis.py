"""Trains the thesis's methods: mean topic vectors, and a lexicon pruned by the N-way criterion."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import scipy.sparse

from topicspot.arrays import Bools, Floats, Ints
from topicspot.topics.course import Course
from topicspot.topics.methods import Distance
from topicspot.topics.roc import error_area
from topicspot.topics.scorers import DistanceScorer
from topicspot.topics.vector import Vector

_PRUNED_AT_ONCE = 0.15
_SMALLEST_LEXICON = 30
_SMOOTHING = 0.3  # share of the average topic in each topic, so that no frequency is 0


def _frequencies(vectors: Sequence[Vector], n_features: int) -> scipy.sparse.csr_array:
    """Return (n_vectors, n_features - 1); feature 0, the number of phonemes, is the divisor."""
    values = np.concatenate([v.counts / max(float(v.counts[:1].sum()), 1) for v in vectors])
    bounds = np.cumsum([0, *(len(v.ids) for v in vectors)])
    ids = np.concatenate([v.ids for v in vectors])
    return scipy.sparse.csr_array((values, ids, bounds), (len(vectors), n_features))[:, 1:]


def _distance_terms(
    frequencies: scipy.sparse.csr_array, members: Floats, distance: Distance
) -> tuple[Floats, Floats]:
    """Return `slope` and `offset`, each (n_keystrings, n_classes).

    Keystring i adds `frequency * slope[i, k] + offset[i, k]` to the distance from class k, and
    something that is the same for every class.
    """
    means = frequencies.T @ (members / members.sum(0).clip(1))
    if distance == "euclidean":
        return -2 * means, means**2
    return -np.log(means + _SMOOTHING * means.mean(1, keepdims=True) + 1e-9), np.zeros_like(means)


def _prunings(
    frequencies: scipy.sparse.csr_array, members: Floats, slope: Floats, offset: Floats
) -> Iterator[Ints]:
    """Yield ever smaller lexicons, dropping the keystrings that add most to the N-way error."""
    kept = np.arange(len(slope))
    while True:
        yield kept
        if len(kept) <= _SMALLEST_LEXICON:
            return
        distances = frequencies @ slope[kept] + offset[kept].sum(0)
        nearest_wrong = np.where(members > 0, np.inf, distances).argmin(1)
        signs = members - np.eye(members.shape[1], dtype=np.float32)[nearest_wrong]
        errors = (frequencies.T @ signs * slope[kept]).sum(1) + offset[kept] @ signs.sum(0)
        best = np.sort(np.argsort(errors)[: int(len(kept) * (1 - _PRUNED_AT_ONCE))])
        kept, frequencies = kept[best], frequencies[:, best]


def _scorer(slope: Floats, offset: Floats, kept: Ints) -> DistanceScorer:
    weights = np.zeros((1 + len(slope), slope.shape[1]), np.float32)
    weights[0], weights[1 + kept] = offset[kept].sum(0), slope[kept]
    return DistanceScorer(np.ascontiguousarray(weights[:, -1:] - weights[:, :-1]))


class ThesisLearner:
    """Has one vector for each conversation, which forgets nothing, as the thesis does."""

    def __init__(self, course: Course, distance: Distance) -> None:
        self._vectors, self._owners, _ = course.snapshots([np.inf], openings=False)
        self._labels, self._distance = course.labels[self._owners], distance
        self._frequencies = _frequencies(self._vectors, len(course.lexicon))
        self._members = np.eye(course.n_topics + 1, dtype=np.float32)[self._labels]
        self.ambiguous = np.zeros((len(course.labels), course.n_topics), bool)

    def fit(self, items: Bools) -> DistanceScorer:
        """How far to prune is found on a fifth of the items: the extended training stop."""
        rank = np.zeros(len(items), int)
        for members in self._members.T:
            alike = np.unique(self._owners[(members > 0) & items[self._owners]])
            rank[alike] = np.arange(len(alike))
        held = (items & (rank % 5 == 1))[self._owners]
        trials = self._ever_smaller(np.flatnonzero(items[self._owners] & ~held))
        if self._members.shape[1] > 2:  # with several topics, they are judged against each other
            held &= self._labels >= 0
        vectors, truth = (
            [self._vectors[at] for at in np.flatnonzero(held)],
            self._members[held, :-1] > 0,
        )
        areas = [
            error_area(np.reshape([scorer.margins(v) for v in vectors], truth.shape), truth)
            for scorer in trials
        ]
        rounds = int(np.argmin(np.nan_to_num(areas, nan=1)))
        return next(islice(self._ever_smaller(np.flatnonzero(items[self._owners])), rounds, None))

    def _ever_smaller(self, rows: Ints) -> Iterator[DistanceScorer]:
        frequencies, members = self._frequencies[rows], self._members[rows]
        slope, offset = _distance_terms(frequencies, members, self._distance)
        # The background is most of the vectors, and would decide the pruning alone.
        judged = np.flatnonzero(self._labels[rows] >= 0)
        for kept in _prunings(frequencies[judged], members[judged], slope, offset):
            yield _scorer(slope, offset, kept)
