"""Picks the few words or keystrings that carried an alert."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from topicspot.arrays import Floats, Ints
from topicspot.topics.counting import ANY_PHONE, FIRST_WORD, Counts
from topicspot.topics.keystrings import decode
from topicspot.topics.model import TopicModel

MOST = 5
_REMEMBERED = 24  # pieces of speech, about half a minute
_SUREST = 48  # occurrences in each
_WORTH_SHOWING = 0.25  # of the strongest item's pull


@dataclass(frozen=True)
class Evidence:
    text: str  # a word, or phonemes between slashes
    start: float
    end: float


class Trail:
    """The surest features of a channel's recent speech, in memory only."""

    def __init__(self, model: TopicModel) -> None:
        self._model = model
        self._recent: deque[Counts] = deque(maxlen=_REMEMBERED)

    def add(self, counts: Counts) -> None:
        if len(counts.codes):
            codes, shares, spans, times, until = counts
            kept = shares.argsort()[-_SUREST:]
            self._recent.append(Counts(codes[kept], shares[kept], spans[kept], times, until))

    def evidence(self, topic: int) -> tuple[Evidence, ...]:
        """Return the items that speak most for the topic, in the order that they were said.

        Numbers are never evidence: they might be part of a card's.
        """
        codes, times, pulls = self._pulls(topic)
        chosen: list[Evidence] = []
        words = codes < ANY_PHONE
        # Keystrings stand in only where no word speaks for the topic.
        pulls = np.where(words, pulls, 0) if (pulls[words] > 0).any() else pulls
        for at in np.argsort(-pulls, kind="stable"):
            if len(chosen) == MOST or pulls[at] <= max(pulls.max() * _WORTH_SHOWING, 0):
                break
            text, (start, end) = self._text(int(codes[at])), times[at].round(2).tolist()
            repeats = any(e.text == text or (e.start < end and start < e.end) for e in chosen)
            if not repeats and text not in self._model.features.number_words:
                chosen.append(Evidence(text, start, end))
        return tuple(sorted(chosen, key=lambda item: item.start))

    def _pulls(self, topic: int) -> tuple[Ints, Floats, Floats]:
        if not self._recent:
            return np.zeros(0, np.int64), np.zeros((0, 2)), np.zeros(0)
        model = self._model
        codes = np.concatenate([counts.codes for counts in self._recent])
        shares = np.concatenate([counts.shares for counts in self._recent])
        times = np.concatenate([counts.times[counts.spans, (0, 1)] for counts in self._recent])
        ids = np.searchsorted(model.lexicon, codes).clip(0, len(model.lexicon) - 1)
        known = (model.lexicon[ids] == codes) & (codes != ANY_PHONE)
        freshness = 0.5 ** ((times.max() - times[:, 1]) / (2 * min(model.half_lives)))
        return codes, times, model.scorer.pull(ids, topic) * shares * freshness * known

    def _text(self, code: int) -> str:
        features = self._model.features
        if code < ANY_PHONE:
            return features.vocabulary.words[code - FIRST_WORD]
        return "/" + " ".join(features.recognizer.phones[phone] for phone in decode(code)) + "/"
