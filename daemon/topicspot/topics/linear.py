"""Trains the default method: a linear support vector machine for each topic."""

from collections.abc import Sequence

import numpy as np

from topicspot.arrays import Bools, Floats
from topicspot.topics.course import Course
from topicspot.topics.scorers import Blend, LinearScorer, normalise
from topicspot.topics.svm import fit_machines

_BLEND = Blend()
_COST = 2.0
_OTHER_WEIGHT, _PART_WEIGHT = 0.5, 0.3
_MOST_AMBIGUOUS = 0.03  # share of the background


class LinearLearner:
    """Normalises the vectors once, for the several fits that calibration needs."""

    def __init__(self, course: Course, half_lives: Sequence[float], meanings: Floats) -> None:
        vectors, self._owners, partial = course.snapshots(half_lives, openings=True)
        n_features, labels = len(course.lexicon), course.labels[self._owners]
        presence = np.zeros(n_features + 1, np.float32)
        for vector in vectors:
            presence[vector.ids] += vector.counts.clip(0, 1)
        # Rounded now as the model file will round it.
        rarity = np.log((len(vectors) + 1) / (presence + 1)).astype(np.float16).astype(np.float32)
        self._rarity, self._meanings = rarity, meanings
        dimensions = n_features + np.arange(meanings.shape[1], dtype=np.int32)
        values = [part for v in vectors for part in normalise(*v, rarity, meanings, _BLEND)]
        columns = [part for vector in vectors for part in (vector.ids, dimensions)]
        bounds = np.cumsum([0, *(len(v.ids) + len(dimensions) for v in vectors)])
        n_columns = n_features + len(dimensions)
        self._matrix = bounds, np.concatenate(columns), np.concatenate(values), n_columns
        self._right = labels[:, None] == np.arange(course.n_topics)
        self.ambiguous = self._near_topics(course, np.array(values[1::2]), partial)
        # A long lesson, or one that was heard many times, counts more, but not in proportion.
        weights = np.bincount(self._owners, ~partial)[self._owners] ** -0.5
        weights = np.where(labels < 0, _OTHER_WEIGHT, np.where(partial, _PART_WEIGHT, weights))
        # A part shows only what the other topics are not.
        ignored = self.ambiguous[self._owners] | (self._right & partial[:, None])
        self._costs = (_COST * weights[:, None]).astype(np.float32) * ~ignored

    def _near_topics(self, course: Course, meant: Floats, partial: Bools) -> Bools:
        """Find, for each topic, the background passages that happen to be about it.

        They mean something as near to the topic as a typical example does. They are no evidence
        against the topic, and an alert on them is not false.
        """
        shipped, right = course.shipped[self._owners], self._right & ~partial[:, None]
        meant = meant - meant[shipped].mean(0)
        nearness = meant @ (meant.T @ right)
        near = np.zeros((len(course.labels), course.n_topics), bool)
        for topic in range(course.n_topics):
            typical = np.quantile(nearness[right[:, topic], topic], 0.3)
            rows = shipped & (
                nearness[:, topic]
                > max(typical, np.quantile(nearness[shipped, topic], 1 - _MOST_AMBIGUOUS))
            )
            near[self._owners[rows], topic] = True
        return near

    def fit(self, items: Bools) -> LinearScorer:
        costs = self._costs * items[self._owners, None]
        # All of a topic's examples may be copies, and held out together.
        untaught = ~(costs * self._right).any(0)
        solved = fit_machines(*self._matrix, self._right, costs * ~untaught)
        solved[-1, untaught] = -1
        n_features = len(self._rarity) - 1
        sounds = solved[:n_features].astype(np.float16).astype(np.float32)
        meant, bias = solved[n_features:-1].copy(), solved[-1].copy()
        return LinearScorer(sounds, meant, bias, self._rarity, self._meanings, _BLEND)
