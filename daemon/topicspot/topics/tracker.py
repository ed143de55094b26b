"""Follows one channel: counts what is heard, lets it fade, and scores the topics."""

from collections.abc import Sequence

import numpy as np

from topicspot.arrays import Floats
from topicspot.recognizer.base import Heard
from topicspot.topics.counting import Counter
from topicspot.topics.evidence import Evidence, Trail
from topicspot.topics.model import TopicModel
from topicspot.topics.scorers import Scorer
from topicspot.topics.vector import EMPTY, Vector, look_up, rolled

_LONG_SILENCE, _SILENT_HALF_LIFE = 15.0, 3.0


class Memory:
    """A channel's conversation vectors, one for each rate of forgetting."""

    def __init__(self, half_lives: Sequence[float], floor: float) -> None:
        self._half_lives, self._floor = half_lives, floor
        self._now = self._last_speech = 0.0
        self.vectors = [EMPTY] * len(half_lives)

    def add(self, new: Vector, now: float) -> None:
        """After a long silence the subject is over, and every vector fades quickly."""
        if len(new.ids):
            self._last_speech = now
        fastest = _SILENT_HALF_LIFE if now - self._last_speech > _LONG_SILENCE else np.inf
        self.vectors = [
            rolled(vector, 0.5 ** ((now - self._now) / min(half_life, fastest)), new, self._floor)
            for vector, half_life in zip(self.vectors, self._half_lives, strict=True)
        ]
        self._now = now

    def margins(self, scorer: Scorer, pause: bool) -> Floats:
        """A topic counts if it shows at any of the rates."""
        best = scorer.margins(self.vectors[0])
        for vector in self.vectors[1:]:
            best = np.maximum(best, scorer.margins(vector))
        return best if pause else best - scorer.caution


class Peaks:
    """Each topic's highest figure since the first speech. `values` is `start` until then."""

    def __init__(self, start: Floats) -> None:
        self.values, self._spoken = start, False

    def add(self, values: Floats, speech: bool) -> None:
        if self._spoken:
            self.values = np.maximum(self.values, values)
        elif speech:
            self.values, self._spoken = values, True


class Tracker:
    def __init__(self, model: TopicModel) -> None:
        self._model = model
        self._counter = Counter(model.features)
        self._memory = Memory(model.half_lives, model.features.counting.floor)
        self._trail = Trail(model)

    def update(self, heard: Heard) -> Floats:
        counts = self._counter.feed(heard)
        self._trail.add(counts)
        new = Vector(*look_up(self._model.lexicon, counts.codes, counts.shares))
        self._memory.add(new, heard.until)
        return self.scores(heard.pause)

    def scores(self, pause: bool = True) -> Floats:
        return self._model.calibration.scores(self._memory.margins(self._model.scorer, pause))

    def evidence(self, topic: int) -> tuple[Evidence, ...]:
        return self._trail.evidence(topic)
