"""Trains keyword topics: each topic's most useful words, weighted by log likelihood ratios."""

import numpy as np

from topicspot.arrays import Bools
from topicspot.topics.course import Course
from topicspot.topics.scorers import KeywordScorer

_KEYWORDS_A_TOPIC = 30
_PRIOR_WORDS = 300.0  # of talk at large, added to each side's counts so that no rate is 0
_LEAST_RATIO = 5.0  # a word that is said on topic at under so many times its rate is no keyword


class KeywordLearner:
    def __init__(self, course: Course, n_words: int) -> None:
        self._vectors, self._owners, _ = course.snapshots([np.inf], openings=False)
        self._course, self._n_words = course, n_words
        self.ambiguous = np.zeros((len(course.labels), course.n_topics), bool)

    def fit(self, items: Bools) -> KeywordScorer:
        """Usefulness is p(word | topic) * log(p(word | topic) / p(word | other talk))."""
        course, n_words = self._course, self._n_words
        counts = np.zeros((course.n_topics + 1, n_words))
        for vector, owner in zip(self._vectors, self._owners, strict=True):
            if items[owner]:
                words = vector.ids < n_words
                counts[course.labels[owner], vector.ids[words]] += vector.counts[words].clip(max=1)
        total = counts.sum(0)
        prior = _PRIOR_WORDS * (total + 0.1) / (total + 0.1).sum()
        weights = np.zeros((len(course.lexicon), course.n_topics), np.float32)
        for topic, own in enumerate(counts[:-1]):
            on, off = ((c + prior) / (c.sum() + _PRIOR_WORDS) for c in (own, total - own))
            ratios = np.log(on / off)
            usefulness = on * ratios * (ratios > np.log(_LEAST_RATIO))
            chosen = np.argsort(-usefulness, kind="stable")[:_KEYWORDS_A_TOPIC]
            weights[chosen, topic] = ratios[chosen] * (usefulness[chosen] > 0)
        return KeywordScorer(weights)
